# Projectors from our truncation of a product of corners, against PEPSKit's.

using BatchedLinalg, LinearAlgebra, PEPSKit, Random, TensorKit, Test

const Extension = Base.get_extension(BatchedLinalg, :BatchedLinalgPEPSKitExt)
const Tensors = Base.get_extension(BatchedLinalg, :BatchedLinalgTensorKitExt)

"A corner whose values fall by a factor of 0.7, from another start in each sector."
function steep_corner(T, rows, columns)
    corner = randn(T, rows ← columns)
    for (_, part) in blocks(corner)
        U, S, V = svd(part)
        part .= U * Diagonal((1 + rand()) .* 0.7 .^ eachindex(S)) * V'
    end
    return corner
end

"The projector algorithm, as a step hands it to `compute_projector`."
function projector_algorithm(projector_alg, trunc, is_ours::Bool)
    decomposition_alg = is_ours ? SVDAdjoint(fwd_alg=BatchedAlgorithm()) : SVDAdjoint()
    alg = SimultaneousCTMRG(; projector_alg, decomposition_alg)
    is_ours && (alg = Extension.marked(alg, (; is_direct=true)))
    return PEPSKit._set_decomposition_truncation(alg.projector_alg, trunc)
end

"Whether ours are PEPSKit's, and whether they needed no product."
function compare_projectors(corners, trunc)
    kind = length(corners) == 2 ? :HalfInfiniteProjector : :FullInfiniteProjector
    ours, theirs = (projector_algorithm(kind, trunc, is_ours) for is_ours in (true, false))
    found, info = PEPSKit.compute_projector(corners, ours)
    expected, reference = PEPSKit.compute_projector(corners, theirs)
    # The norm that both divide by has our estimate of the error in it.
    scale = norm(info.S) / norm(reference.S)
    agree = abs(scale - 1) < 1e-12 + 2reference.truncation_error^2 &&
        isapprox(info.S, scale * reference.S; rtol=1e-12) &&
        all(isapprox.(sqrt(scale) .* found, expected; rtol=1e-8)) &&
        0.5 < info.truncation_error / reference.truncation_error < 2
    return agree, Extension.may_iterate(corners) &&
        Tensors.truncate_unformed(corners, ours.decomposition_alg.fwd_alg) !== nothing
end

# The largest blocks iterate. Each chain has dual and plain legs, which fermions tell apart.
@testset "projectors, $name" for (name, T, E, V, kept) in (
    ("SU(2)", Float64, SU2Space(0 => 1, 1 // 2 => 1), SU2Space(0 => 150, 1 // 2 => 130, 1 => 3),
        SU2Space(0 => 4, 1 // 2 => 3, 1 => 2)),
    ("fermions", ComplexF64, Vect[FermionParity](0 => 1, 1 => 1),
        Vect[FermionParity](0 => 150, 1 => 140), Vect[FermionParity](0 => 5, 1 => 4)),
    ("no symmetry", Float64, ℂ^2, ℂ^150, ℂ^8))

    Random.seed!(1)
    legs = (E ⊗ V, E' ⊗ V, E ⊗ V', E ⊗ V', E ⊗ V)
    @testset "$count corners" for count in (2, 4)
        corners = ntuple(i -> steep_corner(T, legs[i], legs[i+1]), count)
        for trunc in (truncspace(kept), truncrank(12), truncrank(200) & trunctol(; rtol=1e-4))
            @test compare_projectors(corners, trunc) == (true, true)
        end
        @test compare_projectors(corners, truncerror(; atol=1e-3)) == (true, false)
        narrow = ntuple(_ -> randn(T, E' ⊗ E ← E' ⊗ E), count)
        @test compare_projectors(narrow, truncrank(3)) == (true, false)
    end
end
