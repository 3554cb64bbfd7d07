# The keywords of the truncation rule, checked and turned into a `Rule`.

function limit(name::Symbol, value; unset=UNSET, positive=false)
    value === nothing && !positive && return unset
    value isa Real && (positive ? 0 < value < Inf : value >= 0) && return Float64(value)
    kind = positive ? "positive, finite" : "nonnegative"
    refuse("$name must be a $kind number, not $(repr(value))")
end

"The position of `value` among the `choices`."
function choice(name::Symbol, value, choices::Tuple)
    position = findfirst(isequal(value isa AbstractString ? Symbol(value) : value), choices)
    position === nothing &&
        refuse("$name must be one of $(join(repr.(choices), ", ")), not $(repr(value))")
    return position
end

switch(name::Symbol, value) = choice(name, value, (false, true)) == 2

"A `Rule`, the vectors that it points into, and the labels of its groups or `nothing`."
struct OwnedRule
    rule::Rule
    vectors::Tuple
    labels::Union{Vector,Nothing}
end

const NO_OWNED_RULE = OwnedRule(NO_RULE, (), nothing)

function OwnedRule(container, count::Int; maxrank=nothing, atol=nothing, rtol=nothing,
    maxerror=nothing, maxrelerror=nothing, minrank=nothing, block_maxrank=nothing, weights=nothing,
    multiplet_tol=nothing, multiplet=:shrink, groups=nothing, normalize=false, absorb=nothing,
    unknown...)
    isempty(unknown) || refuse("$(first(keys(unknown))) is not a keyword of a truncation; ",
        "see `truncation_ranks` for those that are")
    each(argument, name) = argument === nothing ? [] : per_block(container, count, argument, name)
    block_labels = each(groups, "groups")
    labels = groups === nothing ? nothing : unique(block_labels)
    numbers = Dict(label => number for (number, label) in enumerate(something(labels, [])))
    caps = block_maxrank isa Number ? fill(limit(:block_maxrank, block_maxrank), count) :
        each(block_maxrank, "block_maxrank")
    vectors = (
        Float64[limit(:maxrank, x; unset=Inf) for x in maxrank_per_group(maxrank, labels)],
        Float64[limit(:block_maxrank, x; unset=Inf) for x in caps],
        Float64[limit(:weights, x; positive=true) for x in each(weights, "weights")],
        Int[numbers[label] for label in block_labels])
    rule = Rule(
        limit(:atol, atol),
        limit(:rtol, rtol),
        limit(:maxerror, maxerror),
        limit(:maxrelerror, maxrelerror),
        limit(:minrank, minrank),
        limit(:multiplet_tol, multiplet_tol),
        choice(:multiplet, multiplet, (:shrink, :grow)) == 2,
        switch(:normalize, normalize),
        Absorb(choice(:absorb, absorb, (nothing, :left, :right, :both)) - 1),
        map(Span, vectors)...)
    return OwnedRule(rule, vectors, labels)
end

maxrank_per_group(maxrank, labels) = fill(maxrank, labels === nothing ? 1 : length(labels))

function maxrank_per_group(maxrank::AbstractDict, labels)
    labels === nothing && refuse("maxrank can be a dictionary only with groups")
    absent(label) = refuse("maxrank has no entry for group $(repr(label))")
    return [get(() -> absent(label), maxrank, label) for label in labels]
end

function public_errors(::Type{R}, owned::OwnedRule, errors::Span{Float64}) where {R}
    return owned.labels === nothing ? R(errors[1]) : Dict(zip(owned.labels, R.(errors)))
end

"Refuse the keywords that only the truncated SVD has."
function only_rule(keywords)
    for name in (:absorb, :normalize)
        haskey(keywords, name) && refuse("$name is a keyword of batched_svd_trunc only")
    end
    return keywords
end
