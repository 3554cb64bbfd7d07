export NonFiniteError, ConvergenceError, NotHermitianError, SingularError, DeviceError, SetupError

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

"Block `index` of a linear system has a pivot of exactly zero. `indices` lists all such blocks."
struct SingularError <: BlockError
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
Base.@nospecializeinfer @noinline refuse(@nospecialize(parts...)) =
    throw(ArgumentError(string(parts...)))

"The core's kind of error for `status`, and its text."
function explain(status::Status, block::String, detail::String)
    kind, text = Dict(MESSAGES)[status]
    return kind, replace(text, "{block}" => block, "{detail}" => detail)
end

"Throw the error of the first block that has failed, with all that fail alike."
Base.@nospecializeinfer function throw_block_error(status::Span{Status}, @nospecialize(container))
    first = findfirst(!=(SUCCESS), status)
    kind, message = explain(status[first], block_label(container, first), "")
    alike = [fault for (fault, (other, _)) in MESSAGES if other === kind]
    indices = [block_name(container, i) for i in findall(in(alike), status)]
    others = " ($(length(indices)) blocks fail in this way; see `indices`)"^(length(indices) > 1)
    throw(getfield(@__MODULE__, kind)(message * others, indices[1], indices))
end

Base.@nospecializeinfer function public_error(failure::Failure, @nospecialize(container),
    description::Description, platform::Platform)
    drivers = (repr(name) for (name, platforms) in description.drivers if platform in platforms)
    failure.status == TOO_LARGE &&
        return ArgumentError(explain(TOO_LARGE, "", "$(failure.detail) bytes of ")[2])
    kind, message = explain(failure.status,
        failure.index == 0 ? "" : block_label(container, failure.index),
        failure.status == UNKNOWN_DRIVER ? join(drivers, ", ") : failure.message)
    kind === :MemoryError && return OutOfMemoryError()
    return (ShapeError=DimensionMismatch, ValueError=ArgumentError, DeviceError, SetupError,
        InternalError=ErrorException)[kind](message)
end
