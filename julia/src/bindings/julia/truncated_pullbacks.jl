# A truncation with its pullback. The discarded vectors enter the derivative, and must be orthogonal
# to the very ones that were kept, so both are cut from one whole factorization.

"A decided truncation, by block. Without groups, all `labels` are `nothing`."
struct Decision{S}
    spectra::Vector{S}
    ranks::Vector{Int}
    weights::Vector{Float64}
    labels::Vector
    error::Any
end

function Decision((; container, count)::Primal, spectra::Vector, ranks, error, keywords::Dict)
    function listed(name::Symbol, default)
        given = get(keywords, name, nothing)
        return given === nothing ? fill(default, count) : per_block(container, count, given, name)
    end
    weights = Vector{Float64}(listed(:weights, 1))
    return Decision(spectra, ranks, weights, listed(:groups, nothing), error)
end

"The cotangents of the whole spectra, from those of the kept values and of `error`."
function spectrum_cotangents(decision::Decision, gkept::Vector, gerror)
    for_group(x, label) = x isa AbstractDict ? get(x, label, nothing) : x
    (; spectra, weights, labels) = decision
    gerror === nothing || gerror isa (decision.error isa AbstractDict ? AbstractDict : Number) ||
        refuse("the cotangent of error must be a number, or with groups a dictionary by label, " *
               "not $(summary(gerror))")
    return map(spectra, gkept, weights, labels) do values, given, weight, label
        error, factor = for_group(decision.error, label), something(for_group(gerror, label), 0)
        gvalues = iszero(error) || iszero(factor) ? zero(values) :
            values ./ error .* eltype(values)(weight * real(factor))
        gvalues[eachindex(given)] = given
        return gvalues
    end
end

"For each block the norm of what its group keeps, or 1 if that is 0."
function kept_norms(decision::Decision, kept::Vector)
    norms = truncation_ranks(kept; maxrank=0, decision.weights, groups=decision.labels).error
    return [iszero(norms[label]) ? one(norms[label]) : norms[label] for label in decision.labels]
end

"The pullback of `S = kept ./ norms`."
function through_normalization(decision::Decision, S::Vector, gS::Vector, norms::Vector)
    overlaps = Dict{Any,Float64}()
    for (s, gs, label) in zip(S, gS, decision.labels)
        overlaps[label] = get(overlaps, label, 0.0) + LinearAlgebra.dot(s, gs)
    end
    return map(S, gS, norms, decision.weights, decision.labels) do s, gs, norm, weight, label
        (gs .- s .* eltype(s)(weight * overlaps[label])) ./ norm
    end
end

"""
The pullback of `share.(s, power)`, for a block with the longer `side` whose absorbed vectors have
cotangents of these `sizes`.
"""
function through_share(s::Vector, gshare::Vector, sizes::Vector, power::Float64, side::Int,
    broadening::Float64)
    guard, roots = Guard(first(s), side, broadening), share.(s, power)
    power == 0.5 || return power == 1 ? gshare : gshare .* roots .* roots .* roots ./ -2
    # Such a cotangent shrinks with the root, and so its square with the value.
    weights = abs2.(sizes .* unit_for(maximum(sizes)))
    return gshare .* (roots .* guard.unit) .* over_value.(guard, s .* guard.unit, weights) ./ 2
end

"The axis of a factor that has one entry per value."
value_axis(slot::Slot) = slot.role == LEFT_VECTORS ? 2 : 1

"A copy of the part of `X` that belongs to the first `rank` values."
leading_part(slot::Slot, X::Array, rank::Int) = copy(selectdim(X, value_axis(slot), 1:rank))

"The power of the values that an output takes up."
function absorbed_power(slot::Slot, keywords::Dict)
    left, right = powers_in(keywords)
    return slot.role == VALUES ? 0.0 : slot.role == LEFT_VECTORS ? left : right
end

absorbed(slot::Slot, X::Array, s::Vector, power::Float64) = power == 0 ? X :
    X .* (value_axis(slot) == 1 ? share.(s, power) : transpose(share.(s, power)))

"Turn one block's cotangents of the absorbed factors into those of the plain ones, in place."
function through_absorption!(slots::Vector{Slot}, kept, gkept, values::Int, keywords::Dict)
    s, powers = kept[values], [absorbed_power(slot, keywords) for slot in slots]
    (all(iszero, powers) || isempty(s)) && return
    gshare, sizes = zero(s), zero(s)
    for (slot, X, gX, power) in zip(slots, kept, gkept, powers)
        power == 0 && continue
        dims = 3 - value_axis(slot)
        gshare .+= vec(real(sum(conj(X) .* gX; dims)))
        sizes .+= vec(maximum(largest_part, gX; dims))
        gX .= absorbed(slot, gX, s, power)
    end
    gkept[values] .+= through_share(s, gshare, sizes, argmax(abs, powers),
        maximum(maximum ∘ size, kept), broadening_in(keywords))
end

function differentiate(signature::Typed{<:Truncated}, containers::Tuple, keywords::NamedTuple)
    check_names(signature.operation.description, keywords)
    plain() = named_result(signature, containers, nothing, keywords)
    result, pull = Base.inferencebarrier(cut_from_whole)(signature.operation, only(containers),
        Dict{Symbol,Any}(pairs(keywords)))
    return result::Base.promote_op(plain), pull
end

"The result of `cut` on the `factors` of the blocks of `primal`, and each block's rank."
function apply_cut(cut::Cut, (; container, count)::Primal, factors::NamedTuple, keywords::Dict)
    @nospecialize
    signature = typed(cut)
    # A dictionary of factors may iterate in another order than that of the blocks, which counts.
    unwrapped = map(Tuple(signature.inputs), keys(factors), Tuple(factors)) do slot, name, given
        matched(container, count, unwrap(given, block_ndims(slot))..., given, (name, name))
    end
    rule = (; delete!(copy(keywords), :driver)...)
    return run_operation(signature, Inputs(signature, unwrapped), nothing, rule)
end

"The result of a truncation, and its pullback."
function cut_from_whole(operation::Truncated, blocks, keywords::Dict)
    @nospecialize
    primal, (; whole) = Primal(blocks), operation
    for_whole = filter(pair -> takes(whole.description, pair.first), keywords)
    factors = factorize(whole, blocks; for_whole...)
    result, ranks = apply_cut(operation.cut, primal, factors, keywords)
    return result,
        given -> pull_back_cut(operation, primal, factors, result, ranks, given, keywords)
end

function pull_back_cut(operation::Truncated, primal::Primal, whole_factors::NamedTuple,
    result::NamedTuple, ranks::Vector{Int}, given::NamedTuple, keywords::Dict)
    @nospecialize
    slots = operation.description.outputs
    values = find_role(slots, VALUES)
    factors = host_factors(primal, slots, whole_factors)
    results = host_factors(primal, slots, result)
    decision = Decision(primal, factors[values], ranks, result.error, keywords)
    kept = Any[leading_part.((slot,), list, ranks) for (slot, list) in zip(slots, factors)]
    gkept = Any[leading_part.((slot,), dense_cotangents(primal, g, likes, slot), ranks)
                for (slot, g, likes) in zip(slots, given, results)]
    # The vectors absorb the values as they were returned, which is after any normalization.
    unscaled, S = kept[values], leading_part.((slots[values],), results[values], ranks)
    kept[values] = S
    foreach((x, gx) -> through_absorption!(slots, x, gx, values, keywords), zip(kept...),
        zip(gkept...))
    if get(keywords, :normalize, false) == true
        norms = kept_norms(decision, unscaled)
        gkept[values] = through_normalization(decision, S, gkept[values], norms)
    end
    gkept[values] = spectrum_cotangents(decision, gkept[values], given.error)
    return gradients_of(operation.whole, Primal[primal], factors, gkept, keywords, ranks)
end
