# The caller's stream. Copies and launches only join its queue, and need the GPU to be current;
# their host memory must stay as it is until `wait`.

struct Queue
    gpu::Gpu
    stream::Ptr{Cvoid}
    kernels::Kernels
end

Queue(gpu::Gpu, device::Device, dtype::DType) =
    Queue(gpu, device.stream, device_kernels(gpu, dtype))

upload(queue::Queue, target::Ptr, source::Span) = isempty(source) ? nothing : call_runtime(
    queue.gpu, vendor(queue.gpu).upload, target, source.data, Wide(bytecount(source)), queue.stream)

download(queue::Queue, target::Span, source::Ptr) = isempty(target) ? nothing : call_runtime(
    queue.gpu, vendor(queue.gpu).download, target.data, source, Wide(bytecount(target)),
    queue.stream)

set_zero(queue::Queue, target::Ptr, bytes::Int) =
    call_runtime(queue.gpu, vendor(queue.gpu).fill_bytes, target, 0x00, Wide(bytes), queue.stream)

"How a kernel is spread over the device: `blocks` × `slices` thread blocks of so many teams."
struct Geometry
    blocks::Int
    slices::Int
    teams::Int
    shared_bytes::Int
end

Geometry(blocks::Int, teams::Int) = Geometry(blocks, 1, teams, REDUCTION_BYTES)

thread_count(gpu::Gpu, teams::Int) =
    min(aligned(TEAM * max(teams, 1), vendor(gpu).warp), MAX_THREADS)

# Every field of every argument is 8 bytes wide, so the arguments lie end to end in a tuple.
function launch(queue::Queue, kernel::DeviceKernel, geometry::Geometry,
    arguments::Vararg{Any,N}) where {N}
    (; blocks, slices, teams, shared_bytes) = geometry
    values = Ref(arguments)
    GC.@preserve values begin
        start = pointer_from_objref(values)
        pointers = Ref(ntuple(i -> start + fieldoffset(typeof(arguments), i), Val(N)))
        code = call_named(queue.gpu.runtime, vendor(queue.gpu).launch, queue.kernels[Int(kernel)+1],
            blocks, slices, 1, thread_count(queue.gpu, teams), 1, 1, shared_bytes, queue.stream,
            pointers, C_NULL)
    end
    code == 0 || fail_in_runtime(queue.gpu, vendor(queue.gpu).launch, code)
    return nothing
end

"Run `f()`, which queues work, and wait for that work even if `f` throws: it uses our memory."
@inline function run_and_wait(f::F, queue::Queue) where {F}
    (; gpu, stream) = queue
    on_gpu(gpu) do
        try
            f()
        catch
            call_named(gpu.runtime, vendor(gpu).wait, stream)
            rethrow()
        end
        call_runtime(gpu, vendor(gpu).wait, stream)
    end
end

"""
    allocate_on_device(caller, bytes) -> DevicePointer

Workspace from the caller's allocator, or null if there is no room.
"""
function allocate_on_device end

"""
    free_on_device(caller, address)

Give workspace back early. What is not given back, the caller drops when the call has ended.
"""
function free_on_device end

"""
    warn_of_driver(caller, message)
"""
function warn_of_driver end

function require_on_device(caller::Caller, bytes::Int)
    address = allocate_on_device(caller, max(bytes, 1))::DevicePointer
    address == C_NULL && fail(OUT_OF_MEMORY; detail=bytes)
    return address
end

"Queue the copies in `transfers`. `table` is room for them on the device."
function transfer(queue::Queue, transfers::Span{Transfer}, table::Ptr)
    isempty(transfers) && return
    entries = maximum(own -> own.target.rows * own.target.cols, transfers)
    upload(queue, table, transfers)
    launch(queue, TRANSFER, Geometry(length(transfers), cld(entries, 4TEAM)), table)
end
