# What the operating system lets this process use. OpenBLAS and Julia end the process if they cannot
# map memory, and more threads than cores only get in each other's way, so we ask beforehand.

"The cores that the calling thread may run on."
function usable_cores()
    @static Sys.islinux() || return Int(ccall(:jl_cpu_threads, Cint, ()))
    mask = Ref(ntuple(Returns(UInt64(0)), Val(16)))
    failed = ccall(:sched_getaffinity, Cint, (Cint, Csize_t, Ptr{Cvoid}), 0, sizeof(mask), mask)
    return failed == 0 ? sum(count_ones, mask[]) : Int(ccall(:jl_cpu_threads, Cint, ()))
end

"Reading a container's CPU quota takes tens of microseconds, so it is trusted for a second."
mutable struct Quota
    @atomic cores::Int
    @atomic expiry::UInt64
end

const QUOTA = Quota(0, 0)

"The usable cores, less what that quota takes where Julia can read it."
function cores_within_quota()
    now = time_ns()
    if now > @atomic QUOTA.expiry
        @atomic QUOTA.cores = Int(ccall(:jl_effective_threads, Cint, ()))
        @atomic QUOTA.expiry = now + 1_000_000_000
    end
    return min(usable_cores(), @atomic QUOTA.cores)
end

# Linux's numbers for `ulimit -d` and `ulimit -v`.
const RLIMIT_DATA, RLIMIT_AS = 2, 9

function is_limited(resource::Int)
    limits = Ref((typemax(UInt64), typemax(UInt64)))
    ccall(:getrlimit, Cint, (Cint, Ptr{Cvoid}), resource, limits)
    return limits[][1] != typemax(UInt64)
end

"Whether the limits on memory leave room to map so many `bytes`. No page is touched."
function has_room(bytes::Int)
    Sys.islinux() && (is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA)) || return true
    read_write, private_anonymous_unreserved = 0x3, 0x4022
    start = ccall(:mmap, Ptr{Cvoid}, (Ptr{Cvoid}, Csize_t, Cint, Cint, Cint, Int), C_NULL, bytes,
        read_write, private_anonymous_unreserved, -1, 0)
    start == Ptr{Cvoid}(-1) && return false
    ccall(:munmap, Cint, (Ptr{Cvoid}, Csize_t), start, bytes)
    return true
end
