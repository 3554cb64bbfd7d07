# The public pullbacks of the truncations. The discarded vectors enter the derivative, and must be
# orthogonal to the very ones that were kept, so both are cut from one whole factorization.

"A decided truncation, with all vectors by block."
struct Cut{S,L,E}
    spectra::Vector{S}
    ranks::Vector{Int}
    weights::Vector{Float64}
    labels::Vector{L}   # of the groups; all `nothing` without groups
    error::E
end

function Cut(primal::Primal, values, on_error, rule)
    (; container, count) = primal
    container isa Stacked && length(container.axes) > 1 &&
        throw(ArgumentError("a truncation takes one batch axis at most; reshape the array"))
    (; ranks, error) = rank_spectra(values, on_error, rule)
    listed(name, default) = get(rule, name, nothing) === nothing ? fill(default, count) :
        per_block(container, count, rule[name], string(name))
    listed_ranks =
        ranks isa Int ? [ranks] : Vector{Int}(per_block(container, count, ranks, "ranks"))
    return Cut(entries(primal, values, 1, "values"), listed_ranks,
        Vector{Float64}(listed(:weights, 1)), listed(:groups, nothing), error)
end

kept_values(cut::Cut) = map((values, rank) -> values[1:rank], cut.spectra, cut.ranks)

"The cotangents of the whole spectra, from those of the kept values and of `error`."
function spectrum_cotangents(cut::Cut, gkept::Vector, gerror)
    of_group(x, label) = x isa AbstractDict ? get(x, label, nothing) : x
    gerror === nothing || gerror isa (cut.error isa AbstractDict ? AbstractDict : Number) ||
        refuse("the cotangent of error must be a number, or with groups a dictionary by label, " *
               "not $(summary(gerror))")
    return map(cut.spectra, gkept, cut.weights, cut.labels) do values, given, weight, label
        error, factor = of_group(cut.error, label), something(of_group(gerror, label), 0)
        gvalues = iszero(error) || iszero(factor) ? zero(values) :
            values ./ error .* eltype(values)(weight * real(factor))
        gvalues[eachindex(given)] = given
        return gvalues
    end
end

"For each block the norm of what its group keeps, or 1 if that is 0."
function kept_norms(cut::Cut)
    norms =
        truncation_ranks(kept_values(cut); maxrank=0, weights=cut.weights, groups=cut.labels).error
    return [iszero(norms[label]) ? one(norms[label]) : norms[label] for label in cut.labels]
end

"The pullback of `S = kept ./ norms`."
function through_normalization(cut::Cut, S::Vector, gS::Vector, norms::Vector)
    overlaps = Dict{Any,Float64}()
    for (s, gs, label) in zip(S, gS, cut.labels)
        overlaps[label] = get(overlaps, label, 0.0) + LinearAlgebra.dot(s, gs)
    end
    return map(S, gS, norms, cut.weights, cut.labels) do s, gs, norm, weight, label
        (gs .- s .* eltype(s)(weight * overlaps[label])) ./ norm
    end
end

"What `absorb` multiplies the columns of `U` and the rows of `Vh` by."
function shares(absorb, s::AbstractVector)
    absorb === :both && return sqrt.(s), sqrt.(s)
    return absorb === :left ? s : one.(s), absorb === :right ? s : one.(s)
end

"Turn the cotangents of a block's absorbed factors into those of the plain ones, in place."
function through_absorption!(absorb, (U, s, Vh), (gU, gs, gVh), broadening)
    left, right = shares(absorb, s)
    gleft, gright =
        vec(real.(sum(conj.(U) .* gU; dims=1))), vec(real.(sum(conj.(Vh) .* gVh; dims=2)))
    if absorb === :both
        guard, groots = Guard(s, max(size(U, 1), size(Vh, 2)), broadening), gleft .+ gright
        # A root's cotangent shrinks with the root, and so its square with the value.
        limits = gap_limits(guard, s, abs2.(groots ./ maximum(abs, groots; init=0)))
        gs .+= groots .* (left .* guard.unit) .* reciprocal.(guard, s, limits) ./ 2
    else
        gs .+= absorb === :left ? gleft : gright
    end
    gU .*= transpose(left)
    gVh .*= right
    return nothing
end

"""
    batched_svd_trunc_pullback(blocks; broadening=nothing, keywords...) -> result, pullback

[`batched_svd_trunc`](@ref) with its pullback, as in [`batched_svd_compact_pullback`](@ref).

The derivative is exact at fixed ranks: it covers the discarded vectors, `normalize`, `absorb` and
`error`, whose cotangent is a number, or with `groups` a dictionary. For that it computes the whole
compact SVD, and the pullback holds it.
"""
function batched_svd_trunc_pullback(blocks; driver=:auto, fix_gauge=true, threads=nothing,
    broadening=nothing, on_error=:raise, absorb=nothing, normalize=false, rule...)
    primal, b = Primal(blocks), checked_broadening(broadening)
    sides = (nothing, :left, :right, :both)
    side, normalizes =
        sides[choice(:absorb, absorb, sides)], choice(:normalize, normalize, (false, true)) == 2
    whole = batched_svd_compact(primal.blocks; driver, fix_gauge, threads, on_error)
    cut = Cut(primal, whole.S, on_error, rule)
    Us, Vhs = factor_entries(primal, whole, :U), factor_entries(primal, whole, :Vh)
    norms = normalizes ? kept_norms(cut) : fill(1, primal.count)
    U, Vh = map((X, r) -> X[:, 1:r], Us, cut.ranks), map((X, r) -> X[1:r, :], Vhs, cut.ranks)
    S = map(/, kept_values(cut), norms)
    function pullback(given)
        cotangents = named_cotangents(given, (:U, :S, :Vh, :error))
        gU, gS, gVh = map((likes, name) -> dense_cotangents(primal, cotangents[name], likes, name),
            (U, S, Vh), (:U, :S, :Vh))
        side === nothing ||
            foreach((x, gx) -> through_absorption!(side, x, gx, b), zip(U, S, Vh), zip(gU, gS, gVh))
        gkept = normalizes ? through_normalization(cut, S, gS, norms) : gS
        gvalues = spectrum_cotangents(cut, gkept, cotangents.error)
        return wrap_gradients(primal, map((x, gx) -> svd_gradient(x, gx, Bool(fix_gauge), b),
            zip(Us, cut.spectra, Vhs), zip(gU, gvalues, gVh)))
    end
    left = map((X, s) -> X .* transpose(shares(side, s)[1]), U, S)
    right = map((X, s) -> X .* shares(side, s)[2], Vh, S)
    wrapped(factor) = wrap(primal.container, factor)
    return (U=wrapped(left), S=wrapped(S), Vh=wrapped(right), error=cut.error), pullback
end

"A factor of a truncation without limits, which lacks its whole size only if its block has failed."
nan_if_failed(X::AbstractArray, dims::Int...) = size(X) == dims ? X : fill!(similar(X, dims), NaN)

"""
    batched_eigh_trunc_pullback(blocks; broadening=nothing, keywords...) -> result, pullback

[`batched_eigh_trunc`](@ref) with its pullback, as in [`batched_svd_trunc_pullback`](@ref). The
gradients are Hermitian.
"""
function batched_eigh_trunc_pullback(blocks; driver=:auto, fix_gauge=true, threads=nothing,
    broadening=nothing, uplo=nothing, on_error=:raise, rule...)
    primal, b = Primal(blocks), checked_broadening(broadening)
    # Without limits, it only sorts.
    whole = batched_eigh_trunc(primal.blocks; driver, fix_gauge, threads, uplo, on_error,
        groups=get(rule, :groups, nothing))
    Ds, Vs = factor_entries(primal, whole, :D), factor_entries(primal, whole, :V)
    Ds, Vs = map((D, V) -> nan_if_failed(D, size(V, 1)), Ds, Vs),
        map(V -> nan_if_failed(V, size(V, 1), size(V, 1)), Vs)
    cut = Cut(primal, wrap(primal.container, Ds), on_error, rule)
    D, V = kept_values(cut), map((X, r) -> X[:, 1:r], Vs, cut.ranks)
    function pullback(given)
        cotangents = named_cotangents(given, (:D, :V, :error))
        gD, gV = dense_cotangents(primal, cotangents.D, D, :D),
            dense_cotangents(primal, cotangents.V, V, :V)
        gvalues = spectrum_cotangents(cut, gD, cotangents.error)
        return wrap_gradients(primal, map((x, gx) -> eigh_gradient(x, gx, Bool(fix_gauge), b),
            zip(cut.spectra, Vs), zip(gvalues, gV)))
    end
    return (D=wrap(primal.container, D), V=wrap(primal.container, V), error=cut.error), pullback
end
