# The sizes that a plan aims at, and those that it refuses. None depends on the thread count.

"All but the last count entries."
struct Limits
    near::Float64   # a slice of this size stays in a core's own cache
    far::Float64    # no slice is larger, if it can be cut
    panel::Int      # lines are joined until a matrix is as wide
    row::Int        # rows are padded to a multiple of this
    shares::Int     # the work is cut into so many slices for the threads, if it is large enough
end

const NEAR_BYTES, FAR_BYTES, GPU_SLICE_BYTES = 512 << 10, 8 << 20, 512 << 20

"Rows of a wider matrix lie too far apart for the kernel, which goes down a few columns at a time."
const WIDEST_PANEL = 96

const MOST_SHARES = 32

function Limits(job::Job)
    element, is_on_cpu = element_bytes(job.settings.dtype), job.settings.platform == CPU
    bytes = entry(option(job, :slice_bytes), 1, is_on_cpu ? FAR_BYTES : GPU_SLICE_BYTES)
    require(bytes > 0, "a slice has no room")
    is_on_cpu || return Limits(bytes / element, bytes / element, typemax(Int) ÷ 2, 1, 1)
    return Limits(bytes / element * (NEAR_BYTES / FAR_BYTES), bytes / element,
        min(isqrt(bytes ÷ 64), WIDEST_PANEL), REGISTER_BYTES ÷ element, MOST_SHARES)
end

"Multiplications that take as long as moving an entry in the cache, and through main memory."
const MOVE_WORK, SPILL_WORK = 10.0, 50.0

"About what a plan takes, while it is made, for each block of its largest tensor."
const TABLE_BYTES_PER_BLOCK = 256.0

"No GPU has more. Its own allocator refuses whatever else does not fit."
const MOST_GPU_BYTES = 2.0^40

"Asking the system takes as long as a small plan."
fits_in_memory(job::Job, bytes::Float64) = bytes < 2^28 ||
    bytes < (job.settings.platform == CPU ? Float64(Sys.total_memory()) : MOST_GPU_BYTES)

refuse_size(bytes::Float64) = fail(TOO_LARGE; detail=unsafe_trunc(Int, min(bytes, 9e18)))

function check_size(job::Job, entries::Float64)
    bytes = entries * element_bytes(job.settings.dtype)
    fits_in_memory(job, bytes) || refuse_size(bytes)
end
