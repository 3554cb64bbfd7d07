# MatrixAlgebraKit applies any strategy to a whole factorization. Those that our rule can express go
# to our truncations instead, which need not compute the vectors that are dropped.

limits_of(::MAK.TruncationStrategy, A) = nothing

limits_of(strategy::MAK.TruncationByOrder{typeof(abs)}, A) =
    strategy.rev ? Limits(maxrank=strategy.howmany) : nothing

function limits_of(strategy::MAK.TruncationByValue{<:Real,<:Real,typeof(abs)}, A)
    (strategy.keep_below || (strategy.rtol != 0 && strategy.p != 2)) && return nothing
    least = Float64(max(strategy.atol, strategy.rtol == 0 ? 0 : strategy.rtol * norm(A)))
    isnan(least) && return nothing
    # MatrixAlgebraKit keeps a value that equals the tolerance; our rule would drop it.
    return Limits(atol=least > 0 ? prevfloat(least) : nothing)
end

limits_of(strategy::MAK.TruncationIntersection, A) =
    mapreduce(part -> limits_of(part, A), both, strategy.components; init=Limits())

function both(a::Union{Limits,Nothing}, b::Union{Limits,Nothing})
    (a === nothing || b === nothing) && return nothing
    tighter(pick, x, y) = x === nothing ? y : y === nothing ? x : pick.(x, y)
    maxrank = tighter(min, a.maxrank, b.maxrank)
    block_maxrank = tighter(min, a.block_maxrank, b.block_maxrank)
    # Our rule gives the room that a block's limit frees to other blocks. An intersection does not.
    maxrank === nothing || block_maxrank === nothing || return nothing
    return Limits(maxrank, tighter(max, a.atol, b.atol), block_maxrank)
end

"The result of `batched` with MatrixAlgebraKit's types."
function cut_matrix(batched::F, A, (; maxrank, atol)::Limits, alg::Batched) where {F}
    result = batched(A; maxrank=something(maxrank, length(A)), gauged(alg)...,
        (atol === nothing ? (;) : (; atol))...)
    return map(X -> X isa AbstractVector ? Diagonal(X) : X, Tuple(result))
end

function MAK.svd_trunc!(A::StridedMatrix{<:BlasFloat}, out, alg::Truncating)
    limits = limits_of(alg.trunc, A)
    limits === nothing || return cut_matrix(batched_svd_trunc, A, limits, alg.alg)
    return invoke(MAK.svd_trunc!, Tuple{Any,Any,MAK.TruncatedAlgorithm}, A, out, alg)
end

# Only `truncrank` orders the eigenvalues as we do, by magnitude.
function MAK.eigh_trunc!(A::StridedMatrix{<:BlasFloat}, out, alg::Truncating)
    limits = alg.trunc isa MAK.TruncationByOrder ? limits_of(alg.trunc, A) : nothing
    limits === nothing || return cut_matrix(batched_eigh_trunc, A, limits, alg.alg)
    return invoke(MAK.eigh_trunc!, Tuple{Any,Any,MAK.TruncatedAlgorithm}, A, out, alg)
end

MAK.svd_trunc_no_error!(A::StridedMatrix{<:BlasFloat}, out, alg::Truncating) =
    Base.front(MAK.svd_trunc!(A, out, alg))
MAK.eigh_trunc_no_error!(A::StridedMatrix{<:BlasFloat}, out, alg::Truncating) =
    Base.front(MAK.eigh_trunc!(A, out, alg))
