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

driver_symbol(driver::Driver) = Symbol(lowercase(string(driver)))

"The exception that the user sees for a failure in the block that they call `index`."
function public_error(failure::Failure, index)
    (; status, message) = failure
    block = "block $(repr(index))"
    status == NONFINITE_INPUT && return NonFiniteError(
        "$block holds NaN or Inf; find where it arose, for example with `all(isfinite, block)`", index)
    status == OVERFLOW && return NonFiniteError(
        "the result for $block overflows; scale the blocks down or use a wider type", index)
    status == NOT_HERMITIAN && return NotHermitianError(
        "$block is not Hermitian; pass `(A + A') / 2` if its Hermitian part is meant", index)
    status == NOT_CONVERGED && return ConvergenceError(
        "$block did not converge, nor with the fallback driver; try another driver or a wider type", index)
    status == NOT_SQUARE && return DimensionMismatch("$block is not square; eigh needs square blocks")
    status == OUT_OF_MEMORY && return OutOfMemoryError()
    status == OUTPUT_OVERLAPS_INPUT && return ArgumentError(
        "an output for $block overlaps an input; pass separate memory")
    status == OUTPUTS_OVERLAP && return ArgumentError(
        "an output for $block overlaps itself or another output; pass separate memory")
    if status == UNKNOWN_DRIVER
        drivers = [repr(driver_symbol(d)) for d in instances(Driver) if has_bit(failure.detail, d)]
        return ArgumentError("driver must be one of $(join(drivers, ", ")) for this function and device")
    end
    status == DEVICE_FAULT && return DeviceError(
        "$message; if later GPU calls fail too, the context is dead: restart the process")
    status == MISSING_LIBRARY && return SetupError(
        "$message; check the installation with `CUDA.versioninfo()` or `AMDGPU.versioninfo()`")
    return ErrorException("internal error in BatchedLinalg, please report it: $status $message")
end
