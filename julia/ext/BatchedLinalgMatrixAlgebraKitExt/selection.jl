# Orthogonalizations and null spaces take QR or LQ, and the SVD if they truncate, as by default.

MAK.left_orth_alg(alg::Batched) = MAK.LeftOrthViaQR(alg)
MAK.left_orth_alg(alg::Truncating) = MAK.LeftOrthViaSVD(alg)
MAK.right_orth_alg(alg::Batched) = MAK.RightOrthViaLQ(alg)
MAK.right_orth_alg(alg::Truncating) = MAK.RightOrthViaSVD(alg)
MAK.left_null_alg(alg::Batched) = MAK.LeftNullViaQR(alg)
MAK.left_null_alg(alg::Truncating) = MAK.LeftNullViaSVD(alg)
MAK.right_null_alg(alg::Batched) = MAK.RightNullViaLQ(alg)
MAK.right_null_alg(alg::Truncating) = MAK.RightNullViaSVD(alg)

MAK.select_algorithm(::Union{typeof(MAK.left_orth!),typeof(MAK.right_orth!)}, A, alg::Batched;
    trunc=nothing) =
    trunc === nothing ? alg : MAK.TruncatedAlgorithm(alg, MAK.select_truncation(trunc))

MAK.select_algorithm(::Union{typeof(MAK.left_null!),typeof(MAK.right_null!)}, A, alg::Batched;
    trunc=nothing) =
    trunc === nothing ? alg : MAK.TruncatedAlgorithm(alg, MAK.select_null_truncation(trunc))
