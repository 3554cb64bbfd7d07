# A truncation with its pullback. The discarded vectors enter the derivative, and must be orthogonal
# to the very ones that were kept, so both are cut from one whole factorization.

"A decided truncation, by block. Without groups, all `labels` are `nothing`."
struct Cut{S}
    spectra::Vector{S}
    ranks::Vector{Int}
    weights::Vector{Float64}
    labels::Vector
    error::Any
end

"Those of the `keywords` that `operation` takes."
taken_by((; description), keywords::Dict) = filter(pair -> takes(description, pair[1]), keywords)

function Cut((; container, count)::Primal, spectra::Vector, keywords::Dict)
    rule = delete!(taken_by(TRUNCATION_RANKS, keywords), :driver)
    (; ranks, error) = factorize(TRUNCATION_RANKS, wrap(container, spectra); rule...)
    listed(value, default, name) =
        value === nothing ? fill(default, count) : per_block(container, count, value, name)
    return Cut(spectra, ranks isa Int ? [ranks] : Vector{Int}(listed(ranks, 0, "ranks")),
        Vector{Float64}(listed(get(rule, :weights, nothing), 1, "weights")),
        listed(get(rule, :groups, nothing), nothing, "groups"), error)
end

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
function kept_norms(cut::Cut, kept::Vector)
    norms = truncation_ranks(kept; maxrank=0, weights=cut.weights, groups=cut.labels).error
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

"The axis of an output that has one entry per value."
value_axis(slot::Slot) = findfirst(==(DECIDED_SIDE), slot.sides)

"`X` with `width` entries along that axis: its first `rank`, and then zeros."
function resized(slot::Slot, X::Array, rank::Int, width::Int=rank)
    Y = zeros(eltype(X), Base.setindex(size(X), width, value_axis(slot)))
    selectdim(Y, value_axis(slot), 1:rank) .= selectdim(X, value_axis(slot), 1:rank)
    return Y
end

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

function differentiate(signature::Typed{<:Truncated}, blocks, keywords::NamedTuple)
    primal, plain = Primal(blocks), () -> factorize(signature, blocks, nothing, keywords)
    cut, pull = Base.inferencebarrier(cut_from_whole)(signature.operation, primal,
        Dict{Symbol,Any}(pairs(keywords)))
    # Without blocks, only the plain call knows the types of the containers.
    primal.count == 0 && return plain(), pull
    packed(list) = blocks isa Packed && list isa Vector ? pack(list; blocks.order) : list
    return map(packed, cut)::Base.promote_op(plain), pull
end

"The result of a truncation, and its pullback."
function cut_from_whole(operation::Truncated, primal::Primal, keywords::Dict)
    (; container, count, items), (; description, whole) = primal, operation
    slots = description.outputs
    is_on(name) = get(keywords, name, false) == true
    factors = host_factors(primal, whole.description,
        factorize(whole, primal.blocks; taken_by(whole, keywords)...))
    shapes = container isa Stacked ? size(primal.blocks) : wrap(container, map(size, items))
    bounds = plan_call(operation, shapes, Float64, HOST_DEVICE,
        (; delete!(copy(keywords), :driver)...)).shapes
    stacks = container isa Stacked && is_on(:padded)
    values = find_role(slots, VALUES)
    cut = Cut(primal, factors[values], keywords)
    widths = !is_on(:padded) ? cut.ranks : stacks ? fill(bounds[values][1], count) :
        map(first, per_block(container, count, bounds[values], "widths"))
    kept = Any[resized.((slot,), list, cut.ranks) for (slot, list) in zip(slots, factors)]
    norms = is_on(:normalize) ? kept_norms(cut, kept[values]) : fill(1, count)
    S = kept[values] = map(/, kept[values], norms)
    results = map(slots, kept) do slot, list
        power = absorbed_power(slot, keywords)
        resized.((slot,), absorbed.((slot,), list, S, power), cut.ranks, widths)
    end

    function pullback(given)
        named = named_cotangents(given, (output_names(description)..., :error))
        gkept = Any[resized.((slot,), dense_cotangents(primal, g, likes, slot), cut.ranks)
                    for (slot, g, likes) in zip(slots, named, results)]
        foreach((x, gx) -> through_absorption!(slots, x, gx, values, keywords), zip(kept...),
            zip(gkept...))
        is_on(:normalize) && (gkept[values] = through_normalization(cut, S, gkept[values], norms))
        gkept[values] = spectrum_cotangents(cut, gkept[values], named.error)
        return gradients_of(whole, primal, factors, gkept, keywords, cut.ranks)
    end

    outputs = map(slots, results, Tuple(bounds)) do slot, list, size
        stacks || return like_blocks(primal, list)
        T = working_type(eltype(primal.blocks))
        return like_blocks(primal, list, size, slot.element == REAL ? real(T) : T)
    end
    return (; zip(output_names(description), outputs)..., cut.error), pullback
end
