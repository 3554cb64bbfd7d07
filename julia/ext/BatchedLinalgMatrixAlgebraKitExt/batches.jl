# Versions of MatrixAlgebraKit after 0.6.9 may have batched SVDs of their own, under our names.
# Their batch is a vector of matrices or a stack, and so is each output.

as_list(X) = X isa AbstractArray{<:Number} ? collect(eachslice(X; dims=ndims(X))) : X

function factor_batch!(f!::F, A, out, alg::Batched) where {F}
    factor_blocks!(f!, as_list(A), map(as_list, out isa Tuple ? out : (out,)), alg)
    return out
end

MAK.batched_svd_compact!(A, out, alg::Batched) = factor_batch!(MAK.svd_compact!, A, out, alg)
MAK.batched_svd_full!(A, out, alg::Batched) = factor_batch!(MAK.svd_full!, A, out, alg)
MAK.batched_svd_vals!(A, out, alg::Batched) = factor_batch!(MAK.svd_vals!, A, out, alg)
