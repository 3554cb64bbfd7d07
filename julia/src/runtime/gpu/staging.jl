# Host memory for data that crosses the bus. Only a copy of pinned memory lets the host go on, and
# pinning is slow, so each GPU keeps its buffers.

const LEAST_PINNED_BYTES, MOST_PINNED_BYTES = 1 << 20, 256 << 20

"Lend `f` a `Staging` of so many `bytes`. The work that uses it must have ended when `f` returns."
@inline function with_staging(f::F, gpu::Gpu, bytes::Int, allocations::Allocations) where {F}
    staging = bytes == 0 ? Staging(C_NULL, 0, C_NULL) : take_staging(gpu, bytes)
    try
        f(staging.bytes >= bytes ? staging :
            Staging(allocate(allocations, UInt8, bytes).data, bytes, staging.filled))
    finally
        bytes == 0 || exclusively(() -> push!(gpu.idle_staging, staging), gpu.lock)
    end
    return nothing
end

"It is too small if so much may not or cannot be pinned."
@noinline take_staging(gpu::Gpu, bytes::Int) = on_gpu(gpu) do
    staging = exclusively(gpu.lock) do
        isempty(gpu.idle_staging) ? Staging(C_NULL, 0, create_event(gpu)) : pop!(gpu.idle_staging)
    end
    staging.bytes < bytes <= MOST_PINNED_BYTES || return staging
    staging.bytes > 0 && call_named(gpu.runtime, vendor(gpu).free_pinned, staging.data)
    room = nextpow(2, max(bytes, LEAST_PINNED_BYTES))
    data = allocate_directly(gpu, room; pinned=true)
    return Staging(data, data == C_NULL ? 0 : room, staging.filled)
end

"Queue a download into a part of `staging`. Unlike the stream, it can be waited for on its own."
function fetch_into(queue::Queue, staging::Staging, target::Span, source::Ptr)
    download(queue, target, source)
    call_current(queue.gpu, vendor(queue.gpu).record_event, staging.filled, queue.caller.stream)
end

wait_until_filled(gpu::Gpu, staging::Staging) =
    call_current(gpu, vendor(gpu).wait_for_event, staging.filled)
