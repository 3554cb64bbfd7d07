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

"""
For each element type, buffers by ascending length. While nobody uses them the collector may take
them, which it seldom does between two steps.
"""
mutable struct Spares
    const lock::ReentrantLock
    # Made anew each time: the collector would not clear one that came from the package's image.
    kept::Union{WeakRef,Nothing}
    buffers::IdDict{Type,Any}
    users::Int
end

const SPARES = Spares(ReentrantLock(), nothing, IdDict{Type,Any}(), 0)

spare_buffers(::Type{T}) where {T} = get!(Vector{Vector{T}}, SPARES.buffers, T)::Vector{Vector{T}}

"Run `f()`, during which the buffers that are given back serve again, on any task."
function with_spare_buffers(f::F) where {F}
    @lock SPARES.lock if (SPARES.users += 1) == 1 && SPARES.kept !== nothing
        SPARES.buffers = something(SPARES.kept.value, SPARES.buffers)
    end
    try
        return f()
    finally
        @lock SPARES.lock if (SPARES.users -= 1) == 0
            SPARES.kept, SPARES.buffers = WeakRef(SPARES.buffers), IdDict{Type,Any}()
        end
    end
end

"""
A vector on the shortest spare buffer that fits, and has at most `most` entries. If there is none, a
new one replaces the next shorter.
"""
function borrow(::Type{T}, count::Int, most::Int=typemax(Int)) where {T}
    spare = @lock SPARES.lock begin
        spares = spare_buffers(T)
        shorter = searchsortedfirst(spares, 1:count; by=length) - 1
        fits = shorter < length(spares) && length(spares[shorter+1]) <= most
        fits || shorter == 0 || deleteat!(spares, shorter)
        fits ? popat!(spares, shorter + 1) : nothing
    end
    return Routed{T}(@something(spare, Vector{T}(undef, count)), count, true)
end

function give_back(x::Routed{T}) where {T}
    x.is_borrowed && @lock SPARES.lock if SPARES.users > 0
        spares = spare_buffers(T)
        insert!(spares, searchsortedfirst(spares, x.buffer; by=length), x.buffer)
    end
    return nothing
end

"The vectors that `new_result` has borrowed on this task, or `nothing` outside `with_loans`."
current_loans() = get(task_local_storage(), Routed, nothing)::Union{Vector{Routed},Nothing}

"`f()`, and the results of all contractions in it, which are borrowed. The caller gives them back."
function with_loans(f::F) where {F}
    loans = Routed[]
    return task_local_storage(f, Routed, loans)::Base.promote_op(f), loans
end

"A vector for the result of a contraction. It may be held for long, so its buffer fits closely."
function new_result(::Type{T}, count::Int) where {T}
    loans = @something current_loans() return Routed{T}(undef, count)
    vector = borrow(T, count, count + count ÷ 8)
    push!(loans, vector)
    return vector
end
