abstract type BatchedError <: Exception end

Base.showerror(io::IO, error::BatchedError) = print(io, nameof(typeof(error)), ": ", error.message)

"A fault of the blocks `indices`, of which `index` is the first."
abstract type BlockError <: BatchedError end

(::Type{E})(message, index) where {E<:BlockError} = E(message, index, [index])

"Block `index` holds NaN or Inf, or its result overflows. `indices` lists all such blocks."
struct NonFiniteError <: BlockError
    message::String
    index::Any
    indices::Vector
end

"Block `index` converged with neither its driver nor the fallback. `indices` lists all such blocks."
struct ConvergenceError <: BlockError
    message::String
    index::Any
    indices::Vector
end

"Block `index` is not Hermitian to `√ε‖A‖`. `indices` lists all such blocks."
struct NotHermitianError <: BlockError
    message::String
    index::Any
    indices::Vector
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

const BLOCK_ERRORS = Dict(
    NONFINITE_INPUT => (NonFiniteError,
        "{} holds NaN or Inf; find where it arose, for example with `all(isfinite, block)`"),
    OVERFLOW => (NonFiniteError,
        "the result for {} overflows; scale the blocks down or use a wider type"),
    NOT_HERMITIAN => (NotHermitianError,
        "{} is not Hermitian; pass `uplo=:L` or `:U` if one triangle is meant, or `(A + A') / 2` " *
        "if its Hermitian part is"),
    NOT_CONVERGED => (ConvergenceError,
        "{} did not converge, nor with the fallback driver; try another driver or a wider type"))

"Throw the error of the first block that has failed, if one has."
function check_blocks(status::Span{Status}, container)
    first_fault(status) == SUCCESS && return
    kind, text = BLOCK_ERRORS[first_fault(status)]
    failed = findall(own -> own != SUCCESS && first(BLOCK_ERRORS[own]) === kind, status)
    indices = [block_name(container, i) for i in failed]
    others = length(failed) > 1 ? " ($(length(failed)) blocks fail in this way; see `indices`)" : ""
    message = replace(text, "{}" => block_label(container, failed[1])) * others
    throw(kind(message, indices[1], indices))
end

"The exception that the user sees for a failure in the block that they call `index`."
function public_error(failure::Failure, index)
    (; status, message) = failure
    block = "block $(repr(index))"
    return if status == NOT_SQUARE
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
