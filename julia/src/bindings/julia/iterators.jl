# Iterators that leave the heap alone, which those of `Iterators` do not always do.

"`f` of each of the `items`, on demand. Unlike a generator it knows its element type."
struct Mapped{T,F,I}
    f::F
    items::I
    count::Int
end

Mapped{T}(f::F, items::I, count::Int=length(items)) where {T,F,I} = Mapped{T,F,I}(f, items, count)

Base.eltype(::Type{<:Mapped{T}}) where {T} = T
Base.length(mapped::Mapped) = mapped.count

@inline function Base.iterate(mapped::Mapped, state...)
    next = iterate(mapped.items, state...)
    return next === nothing ? nothing : (mapped.f(next[1]), next[2])
end

"The `items` that `is_kept` accepts."
struct Filtered{F,I}
    is_kept::F
    items::I
end

@inline function Base.iterate((; is_kept, items)::Filtered, state...)
    next = iterate(items, state...)
    while next !== nothing && !is_kept(next[1])
        next = iterate(items, next[2])
    end
    return next
end

"The items of `front`, and then those of `back`."
struct Chained{F,B}
    front::F
    back::B
end

Base.length(chained::Chained) = length(chained.front) + length(chained.back)

@inline Base.iterate(chained::Chained) = from_front(chained)
@inline Base.iterate(chained::Chained, (is_front, state)) =
    is_front ? from_front(chained, state) : from_back(chained, state)

@inline function from_front(chained::Chained, state...)
    next = iterate(chained.front, state...)
    next === nothing || return next[1], (true, next[2])
    return length(chained.back) == 0 ? nothing : from_back(chained)
end

@inline function from_back(chained::Chained, state...)
    next = iterate(chained.back, state...)
    return next === nothing ? nothing : (next[1], (false, next[2]))
end
