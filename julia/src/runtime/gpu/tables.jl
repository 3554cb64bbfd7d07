# The tables that kernels read stay on the device, in a ring. They are recognized by their contents,
# and count addresses from the call's `Origins`. So a call on the same layouts uploads nothing,
# wherever its arrays lie, and no binding has to keep anything.
#
# A pinned mirror is the source of each upload, which then needs no wait, and what later tables are
# compared with. A table serves only calls with the stream's handle that uploaded it.

const RING_BYTES, RING_SLOTS = 16 << 20, 4096

"As in cooperation.cuh. A `Placed` counts them from 0."
const Origins = NTuple{4,DevicePointer}

struct Placed
    relative::View
    origin::Int
end

"`view` as seen from origin number `origin`, counted from 1."
Placed(view::View, origins::Origins, origin::Int) = Placed(
    isempty(view) ? View(C_NULL, size(view)..., 0, 0) : shifted(view, -Int(origins[origin])),
    origin - 1)

located((; relative, origin)::Placed, origins::Origins) = shifted(relative, Int(origins[origin+1]))

"The origin for these blocks. An empty one may have any address."
function origin_of(views::Span{View})
    first = findfirst(!isempty, views)
    return first === nothing ? DevicePointer(0) : views[first].data
end

"Zeroed memory for a table of several parts, and those parts as `layout(arena)` carves them."
@inline function new_table(layout::F, allocations::Allocations) where {F}
    table = allocate(allocations, UInt8, layout_bytes(layout); zeroed=true)
    return table, @inline layout(Arena(table.data))
end

"Where a `part` of a `table` lies, if the table lies at `address`."
part_at(address::DevicePointer, table::Span, part::Span) =
    address + (Int(part.data) - Int(table.data))

"Call `f(address)`, which may queue work that reads the `table` there."
@inline function with_table(f::F, queue::Queue, table::Span) where {F}
    address, number = place_table(queue, Span{Int}(table.data, bytecount(table) ÷ sizeof(Int)))
    try
        f(address)
    finally
        number > 0 && release_table(queue, number)
    end
    return nothing
end

"The table's address, and its number in the ring, or 0 if it is in the caller's workspace."
@noinline function place_table(queue::Queue, table::Span{Int})
    isempty(table) && return DevicePointer(0), 0
    (; gpu), ring = queue, queue.gpu.tables
    if !queue.is_captured && bytecount(table) <= RING_BYTES
        digest = digest_of(table)
        found = exclusively(() -> on_gpu(() -> take_table!(queue, table, digest), gpu), gpu.lock)
        found > 0 && return ring.device + ring.slots[slot_of(found)].start % RING_BYTES, found
    end
    can_write = verdict(queue, "write_table") === true
    can_write || refuse_capture(queue, MUST_UPLOAD)
    address = require_on_device(queue, bytecount(table))
    queue.is_captured ? write_by_arguments(queue, address, table) :
        run_and_wait(() -> upload(queue, address, table), queue)
    return address, 0
end

const MUST_UPLOAD = "upload its tables, since our kernel for that has failed its self-check"

slot_of(number::Int) = mod1(number, RING_SLOTS)

"It only has to spare most comparisons."
function digest_of(table::Span{Int})
    digest = 0
    for i in eachindex(table)
        digest += table[i] * (2i + 1)
    end
    return digest
end

"This handle names another stream on each thread, in CUDA and in HIP."
const PER_THREAD_STREAM = 2

stream_identity(stream::Ptr) =
    UInt(stream) == PER_THREAD_STREAM ? ccall(:pthread_self, UInt, ()) : UInt(stream)

function add_user!(ring::TableRing, number::Int, change::Int)
    (; digest, start, bytes, stream, users, last_use) = ring.slots[slot_of(number)]
    ring.slots[slot_of(number)] = Resident(digest, start, bytes, stream, users + change, last_use)
    return number
end

"The number of the table, which is uploaded if need be, or 0 if there is no room."
function take_table!(queue::Queue, table::Span{Int}, digest::Int)
    (; gpu), ring = queue, queue.gpu.tables
    bytes, stream = bytecount(table), stream_identity(queue.caller.stream)
    for number in ring.newest:-1:ring.oldest
        resident = ring.slots[slot_of(number)]
        is_due(ring, number) && break
        (resident.digest, resident.bytes, resident.stream) == (digest, bytes, stream) || continue
        difference = ccall(:memcmp, Cint, (Ptr{UInt8}, Ptr{Int}, Csize_t),
            ring.mirror + resident.start % RING_BYTES, table, bytes)
        difference == 0 || continue
        follow_last_use(queue, resident)
        return add_user!(ring, number, 1)
    end
    start = ring.free_from % RING_BYTES + bytes <= RING_BYTES ? ring.free_from :
        aligned(ring.free_from, RING_BYTES)
    open_ring!(gpu) && make_room!(gpu, start + bytes) || return 0
    slot = slot_of(ring.newest + 1)
    slot > length(ring.slots) && push!(ring.slots, Resident(0, 0, 0, 0, 0, create_event(gpu)))
    copy = Span{Int}(ring.mirror + start % RING_BYTES, length(table))
    unsafe_copyto!(copy.data, table.data, length(table))
    upload(queue, ring.device + start % RING_BYTES, copy)
    ring.slots[slot] = Resident(digest, start, bytes, stream, 1, ring.slots[slot].last_use)
    ring.free_from = aligned(start + bytes)
    return ring.newest += 1
end

"""
Whether a table has reached the ring's last quarter, and so is uploaded anew. Otherwise one in
constant use would be dropped right after a use, for which the host would have to wait.
"""
function is_due(ring::TableRing, number::Int)
    (; start, bytes) = ring.slots[slot_of(number)]
    return 4(ring.free_from - start - bytes) > 3RING_BYTES || 4(ring.newest - number) > 3RING_SLOTS
end

"The default stream, in both runtimes. It is never destroyed."
const NULL_STREAM = 0

"""
A new stream may get the handle of a destroyed one whose upload is still pending. Only recent
runtimes can tell the two apart, but in all it can follow the table's event. On the same stream that
changes nothing. A table that is in use has no event yet, and its stream is alive.
"""
function follow_last_use((; gpu, caller)::Queue, (; stream, users, last_use)::Resident)
    stream == NULL_STREAM || users > 0 ||
        call_runtime(gpu, vendor(gpu).follow_event, caller.stream, last_use, 0)
    return nothing
end

"""
HIP's wait for an event reads the event's stream, even a destroyed one. A stream that is told to
follow the event checks that first, so there the host waits for a stream of our own.
"""
function wait_for_last_use(gpu::Gpu, (; stream, last_use)::Resident)
    names, ring, non_blocking = vendor(gpu), gpu.tables, 1
    if gpu.platform == CUDA || stream == NULL_STREAM
        return call_runtime(gpu, names.wait_for_event, last_use)
    elseif ring.side_stream == C_NULL
        created = Ref{Ptr{Cvoid}}(C_NULL)
        call_runtime(gpu, "hipStreamCreateWithFlags", created, non_blocking)
        ring.side_stream = created[]
    end
    call_runtime(gpu, names.follow_event, ring.side_stream, last_use, 0)
    return call_runtime(gpu, names.wait, ring.side_stream)
end

function open_ring!(gpu::Gpu)
    ring = gpu.tables
    ring.mirror == C_NULL && (ring.mirror = allocate_directly(gpu, RING_BYTES; pinned=true))
    ring.device == C_NULL && (ring.device = allocate_directly(gpu, RING_BYTES; pinned=false))
    return ring.mirror != C_NULL && ring.device != C_NULL
end

"Drop the tables that lie before `stop` by a whole turn. Their work has mostly long ended."
function make_room!(gpu::Gpu, stop::Int)
    ring = gpu.tables
    while ring.oldest <= ring.newest
        resident = ring.slots[slot_of(ring.oldest)]
        stop - resident.start <= RING_BYTES && ring.newest - ring.oldest + 1 < RING_SLOTS && break
        resident.users > 0 && return false
        wait_for_last_use(gpu, resident)
        ring.oldest += 1
    end
    return true
end

@noinline release_table((; gpu, caller)::Queue, number::Int) = exclusively(gpu.lock) do
    add_user!(gpu.tables, number, -1)
    call_current(gpu, vendor(gpu).record_event, gpu.tables.slots[slot_of(number)].last_use,
        caller.stream)
end

const TABLE_PROGRAM = Program()

"Of a `TablePiece` in tables.cu, which stays within the 4 KiB that a kernel's arguments may have."
const PIECE_WORDS = 500

# A graph outlives the ring's tables, and would read the host memory of a copy each time it runs. It
# does keep the arguments of its launches.
function write_by_arguments(queue::Queue, target::DevicePointer, table::Span{Int})
    piece, arguments = Ref{NTuple{PIECE_WORDS + 2,Int}}(), Ref(C_NULL)
    GC.@preserve piece arguments for done in 0:PIECE_WORDS:length(table)-1
        count, words = min(PIECE_WORDS, length(table) - done), Ptr{Int}(pointer_from_objref(piece))
        unsafe_store!(Ptr{NTuple{2,Int}}(words), (Int(target) + done * sizeof(Int), count))
        unsafe_copyto!(words + 2sizeof(Int), pointer(table, done + 1), count)
        arguments[] = words
        launch_from(queue, TABLE_PROGRAM, "write_table", Geometry(1, cld(count, TEAM)),
            pointer_from_objref(arguments))
    end
end
