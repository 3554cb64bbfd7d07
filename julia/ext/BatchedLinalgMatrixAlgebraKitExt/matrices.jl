# A matrix is a batch of one block.

for f in BatchedLinalg.ALGORITHM_FUNCTIONS
    f! = Symbol(f, :!)
    @eval begin
        function MAK.$f!(A::AbstractMatrix, out, alg::Batched)
            outputs = out isa AbstractArray{<:Number} ? (out,) : Tuple(out)
            factor_blocks!(MAK.$f!, (A,), map(tuple, outputs), alg)
            return out
        end

        # The input is left alone, so it needs no copy.
        MAK.$f(A::Matrix{<:BlasFloat}, alg::Batched) = MAK.$f!(A, alg)

        # For a diagonal matrix, MatrixAlgebraKit's own method only sorts and takes signs.
        MAK.initialize_output(::typeof(MAK.$f!), A::Diagonal, ::Batched) =
            MAK.initialize_output(MAK.$f!, A, MAK.default_algorithm(MAK.$f!, A))

        function MAK.$f!(A::Diagonal, out, ::Batched)
            all(isfinite, A.diag) || batched_svd_vals((A,))     # throws
            return MAK.$f!(A, out, MAK.default_algorithm(MAK.$f!, A))
        end
    end
end
