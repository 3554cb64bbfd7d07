abstract type BatchedError <: Exception end

Base.showerror(io::IO, error::BatchedError) = print(io, nameof(typeof(error)), ": ", error.message)

"Block `index` holds NaN or Inf, or its result overflows."
struct NonFiniteError <: BatchedError
    message::String
    index::Any
end

"Block `index` converged with neither its driver nor the fallback."
struct ConvergenceError <: BatchedError
    message::String
    index::Any
end

"Block `index` is not Hermitian to `√ε‖A‖`."
struct NotHermitianError <: BatchedError
    message::String
    index::Any
end

"A launch failed, or the GPU's context is dead."
struct DeviceError <: BatchedError
    message::String
end

"A GPU library is missing or unusable."
struct SetupError <: BatchedError
    message::String
end

"Throw an `ArgumentError` whose message is the `parts` in a row."
@noinline refuse(parts...) = throw(ArgumentError(string(parts...)))

driver_symbol(driver::Driver) = Symbol(lowercase(string(driver)))

"The exception that the user sees for a failure in the block that they call `index`."
function public_error(failure::Failure, index)
    (; status, message) = failure
    block = "block $(repr(index))"
    return if status == NONFINITE_INPUT
        NonFiniteError("$block holds NaN or Inf; find where it arose, for example with " *
                       "`all(isfinite, block)`", index)
    elseif status == OVERFLOW
        NonFiniteError("the result for $block overflows; scale the blocks down or use a wider " *
                       "type", index)
    elseif status == NOT_HERMITIAN
        NotHermitianError("$block is not Hermitian; pass `(A + A') / 2` if its Hermitian part " *
                          "is meant", index)
    elseif status == NOT_CONVERGED
        ConvergenceError("$block did not converge, nor with the fallback driver; try another " *
                         "driver or a wider type", index)
    elseif status == NOT_SQUARE
        DimensionMismatch("$block is not square; eigh needs square blocks")
    elseif status == OUT_OF_MEMORY
        OutOfMemoryError()
    elseif status == OUTPUT_OVERLAPS_INPUT
        ArgumentError("an output for $block overlaps an input; pass separate memory")
    elseif status == OUTPUTS_OVERLAP
        ArgumentError("an output for $block overlaps itself or another output; pass separate " *
                      "memory")
    elseif status == UNKNOWN_DRIVER
        drivers = [repr(driver_symbol(d)) for d in instances(Driver) if has_bit(failure.detail, d)]
        ArgumentError("driver must be one of $(join(drivers, ", ")) for this function and device")
    elseif status == DEVICE_FAULT
        DeviceError("$message; if later GPU calls fail too, the context is dead: restart the " *
                    "process")
    elseif status == MISSING_LIBRARY
        SetupError("$message; check the installation with `CUDA.versioninfo()` or " *
                   "`AMDGPU.versioninfo()`")
    else
        ErrorException("internal error in BatchedLinalg, please report it: $status $message")
    end
end

"Run `f(allocations)`, turning a `Failure` into the exception that names the user's block."
function translating_failures(f, container)
    failure = try
        return with_allocations(f)
    catch error
        error isa Failure ? error : rethrow()
    end
    index = failure.index == 0 ? nothing : block_name(container, failure.index)
    throw(public_error(failure, index))
end
