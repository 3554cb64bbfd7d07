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

"The allocations of one call, chained through their first words."
struct Allocations
    head::Ptr{Ptr{Cvoid}}
end

"Run `f(allocations)`, then free all that it allocated."
@inline function with_allocations(f::F) where {F}
    head = Ptr{Ptr{Cvoid}}(Libc.calloc(1, sizeof(Ptr{Cvoid})))
    head == C_NULL && fail(OUT_OF_MEMORY)
    try
        return f(Allocations(head))
    finally
        link = head
        while link != C_NULL
            following = unsafe_load(link)
            Libc.free(link)
            link = Ptr{Ptr{Cvoid}}(following)
        end
    end
end

"What `allocate` takes from malloc for `count` elements."
allocation_bytes(::Type{T}, count::Integer) where {T} = count * sizeof(T) + 2ALIGNMENT

function allocate(allocations::Allocations, ::Type{T}, count::Integer; zeroed=false) where {T}
    0 <= count < typemax(Int) ÷ 2sizeof(T) || fail(OUT_OF_MEMORY)
    bytes = allocation_bytes(T, count)
    link = Ptr{Ptr{Cvoid}}(zeroed ? Libc.calloc(1, bytes) : Libc.malloc(bytes))
    link == C_NULL && fail(OUT_OF_MEMORY; detail=bytes)
    unsafe_store!(link, unsafe_load(allocations.head))
    unsafe_store!(allocations.head, link)
    return Span{T}(Ptr{T}(aligned(UInt(link) + sizeof(link))), count)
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
