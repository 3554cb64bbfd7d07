# How a block or a call ends. python/batched_linalg/_protocol.py mirrors these codes.

@enum Status::Int32 begin
    # Per block. These are entries of a job's status table, which the front ends read.
    SUCCESS
    NONFINITE_INPUT
    OVERFLOW
    NOT_HERMITIAN
    NOT_CONVERGED
    # Per call.
    NOT_SQUARE
    OUT_OF_MEMORY
    OUTPUT_OVERLAPS_INPUT
    OUTPUTS_OVERLAP
    UNKNOWN_DRIVER
    DEVICE_FAULT
    MISSING_LIBRARY
    NEEDS_CONVERSION    # an array that the front end must convert or refuse
    CALLER_RAISED       # a Python exception is pending
    INTERNAL_ERROR
end

is_block_fault(status::Status) = SUCCESS < status <= NOT_CONVERGED

"""
Ends a call. Each front end turns it into an exception of its own language, because only the
front end knows what the user calls block number `index` (0: no block in particular).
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

successes(allocations::Allocations, count::Int) =
    fill!(allocate(allocations, Status, count), SUCCESS)
