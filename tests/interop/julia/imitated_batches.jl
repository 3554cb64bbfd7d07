# Gives MatrixAlgebraKit 0.6.9 the batched functions of its later versions: their names, outputs and
# defaults, and the signatures of its own methods, which ours must not be ambiguous with. These only
# throw, so a result can come from nowhere but us.

for f in FUNCTIONS
    name, name!, f! = Symbol(:batched_, f), Symbol(:batched_, f, :!), Symbol(f, :!)
    Matrices, Diagonals = AbstractVector{<:AbstractMatrix}, AbstractVector{<:Diagonal}
    Ragged = f === :svd_compact ? Tuple{Matrices,Diagonals,Matrices} :
        f === :svd_full ? Tuple{Matrices,Matrices,Matrices} :
        f === :eigh_full ? Tuple{Diagonals,Matrices} : AbstractVector{<:AbstractVector}
    @eval MAK begin
        @functiondef $name
        copy_input(::typeof($name), blocks) = map(copy, blocks)
        default_algorithm(::typeof($name!), ::Type{A}; keywords...) where {A} =
            default_algorithm($f!, eltype(A); keywords...)
        function initialize_output(::typeof($name!), blocks::$Matrices, alg::AbstractAlgorithm)
            outs = [initialize_output($f!, block, alg) for block in blocks]
            return $(Ragged <: Tuple) ? Tuple(map(collect, zip(outs...))) : outs
        end
    end
    for Alg in (:DivideAndConquer, :QRIteration, :Bisection, :Jacobi)
        @eval MAK begin
            $name!(::$Matrices, out, ::$Alg) = error("not ours")
            $name!(::$Matrices, ::$Ragged, ::$Alg) = error("not ours")
            $name!(::AbstractArray{T,3}, out, ::$Alg) where {T} = error("not ours")
        end
    end
end

@eval MAK supports_pointer_batch(::AbstractAlgorithm, ::Driver, ::Type) = false

Extension.define_batched_methods()
