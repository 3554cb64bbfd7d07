# Tensors whose storage is `Routed`, and so reuses the memory of temporaries.

const RoutedMap = TensorMap{T,S,N₁,N₂,Routed{T}} where {T,S,N₁,N₂}

attach(Hook(TensorKit, "promote_storage_rule")) do
    Rule = typeof(TensorKit.promote_storage_rule)
    @eval (::$Rule)(::Type{Routed{T}}, ::Type{Vector{T}}) where {T} = Routed{T}
    @eval (::$Rule)(::Type{Vector{T}}, ::Type{Routed{T}}) where {T} = Routed{T}
end

TO.tensoralloc(::Type{Routed{T}}, count::Int, ::Val{true}, ::TO.DefaultAllocator) where {T} =
    borrow(T, count)
TO.tensoralloc(::Type{Routed{T}}, count::Int, ::Val{false}, ::TO.DefaultAllocator) where {T} =
    new_result(T, count)
TO.tensorfree!(vector::Routed, ::TO.DefaultAllocator) = give_back(vector)

# No derivative passes through these, so nothing needs the whole factors that would be made here.
for f! in (MAK.svd_trunc!, MAK.svd_trunc_no_error!, MAK.eigh_trunc!)
    @eval MAK.initialize_output(::typeof($f!), ::RoutedMap, ::Truncating) = nothing
end
