# Code that names no back end, as PEPSKit's, reaches ours through tensors whose storage is `Routed`.

const RoutedMap = TensorMap{T,S,N₁,N₂,Routed{T}} where {T,S,N₁,N₂}

TensorKit.promote_storage_rule(::Type{Routed{T}}, ::Type{Vector{T}}) where {T} = Routed{T}
TensorKit.promote_storage_rule(::Type{Vector{T}}, ::Type{Routed{T}}) where {T} = Routed{T}

for Transformer in (AbelianTreeTransformer, GenericTreeTransformer)
    @eval TensorKit.add_transform_kernel!(target::Routed, source::DenseVector, p,
        transformer::$Transformer, α, β, ::TO.DefaultBackend, allocator, scheduler) =
        TensorKit.add_transform_kernel!(target, source, p, transformer, α, β, Backend(), allocator,
            scheduler)
end

TensorKit.braid!(target::RoutedMap, source::AdjointTensorMap, p::TO.Index2Tuple,
    levels::TO.IndexTuple, α::Number, β::Number, ::TO.DefaultBackend, allocator) =
    TensorKit.braid!(target, source, p, levels, α, β, Backend(), allocator)

TO.tensoralloc(::Type{Routed{T}}, count::Int, ::Val{true}, ::TO.DefaultAllocator) where {T} =
    borrow(T, count)
TO.tensoralloc(::Type{Routed{T}}, count::Int, ::Val{false}, ::TO.DefaultAllocator) where {T} =
    new_result(T, count)
TO.tensorfree!(vector::Routed, ::TO.DefaultAllocator) = give_back(vector)

# No derivative passes through these, so nothing needs the whole factors that would be made here.
for f! in (MAK.svd_trunc!, MAK.svd_trunc_no_error!, MAK.eigh_trunc!)
    @eval MAK.initialize_output(::typeof($f!), ::RoutedMap, ::Truncating) = nothing
end
