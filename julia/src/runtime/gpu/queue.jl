# The caller's stream. Copies and launches only join its queue, and need the GPU to be current;
# their host memory must stay as it is until `wait`.

struct Queue
    gpu::Gpu
    caller::Caller
    dtype::DType
end

Queue(caller::Caller, job::Job) = Queue(find_gpu(job.settings), caller, job.settings.dtype)

const DevicePointer = Ptr{UInt8}

# As in cooperation.cuh.
const TEAM, MAX_THREADS = 8, 512
const REDUCTION_BYTES = MAX_THREADS ÷ TEAM * sizeof(Float64)

enqueue(queue::Queue, name::String, target, source, bytes::Int) = bytes == 0 ? nothing :
    call_runtime(queue.gpu, name, target, source, Wide(bytes), queue.caller.stream)

upload(queue::Queue, target::Ptr, source::Span) =
    enqueue(queue, vendor(queue.gpu).upload, target, source.data, bytecount(source))
download(queue::Queue, target::Span, source::Ptr) =
    enqueue(queue, vendor(queue.gpu).download, target.data, source, bytecount(target))
set_zero(queue::Queue, target::Ptr, bytes::Int) =
    enqueue(queue, vendor(queue.gpu).fill_bytes, target, 0x00, bytes)

"How a kernel is spread over the device: `blocks` × `slices` thread blocks of so many teams."
struct Geometry
    blocks::Int
    slices::Int
    teams::Int
    shared_bytes::Int
end

Geometry(blocks::Int, teams::Int) = Geometry(blocks, 1, teams, REDUCTION_BYTES)

"So many thread blocks at most share one item."
const MOST_SLICES = 256

"For `by_shared_indices`, on so many `items` of at most so many `entries`."
by_entries(items::Int, entries::Int) = Geometry(items,
    clamp(entries ÷ 4MAX_THREADS, 1, MOST_SLICES), cld(entries, TEAM), REDUCTION_BYTES)

thread_count(gpu::Gpu, teams::Int) =
    min(aligned(TEAM * max(teams, 1), vendor(gpu).warp), MAX_THREADS)

# Every field of every argument is 8 bytes wide, so the arguments lie end to end in a tuple.
function launch(queue::Queue, program::Program, name::String, geometry::Geometry,
    arguments::Vararg{Any,N}) where {N}
    (; blocks, slices, teams, shared_bytes), gpu = geometry, queue.gpu
    kernel, values = find_kernel(gpu, program, name, queue.dtype), Ref(arguments)
    GC.@preserve values begin
        start = pointer_from_objref(values)
        pointers = Ref(ntuple(i -> start + fieldoffset(typeof(arguments), i), Val(N)))
        call_runtime(gpu, vendor(gpu).launch, kernel, blocks, slices, 1, thread_count(gpu, teams),
            1, 1, shared_bytes, queue.caller.stream, pointers, C_NULL)
    end
end

"Run `f()`, which queues work, and wait for that work even if `f` throws: it uses our memory."
@inline function run_and_wait(f::F, queue::Queue) where {F}
    gpu, stream = queue.gpu, queue.caller.stream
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

"Workspace from the caller's allocator."
function require_on_device(queue::Queue, bytes::Int)
    address = DevicePointer(ask(queue.caller, ALLOCATE, max(bytes, 1)))
    return address == C_NULL ? fail(OUT_OF_MEMORY; detail=bytes) : address
end
