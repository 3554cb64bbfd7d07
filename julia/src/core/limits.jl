# What the operating system lets this process use. OpenBLAS and Julia end the process if they cannot
# map memory, and OpenBLAS slows a hundredfold with more threads than cores, so we ask beforehand.

"The cores that the calling thread may run on."
function usable_cores()
    @static Sys.islinux() || return Int(ccall(:jl_cpu_threads, Cint, ()))
    mask = Ref(ntuple(Returns(UInt64(0)), Val(16)))
    failed = ccall(:sched_getaffinity, Cint, (Cint, Csize_t, Ptr{Cvoid}), 0, sizeof(mask), mask)
    return failed == 0 ? sum(count_ones, mask[]) : Int(ccall(:jl_cpu_threads, Cint, ()))
end

"The same, less what a container's CPU quota takes where Julia can read that. Takes microseconds."
cores_within_quota() = min(usable_cores(), Int(ccall(:jl_effective_threads, Cint, ())))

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
