# Tiny tensors with the types and the sectors of large ones.

"The `space` with at `most` so many dimensions in each sector."
function shrunk(V::TensorKit.GradedSpace, most::Int)
    TensorKit.isdual(V) && return shrunk(V', most)'
    return typeof(V)(c => min(dim(V, c), most) for c in TensorKit.sectors(V))
end

shrunk(V::TensorKit.ComplexSpace, most::Int) = typeof(V)(min(dim(V), most), TensorKit.isdual(V))
shrunk(V::TensorKit.CartesianSpace, most::Int) = typeof(V)(min(dim(V), most))
shrunk(P::TensorKit.ProductSpace{S,N}, most::Int) where {S,N} =
    TensorKit.ProductSpace{S,N}(ntuple(axis -> shrunk(P[axis], most), Val(N)))
shrunk(W::TensorKit.HomSpace, most::Int) =
    TensorKit.HomSpace(shrunk(TensorKit.codomain(W), most), shrunk(TensorKit.domain(W), most))

"Fill `t` with entries that have no pattern, and leave the user's random numbers alone."
function scramble!(t)
    T = eltype(t.data)
    copyto!(t.data, T[T <: Real ? sin(i^2) : sin(i^2) + im * cos(i^3) for i in 1.0:length(t.data)])
    return t
end
