# A vector of our own type, on which the extensions may dispatch, and the spare buffers of its
# temporaries. Large temporaries otherwise keep Julia's collector busy for half of a CTMRG step.

"The first `length` entries of `buffer`. If it `is_borrowed`, that may serve again afterwards."
struct Routed{T} <: DenseVector{T}
    buffer::Vector{T}
    length::Int
    is_borrowed::Bool
end

Routed(buffer::Vector{T}) where {T} = Routed{T}(buffer, length(buffer), false)
Routed{T}(::UndefInitializer, count::Int) where {T} = Routed(Vector{T}(undef, count))

Base.size(x::Routed) = (x.length,)
Base.IndexStyle(::Type{<:Routed}) = IndexLinear()
Base.elsize(::Type{Routed{T}}) where {T} = Base.elsize(Vector{T})
Base.dataids(x::Routed) = Base.dataids(x.buffer)
Base.unsafe_convert(::Type{Ptr{T}}, x::Routed{T}) where {T} = pointer(x.buffer)
Base.similar(::Routed, ::Type{T}, (count,)::Dims{1}) where {T} = Routed{T}(undef, count)

@inline function Base.getindex(x::Routed, i::Int)
    @boundscheck checkbounds(x, i)
    return @inbounds x.buffer[i]
end

@inline function Base.setindex!(x::Routed, value, i::Int)
    @boundscheck checkbounds(x, i)
    return @inbounds x.buffer[i] = value
end

const HostVector = Union{Vector,Routed}

spare_buffers(::Type{T}) where {T} = get!(Vector{Vector{T}},
    get!(IdDict{Type,Any}, task_local_storage(), Routed)::IdDict{Type,Any}, T)::Vector{Vector{T}}

"Run `f()`, and then leave this task's spare buffers to the collector."
function with_spare_buffers(f::F) where {F}
    try
        return f()
    finally
        delete!(task_local_storage(), Routed)
    end
end

"A vector on the shortest spare buffer that fits. If none does, a new one replaces the longest."
function borrow(::Type{T}, count::Int) where {T}
    spares = spare_buffers(T)   # by ascending length
    position = findfirst(buffer -> length(buffer) >= count, spares)
    position === nothing && !isempty(spares) && pop!(spares)
    buffer = position === nothing ? Vector{T}(undef, count) : popat!(spares, position)
    return Routed{T}(buffer, count, true)
end

function give_back(x::Routed{T}) where {T}
    spares = spare_buffers(T)
    x.is_borrowed && insert!(spares, searchsortedfirst(spares, x.buffer; by=length), x.buffer)
    return nothing
end
