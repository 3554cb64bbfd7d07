# Memory outside Julia's heap. A call from Python runs with the collector off, so whatever it
# needs comes from malloc and is freed when the call ends.

# Spans and tiles are unchecked, except under `--check-bounds=yes`.
const CHECK_BOUNDS = Base.JLOptions().check_bounds == 1

const ALIGNMENT = 64

aligned(bytes::Integer, alignment=ALIGNMENT) = cld(bytes, alignment) * alignment

"A vector over memory that something else owns."
struct Span{T} <: AbstractVector{T}
    data::Ptr{T}
    length::Int
end

Span{T}() where {T} = Span{T}(C_NULL, 0)
Span(vector::Vector{T}) where {T} = Span{T}(pointer(vector), length(vector))

Base.size(span::Span) = (span.length,)
Base.IndexStyle(::Type{<:Span}) = IndexLinear()
Base.pointer(span::Span{T}, i::Integer=1) where {T} = span.data + (i - 1) * sizeof(T)
Base.unsafe_convert(::Type{Ptr{T}}, span::Span{T}) where {T} = span.data
Base.cconvert(::Type{<:Ptr}, span::Span) = span.data

@inline function Base.getindex(span::Span, i::Int)
    CHECK_BOUNDS && checkbounds(span, i)
    return unsafe_load(span.data, i)
end

@inline function Base.setindex!(span::Span, x, i::Int)
    CHECK_BOUNDS && checkbounds(span, i)
    unsafe_store!(span.data, x, i)
    return span
end

@inline function slice(span::Span{T}, range::AbstractUnitRange) where {T}
    CHECK_BOUNDS && checkbounds(span, range)
    return Span{T}(pointer(span, first(range)), length(range))
end

bytecount(span::Span{T}) where {T} = length(span) * sizeof(T)

"""
The allocations of one call, chained through their first words. The first link also has the number
of its bytes that are in use, what is left of any workspace that the caller has lent, and room for
small tables, which then cost no call of malloc.
"""
struct Allocations
    head::Ptr{Ptr{Cvoid}}
end

const FIRST_LINK_BYTES = 4096

function Allocations()
    head = Ptr{Ptr{Cvoid}}(Libc.malloc(FIRST_LINK_BYTES))
    head == C_NULL && fail(OUT_OF_MEMORY)
    unsafe_store!(Ptr{NTuple{4,Int}}(head), (0, 4sizeof(Int), 0, 0))
    return Allocations(head)
end

lent_workspace(head::Ptr) = Ptr{Span{UInt8}}(head + 2sizeof(Int))

"Serve allocations from `workspace` as far as it goes."
lend!(allocations::Allocations, workspace::Span{UInt8}) =
    unsafe_store!(lent_workspace(allocations.head), workspace)

"Take so many aligned `bytes` off the front of the memory at `rest`, or return null."
function take_front!(rest::Ptr{Span{UInt8}}, bytes::Int, alignment::Int)
    (; data, length) = unsafe_load(rest)
    skipped = Int(aligned(UInt(data), alignment) - UInt(data))
    skipped + bytes <= length || return C_NULL
    unsafe_store!(rest, Span{UInt8}(data + skipped + bytes, length - skipped - bytes))
    return Ptr{Cvoid}(data + skipped)
end

function free_all(allocations::Allocations)
    link = allocations.head
    while link != C_NULL
        following = unsafe_load(link)
        Libc.free(link)
        link = Ptr{Ptr{Cvoid}}(following)
    end
end

"Run `f(allocations)`, then free all that it allocated."
@inline function with_allocations(f::F) where {F}
    allocations = Allocations()
    try
        return f(allocations)
    finally
        free_all(allocations)
    end
end

"The same, served from `workspace` as far as it goes. Many small tables then need no malloc."
@inline with_allocations(f::F, workspace::Span{UInt8}) where {F} = with_allocations() do allocations
    lend!(allocations, workspace)
    f(allocations)
end

"The same, from so many `bytes` of its own. Nested calls of the above would defeat inference."
@inline function with_pool(f::F, bytes::Int) where {F}
    owner, allocations = Allocations(), Allocations()
    try
        lend!(allocations, allocate(owner, UInt8, bytes))
        return f(allocations)
    finally
        free_all(allocations)
        free_all(owner)
    end
end

function allocate(allocations::Allocations, ::Type{T}, count::Integer; zeroed=false) where {T}
    0 <= count < typemax(Int) ÷ 2sizeof(T) || fail(OUT_OF_MEMORY)
    return Span{T}(take_bytes(allocations.head, count * sizeof(T), zeroed), count)
end

function take_bytes(head::Ptr{Ptr{Cvoid}}, bytes::Int, zeroed::Bool)
    used = Ptr{Int}(head + sizeof(head))
    start = Int(aligned(UInt(head) + unsafe_load(used)) - UInt(head))
    if !zeroed && start + bytes <= FIRST_LINK_BYTES
        unsafe_store!(used, start + bytes)
        return Ptr{Cvoid}(head + start)
    end
    lent = zeroed ? C_NULL : take_front!(lent_workspace(head), bytes, ALIGNMENT)
    lent == C_NULL || return lent
    padded = bytes + 2ALIGNMENT
    link = Ptr{Ptr{Cvoid}}(zeroed ? Libc.calloc(1, padded) : Libc.malloc(padded))
    link == C_NULL && fail(OUT_OF_MEMORY; detail=padded)
    bytes >= HUGE_BYTES && ask_for_huge_pages(link, padded)
    unsafe_store!(link, unsafe_load(head))
    unsafe_store!(head, link)
    return Ptr{Cvoid}(aligned(UInt(link) + sizeof(link)))
end

"From this size on NumPy asks for huge pages too. Small ones take longer to map than to fill."
const HUGE_BYTES = 4 << 20

function ask_for_huge_pages(start::Ptr, bytes::Int)
    first, linux_advice = aligned(UInt(start), 2 << 20), 14
    Sys.islinux() && ccall(:madvise, Cint, (UInt, Csize_t, Cint), first,
        UInt(start) + bytes - first, linux_advice)
    return nothing
end

"A copy of `record` that lives as long as the `memory`."
keep(memory::Allocations, record::T) where {T} = fill!(allocate(memory, T, 1), record).data

function keep(allocations::Allocations, span::Span{T}) where {T}
    copy = allocate(allocations, T, length(span))
    unsafe_copyto!(copy.data, span.data, length(span))
    return copy
end

"""
Hands out consecutive pieces of one buffer. A kernel lays its scratch out in one function that
takes an arena, and `layout_bytes` runs that same function to size it, so the two cannot disagree.
Layout functions are `@inline`, which keeps the arena off the heap.
"""
mutable struct Arena
    const base::Ptr{UInt8}
    used::Int
end

Arena(base::Ptr) = Arena(base, 0)

@inline function carve(arena::Arena, ::Type{T}, count::Int) where {T}
    span = Span{T}(arena.base + arena.used, count)
    arena.used += aligned(count * sizeof(T))
    return span
end

@inline remainder(arena::Arena) = arena.base + arena.used

@inline function layout_bytes(layout::F) where {F}
    arena = Arena(C_NULL)
    @inline layout(arena)
    return arena.used
end
