"`BatchedAlgorithm` as one of MatrixAlgebraKit's algorithms, for matrices and lists of them."
module BatchedLinalgMatrixAlgebraKitExt

using BatchedLinalg
using BatchedLinalg: Limits, algorithm_keywords, diagonal_or_self, gauge_keywords, is_strided,
    refuse
import BatchedLinalg: factor_blocks!, limits_of
using LinearAlgebra: BlasFloat, Diagonal, norm
import MatrixAlgebraKit as MAK

const Batched = MAK.Algorithm{:Batched}
const Truncating = MAK.TruncatedAlgorithm{<:Batched}

BatchedLinalg.BatchedAlgorithm(; driver=:auto, fixgauge=true, threads=nothing) =
    Batched(; driver=Symbol(driver), fixgauge=Bool(fixgauge), threads)

function Base.show(io::IO, alg::Batched)
    settings = ("$name=$(repr(value))" for (name, value) in pairs(alg.kwargs))
    print(io, "BatchedAlgorithm(; ", join(settings, ", "), ")")
end

include("blocks.jl")
include("matrices.jl")
include("truncation.jl")
include("selection.jl")
include("batches.jl")

end
