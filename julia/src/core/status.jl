# How a block or a call ends, and what the user is told of it in either language.

@enum Status::Int32 begin
    # Per block. These are entries of a job's status table. The GPU kernels use the same numbers.
    SUCCESS
    NONFINITE_INPUT
    OVERFLOW
    NOT_HERMITIAN
    NOT_CONVERGED
    SINGULAR
    # Per call.
    NOT_SQUARE
    SIDES_DIFFER        # between the inputs of one block
    OUT_OF_MEMORY
    TOO_LARGE           # for the machine, as a plan finds before anything is allocated
    OUTPUT_OVERLAPS_INPUT
    OUTPUTS_OVERLAP
    UNKNOWN_DRIVER
    BAD_ROW             # of a table; the index is the row's
    CANNOT_CAPTURE
    DEVICE_FAULT
    MISSING_LIBRARY
    UNKNOWN_DESCRIPTOR  # in a stored program of XLA's
    BAD_REQUEST         # the records that crossed the C boundary contradict each other
    NEEDS_CONVERSION    # an array that the binding must convert or refuse
    CALLER_RAISED       # the caller has an exception of its own pending
    INTERNAL_ERROR
end

"Whether `status` is an entry of the status table, and not the end of the whole call."
is_per_block(status::Status) = status < NOT_SQUARE

"The kind of error for each status, and its text. A binding fills in `{block}` and `{detail}`."
const MESSAGES = [
    NONFINITE_INPUT => (:NonFiniteError,
        "{block} holds NaN or Inf; find where it arose, for example with isfinite"),
    OVERFLOW => (:NonFiniteError,
        "the result for {block} overflows; scale the blocks down or use a wider type"),
    NOT_HERMITIAN => (:NotHermitianError, "{block} is not Hermitian; pass its Hermitian part, " *
        "or name the triangle that is meant with UPLO (in Julia, uplo)"),
    NOT_CONVERGED => (:ConvergenceError,
        "{block} did not converge, nor with the fallbacks; try another driver or a wider type"),
    SINGULAR => (:SingularError,
        "{block} is singular, with a pivot of exactly zero; regularize it, or use its pseudoinverse"),
    NOT_SQUARE => (:ShapeError, "{block} is not square; this function needs square blocks"),
    SIDES_DIFFER => (:ShapeError,
        "the inputs for {block} do not fit together; pass them with matching sides"),
    OUT_OF_MEMORY => (:MemoryError,
        "cannot allocate {detail}workspace; free memory or pass fewer blocks"),
    TOO_LARGE => (:MemoryError, "the result and its workspace need {detail}memory, more than " *
        "there is; leave fewer axes open, or contract in another order"),
    OUTPUT_OVERLAPS_INPUT => (:ValueError,
        "out for {block} overlaps an input; pass separate memory"),
    OUTPUTS_OVERLAP => (:ValueError,
        "out for {block} overlaps itself or another output; pass separate memory"),
    UNKNOWN_DRIVER => (:ValueError, "driver must be one of {detail} for this function and device"),
    BAD_ROW => (:ValueError, "{block} {detail}"),
    CANNOT_CAPTURE => (:ValueError, "a graph cannot capture this call, which has to {detail}"),
    DEVICE_FAULT => (:DeviceError,
        "{detail}; if later GPU calls fail too, the context is dead: restart the process"),
    MISSING_LIBRARY => (:SetupError, "{detail}; check the installation with `python -m " *
        "batched_linalg doctor`, or in Julia with `CUDA.versioninfo()` or `AMDGPU.versioninfo()`"),
    UNKNOWN_DESCRIPTOR => (:SetupError, "this program was stored in a version of our format that " *
        "is unknown here; install a newer batched-linalg, or export the program again"),
    BAD_REQUEST => (:InternalError, "a bad request to the core, please report it: {detail}"),
    INTERNAL_ERROR => (:InternalError, "an internal error, please report it: {detail}")]

"""
Ends a call. Each binding turns it into an exception of its own language, because only the
binding knows what the user calls block number `index` (0: no block in particular).
"""
mutable struct Failure <: Exception
    status::Status
    index::Int
    detail::Int
    message::String
    next_spare::Union{Failure,Nothing}
end

# Under Python nothing is collected, so a failure that has been reported serves again.
const SPARE_FAILURES = Ref{Union{Failure,Nothing}}(nothing)
const SPARE_FAILURES_LOCK = PollingLock()

@noinline function fail(status::Status; index=0, detail=0, message="")
    failure = exclusively(SPARE_FAILURES_LOCK) do
        spare = SPARE_FAILURES[]
        spare === nothing && return Failure(status, 0, 0, "", nothing)
        SPARE_FAILURES[] = spare.next_spare
        return spare
    end
    failure.status, failure.index, failure.detail, failure.message = status, index, detail, message
    # Julia 1.10 leaves the code before a plain `throw` unoptimized, and that allocates.
    ccall(:jl_throw, Union{}, (Any,), failure)
end

require(holds::Bool, message::String) = holds ? nothing : fail(BAD_REQUEST; message)

function recycle(failure::Failure)
    exclusively(SPARE_FAILURES_LOCK) do
        failure.next_spare, SPARE_FAILURES[] = SPARE_FAILURES[], failure
        return nothing
    end
end

"The status of the first block that did not succeed, if there is one."
function first_fault(status::Span{Status})
    index = findfirst(!=(SUCCESS), status)
    return index === nothing ? SUCCESS : status[index]
end
