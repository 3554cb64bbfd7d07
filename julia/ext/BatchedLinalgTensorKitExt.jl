"All blocks of a `TensorMap` in one call, behind MatrixAlgebraKit's functions."
module BatchedLinalgTensorKitExt

using BatchedLinalg
using LinearAlgebra: checksquare, norm
using TensorKit: AbstractTensorMap, DiagonalTensorMap, TensorKit, TensorMap, block, blocks,
    codomain, dim, domain, scalartype, spacetype, ←
import MatrixAlgebraKit as MAK

struct Batched <: MAK.AbstractAlgorithm
    driver::Symbol
    fixgauge::Bool
    threads::Union{Int,Nothing}
end

BatchedLinalg.BatchedAlgorithm(; driver=:auto, fixgauge=true, threads=nothing) =
    Batched(Symbol(driver), fixgauge, threads)

Base.show(io::IO, alg::Batched) = print(io, "BatchedAlgorithm(; driver=", repr(alg.driver),
    ", fixgauge=", alg.fixgauge, ", threads=", alg.threads, ")")

keywords(alg::Batched) = (; alg.driver, alg.threads)
gauge_keywords(alg::Batched) = (; alg.driver, alg.threads, fix_gauge=alg.fixgauge)

"The blocks under their sectors' names, which is how an error then refers to them."
inputs(t::AbstractTensorMap) = [c => b for (c, b) in blocks(t)]

# Views of a factor's own memory, in the order of the inputs.
matrices(factor, inputs) = [block(factor, c) for (c, _) in inputs]
diagonals(factor, inputs) = [MAK.diagview(block(factor, c)) for (c, _) in inputs]
vectors(factor, inputs) = [factor[c] for (c, _) in inputs]

# No method takes an adjoint where TensorKit has one, which factors the parent instead.
function MAK.svd_compact!(t::Union{TensorMap,DiagonalTensorMap}, (U, S, Vᴴ), alg::Batched)
    A = inputs(t)
    out = (matrices(U, A), diagonals(S, A), matrices(Vᴴ, A))
    batched_svd_compact!(A, out; gauge_keywords(alg)...)
    return U, S, Vᴴ
end

function MAK.svd_vals!(t::AbstractTensorMap, S, alg::Batched)
    A = inputs(t)
    batched_svd_vals!(A, vectors(S, A); keywords(alg)...)
    return S
end

function MAK.eigh_full!(t::AbstractTensorMap, (D, V), alg::Batched)
    checksquare(t)
    A = inputs(t)
    batched_eigh_full!(A, (diagonals(D, A), matrices(V, A)); gauge_keywords(alg)...)
    return D, V
end

function MAK.eigh_vals!(t::AbstractTensorMap, D, alg::Batched)
    checksquare(t)
    A = inputs(t)
    batched_eigh_vals!(A, vectors(D, A); keywords(alg)...)
    return D
end

function MAK.qr_compact!(t::TensorMap, (Q, R), alg::Batched)
    A = inputs(t)
    batched_qr_compact!(A, (matrices(Q, A), matrices(R, A)); keywords(alg)...)
    return Q, R
end

function MAK.lq_compact!(t::TensorMap, (L, Q), alg::Batched)
    A = inputs(t)
    batched_lq_compact!(A, (matrices(L, A), matrices(Q, A)); keywords(alg)...)
    return L, Q
end

# MatrixAlgebraKit applies any strategy to the result of `svd_compact!`. Those that our rule can
# express go to `batched_svd_trunc` instead, which need not compute the vectors that are dropped.

"The strategy as `(; maxrank, atol)`, or `nothing`."
limits(::MAK.TruncationStrategy, t) = nothing

limits(strategy::MAK.TruncationByOrder{typeof(abs)}, t) =
    strategy.rev ? (; maxrank=Float64(strategy.howmany), atol=0.0) : nothing

function limits(strategy::MAK.TruncationByValue{<:Real,<:Real,typeof(abs)}, t)
    (strategy.keep_below || (strategy.rtol != 0 && strategy.p != 2)) && return nothing
    relative = strategy.rtol == 0 ? 0.0 : strategy.rtol * norm(t)
    return isfinite(relative) ? (; maxrank=Inf, atol=Float64(max(strategy.atol, relative))) :
        nothing
end

function limits(strategy::MAK.TruncationIntersection, t)
    parts = map(part -> limits(part, t), strategy.components)
    any(isnothing, parts) && return nothing
    return (; maxrank=minimum(part -> part.maxrank, parts), atol=maximum(part -> part.atol, parts))
end

function MAK.svd_trunc!(t::TensorMap, out, alg::MAK.TruncatedAlgorithm{Batched})
    rule, A = limits(alg.trunc, t), inputs(t)
    (rule === nothing || isempty(A)) &&
        return invoke(MAK.svd_trunc!, Tuple{Any,Any,MAK.TruncatedAlgorithm}, t, out, alg)
    # MatrixAlgebraKit keeps a value that equals the tolerance; our rule would drop it.
    kept = batched_svd_trunc(A; rule.maxrank, atol=rule.atol > 0 ? prevfloat(rule.atol) : nothing,
        weights=[dim(c) for (c, _) in A], gauge_keywords(alg.alg)...)
    bond = spacetype(t)(c => length(values) for (c, values) in kept.S)
    U, Vᴴ = similar(t, codomain(t) ← bond), similar(t, bond ← domain(t))
    S = TensorKit.similar_diagonal(t, real(scalartype(t)), bond)
    for (c, values) in blocks(S)
        copyto!(block(U, c), kept.U[c])
        copyto!(MAK.diagview(values), kept.S[c])
        copyto!(block(Vᴴ, c), kept.Vh[c])
    end
    return U, S, Vᴴ, kept.error
end

MAK.svd_trunc_no_error!(t::TensorMap, out, alg::MAK.TruncatedAlgorithm{Batched}) =
    Base.front(MAK.svd_trunc!(t, out, alg))

end
