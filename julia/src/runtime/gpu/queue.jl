# The caller's stream. Copies and launches only join its queue. The host memory of a copy must stay
# as it is until a wait.

struct Queue
    gpu::Gpu
    caller::Caller
    dtype::DType
    is_captured::Bool  # whether the work goes into a graph, and so cannot be waited for
end

function Queue(caller::Caller, job::Job)
    gpu = find_gpu(job.settings)
    is_captured = offers(caller, ALLOCATE) && on_gpu(() -> is_capturing(gpu, caller.stream), gpu)
    return Queue(gpu, caller, job.settings.dtype, is_captured)
end

function is_capturing(gpu::Gpu, stream::Ptr{Cvoid})
    status = Ref{Cint}(0)
    call_runtime(gpu, vendor(gpu).is_capturing, stream, status)
    return status[] != 0
end

@inline call_current(gpu::Gpu, name::String, arguments::Vararg{Any,N}) where {N} =
    on_gpu(() -> call_runtime(gpu, name, arguments...), gpu)

"To be called before anything that would spoil a capture."
refuse_capture(queue::Queue, message::String) =
    queue.is_captured ? fail(CANNOT_CAPTURE; message) : nothing

const MUST_WAIT = "wait for the GPU; pass on_error=\"nan\", padded=True to a truncation, and a " *
    "driver that stays on our kernels, and make the same call once beforehand"
const MUST_SET_UP = "set up the GPU first; make the same call once beforehand"

# As in cooperation.cuh.
const TEAM, MAX_THREADS = 8, 512
const REDUCTION_BYTES = MAX_THREADS ÷ TEAM * sizeof(Float64)

enqueue(queue::Queue, name::String, target, source, bytes::Int) = bytes == 0 ? nothing :
    call_current(queue.gpu, name, target, source, Wide(bytes), queue.caller.stream)

upload(queue::Queue, target::Ptr, source::Span) =
    enqueue(queue, vendor(queue.gpu).upload, DevicePointer(target), DevicePointer(source.data),
        bytecount(source))
download(queue::Queue, target::Span, source::Ptr) =
    enqueue(queue, vendor(queue.gpu).download, DevicePointer(target.data), DevicePointer(source),
        bytecount(target))
set_zero(queue::Queue, target::Ptr, bytes::Int) =
    enqueue(queue, vendor(queue.gpu).fill_bytes, DevicePointer(target), 0x00, bytes)

"How a kernel is spread over the device: `blocks` × `slices` thread blocks of so many teams."
struct Geometry
    blocks::Int
    slices::Int
    teams::Int
    shared_bytes::Int
end

Geometry(blocks::Int, teams::Int) = Geometry(blocks, 1, teams, REDUCTION_BYTES)

"HIP bounds the threads of a launch, so we bound its thread blocks."
const MOST_THREAD_BLOCKS = 1 << 20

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
    values, pointers = Ref(arguments), Ref{NTuple{N,Ptr{Cvoid}}}()
    GC.@preserve values pointers begin
        start = pointer_from_objref(values)
        pointers[] = ntuple(i -> start + fieldoffset(typeof(arguments), i), Val(N))
        launch_from(queue, program, name, geometry, pointer_from_objref(pointers))
    end
end

"`arguments` points to the address of each."
@noinline function launch_from(queue::Queue, program::Program, name::String, geometry::Geometry,
    arguments::Ptr{Cvoid})
    (; blocks, slices, teams, shared_bytes), gpu = geometry, queue.gpu
    on_gpu(gpu) do
        call_runtime(gpu, vendor(gpu).launch, find_kernel(queue, program, name), blocks, slices, 1,
            thread_count(gpu, teams), 1, 1, shared_bytes, queue.caller.stream, arguments, C_NULL)
    end
end

"A kernel that several programs have comes from whichever is loaded."
find_kernel(queue::Queue, program::Program, name::String) = exclusively(queue.gpu.lock) do
    (; gpu, dtype) = queue
    haskey(gpu.kernels, (name, dtype)) ||
        (refuse_capture(queue, MUST_SET_UP); load_program!(gpu, program, dtype))
    return gpu.kernels[name, dtype]
end

@noinline function wait_for(queue::Queue)
    refuse_capture(queue, MUST_WAIT)
    call_current(queue.gpu, vendor(queue.gpu).wait, queue.caller.stream)
end

"Run `f()`, which queues work, and wait for that work even if `f` throws: it uses our memory."
@inline function run_and_wait(f::F, queue::Queue) where {F}
    refuse_capture(queue, MUST_WAIT)
    try
        f()
    finally
        wait_for(queue)
    end
    return nothing
end

"Workspace from the caller's allocator."
function require_on_device(queue::Queue, bytes::Int)
    address = DevicePointer(ask(queue.caller, ALLOCATE, max(bytes, 1)))
    return address == C_NULL ? fail(OUT_OF_MEMORY; detail=bytes) : address
end
