# How a block or a call ends. python/batched_linalg/_protocol.py mirrors these codes.

@enum Status::Int32 begin
    # Per block. A call reports the first block that did not succeed.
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

"""
Ends a call. Each front end turns it into an exception of its own language, because only the
front end knows what the user calls block number `index` (0: no block in particular).
"""
struct Failure <: Exception
    status::Status
    index::Int
    detail::Int
    message::String
end

@noinline fail(status::Status; index=0, detail=0, message="") =
    throw(Failure(status, index, detail, message))

function check_blocks(status::Span{Status})
    for index in eachindex(status)
        status[index] == SUCCESS || fail(status[index]; index)
    end
end
