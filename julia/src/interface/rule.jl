# The keywords of the truncation rule, checked and turned into a `Rule`.

function limit(name::Symbol, value; unset=UNSET, positive=false)
    value === nothing && return unset
    value isa Real && (positive ? 0 < value < Inf : value >= 0) && return Float64(value)
    throw(ArgumentError("$name must be a $(positive ? "positive, finite" : "nonnegative") number, not $(repr(value))"))
end

function choice(name::Symbol, value, choices::Tuple)
    position = findfirst(==(value isa AbstractString ? Symbol(value) : value), choices)
    position === nothing &&
        throw(ArgumentError("$name must be one of $(join(repr.(choices), ", ")), not $(repr(value))"))
    return position
end

"A `Rule`, the vectors that it points into, and the labels of its groups or `nothing`."
struct OwnedRule
    rule::Rule
    vectors::Tuple
    labels::Union{Vector,Nothing}
end

function OwnedRule(container, count::Int; maxrank=nothing, atol=nothing, rtol=nothing,
    maxerror=nothing, maxrelerror=nothing, minrank=nothing, block_maxrank=nothing, weights=nothing,
    multiplet_tol=nothing, multiplet=:shrink, groups=nothing, normalize=false, absorb=nothing)
    each(argument, name) = argument === nothing ? [] : per_block(container, count, argument, name)
    block_labels = each(groups, "groups")
    labels = groups === nothing ? nothing : unique(block_labels)
    numbers = Dict(label => number for (number, label) in enumerate(something(labels, [])))
    caps = block_maxrank isa Number ? fill(block_maxrank, count) : each(block_maxrank, "block_maxrank")
    vectors = (
        Float64[limit(:maxrank, x; unset=Inf) for x in maxrank_per_group(maxrank, labels)],
        Float64[limit(:block_maxrank, x; unset=Inf) for x in caps],
        Float64[limit(:weights, something(x, NaN); positive=true) for x in each(weights, "weights")],
        Int[numbers[label] for label in block_labels])
    rule = Rule(limit(:atol, atol), limit(:rtol, rtol), limit(:maxerror, maxerror),
        limit(:maxrelerror, maxrelerror), limit(:minrank, minrank), limit(:multiplet_tol, multiplet_tol),
        choice(:multiplet, multiplet, (:shrink, :grow)) == 2, choice(:normalize, normalize, (false, true)) == 2,
        Absorb(choice(:absorb, absorb, (nothing, :left, :right, :both)) - 1), map(Span, vectors)...)
    return OwnedRule(rule, vectors, labels)
end

maxrank_per_group(maxrank, labels) = fill(maxrank, labels === nothing ? 1 : length(labels))

function maxrank_per_group(maxrank::AbstractDict, labels)
    labels === nothing && throw(ArgumentError("maxrank can be a dictionary only with groups"))
    return [get(() -> throw(ArgumentError("maxrank has no entry for group $(repr(label))")), maxrank, label)
            for label in labels]
end

function public_errors(::Type{R}, owned::OwnedRule, errors::Span{Float64}) where {R}
    return owned.labels === nothing ? R(errors[1]) : Dict(zip(owned.labels, R.(errors)))
end

"Refuse the keywords that only the truncated SVD has."
function only_rule(keywords)
    for name in (:absorb, :normalize)
        haskey(keywords, name) && throw(ArgumentError("$name is a keyword of batched_svd_trunc only"))
    end
    return keywords
end
