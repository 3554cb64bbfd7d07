using .Operations.Matmul: FORMS, MATMUL

export batched_matmul, batched_matmul!, batched_matmul_pullback

"""
    batched_matmul(A, B; pairs=nothing, transa=:N, transb=:N, scale=nothing, out=nothing,
                   accumulate=false, threads=nothing)

`C[i] = A[i] * B[i]`, for two vectors, `Packed` or stacks, or for two dictionaries' common keys.

`pairs` is a matrix with a row `(i, j, k)` per product, and then `C[k]` is the sum of its
`A[i] * B[j]`. `transa` and `transb` are `:N`, `:T` or `:C`, as in BLAS. `scale` is one number, or
one per product. A block of `out` that gets no product becomes zero, unless `accumulate` adds to it.
"""
batched_matmul(A, B; transa=:N, transb=:N, keywords...) =
    multiplied(A, B, public_form(:transa, transa), public_form(:transb, transb); keywords...)

public_form(name::Symbol, form) = (:N, :T, :C)[choice(name, form, (:N, :T, :C))+1]

"`batched_matmul!(A, B, out; keywords...)` is [`batched_matmul`](@ref) into `out`."
batched_matmul!(A, B, out; keywords...) = batched_matmul(A, B; out, keywords...)

"The container of the result, and for each factor its container and its items."
function factor_items(A, B, has_pairs::Bool)
    (container, a), (other, b) = unwrap(A, 2), unwrap(B, 2)
    are_alike(container, other) || refuse("A and B must be containers of one kind")
    has_pairs && container isa Union{Keyed,Stacked} && refuse("pairs needs vectors or Packed")
    container isa Keyed && other isa Keyed &&
        return common_items(container, by_key(A, container, a), by_key(B, other, b))
    counts = (item_blocks(container, a), item_blocks(other, b))
    has_pairs || (container isa Stacked ? container.axes == other.axes : ==(counts...)) ||
        refuse("A has $(counts[1]) blocks and B $(counts[2]); pass as many, in the same axes")
    return joint_kind(container, other), (container, a), (other, b)
end

"Those of the `listed` keys of `A` that `B` has too. They take no room on the heap."
struct CommonKeys{L,A,B}
    listed::L
    A::A
    B::B
    count::Int
end

Base.eltype(::Type{<:CommonKeys{L}}) where {L} = eltype(L)
Base.length(keys::CommonKeys) = keys.count
Base.in(key, (; A, B)::CommonKeys) = haskey(A, key) && haskey(B, key)

@inline Base.iterate((; listed, B)::CommonKeys, state...) =
    iterate(Filtered(key -> haskey(B, key), listed), state...)

"`factor_items` for two dictionaries, over the keys that both have."
function common_items(container::Keyed, A::AbstractDict, B::AbstractDict)
    keys = CommonKeys(container.keys, A, B, count(key -> haskey(B, key), container.keys))
    common = with_keys(container, keys)
    items(X) = narrowed(Mapped{valtype(X)}(key -> X[key], keys))
    return common, (common, items(A)), (common, items(B))
end

"The options that `pairs` and `scale` stand for, where the first factor has `count` blocks."
function product_options(pairs, scale, count::Int)
    pairs === nothing && return (; scale=checked_scales(scale, count))
    pairs isa AbstractMatrix{<:Integer} && size(pairs, 2) == 3 ||
        refuse("pairs must be a matrix of integers, with a row (i, j, k) per product")
    return (; scale=checked_scales(scale, size(pairs, 1)), has_pairs=true,
        pairs=Mapped{Int}(i -> i - 1, transpose(pairs)))
end

result_sizes(widths) = Dims{2}[(widths[2k-1], widths[2k]) for k in 1:length(widths)÷2]

function plan(::typeof(batched_matmul), shapes, T::Type; device=:cpu, pairs=nothing, scale=nothing,
    transa=:N, transb=:N, accumulate=false, threads=nothing)
    sizes = [unwrap_shapes(given isa Packed ? given.shapes : given)[2] for given in shapes]
    length(sizes) == 2 && (pairs !== nothing || allequal(length.(sizes))) ||
        refuse("shapes must have the sizes of A's blocks, and as many of B's unless pairs is given")
    options = product_options(pairs, scale, length(sizes[1]))
    forms = (transa=public_form(:transa, transa), transb=public_form(:transb, transb))
    return plan_tabled(result_sizes, MATMUL, "product", sizes, scaled_type(T, options.scale),
        device, (; options..., forms..., accumulate, threads))
end

function multiplied(A, B, transa::Symbol, transb::Symbol; pairs=nothing, scale=nothing, out=nothing,
    accumulate=false, threads=nothing)
    container, left, right = factor_items(A, B, pairs !== nothing)
    options = product_options(pairs, scale, item_blocks(left...))
    T = scaled_type(promote_type(common_type(left..., 2), common_type(right..., 2)), options.scale)
    return run_products(T, container, (left, right), out,
        (; options..., transa, transb, accumulate, threads))
end

function run_products(::Type{T}, container, factors::NTuple{2,Tuple}, out, options) where {T}
    devices = map(splat(common_device), factors)
    any(isempty ∘ last, factors) || ==(devices...) || refuse("A and B are on different devices")
    inputs = map(factors, devices) do (kind, items), device
        item_blocks(kind, items), all_readable(T, items, device)
    end
    (count, a), (_, b) = inputs
    accumulates = choice(:accumulate, options.accumulate, (false, true)) == 1
    given = product_targets(container, out, haskey(options, :pairs) ? nothing : count, accumulates)
    if given !== nothing && isempty(a) && isempty(get(options, :pairs, ()))
        # No factor tells the type or the device, so `out` may have any.
        accumulates || foreach(X -> fill!(X, 0), out isa Packed ? out : given[2])
        return out
    end
    check_out(given === nothing ? nothing : given[2], options.accumulate, T, devices[1])
    keywords = (; options..., outputs=given === nothing ? nothing : given[1])
    _, items = run_tabled(MATMUL, "product", inputs, given, T, devices[1], keywords) do widths
        if container isa Stacked
            m = size(only(a), options.transa === :N ? 1 : 2)
            n = size(only(b), options.transb === :N ? 2 : 1)
            return count, [new_array(only(a), T, (m, n, container.axes...))]
        end
        return length(widths) ÷ 2, new_items(container, first_array(a), T, result_sizes(widths))
    end
    return out === nothing ? from_items(container, items) : out
end

"""
The number of blocks in `out`, and its items. Without pairs there are `count` products, and only a
dictionary may have more blocks, which then follow theirs.
"""
function product_targets(container, out, count::Union{Int,Nothing}, accumulates::Bool)
    out === nothing && return nothing
    container isa Keyed && is_keyed(out) && return keyed_targets(container, out, accumulates)
    items = out isa Packed || container isa Stacked ? (out,) :
        each_block(container, @something(count, length(out)), out, "out")
    blocks = container isa Union{Stacked,Keyed} ? count : length(out)
    axes = container isa Stacked ? container.axes : ()
    fits(X) = X isa Packed ? X isa Packed{<:Any,2} : X isa AbstractArray &&
        ndims(X) == 2 + length(axes) && ntuple(i -> size(X, 2 + i), length(axes)) == axes
    all(fits, items) && blocks == something(count, blocks) ||
        refuse("out must have a matrix for each result")
    return blocks, items
end

function keyed_targets(container::Keyed, out, accumulates::Bool)
    entries = as_dictionary(out)
    results = each_block(container, length(container.keys), entries, "out")
    others = Filtered(entry -> !accumulates && !(first(entry) in container.keys), entries)
    count = accumulates ? 0 : length(entries) - length(results)
    items = Chained(results, Mapped{valtype(entries)}(last, others, count))
    all(X -> X isa AbstractMatrix, items) || refuse("out must have a matrix for each result")
    return length(items), items
end

"""
[`batched_matmul`](@ref), and the function from the cotangent of its result to those of `A` and `B`.
The gradient by a `Packed` is one with the same layout, whose `data` is the gradient by that.
"""
function batched_matmul_pullback(A, B; pairs=nothing, transa=:N, transb=:N, scale=nothing,
    threads=nothing)
    C = batched_matmul(A, B; pairs, transa, transb, scale, threads)
    # A form's position has bit 0 for transposing and bit 1 for conjugating.
    forms = [findfirst(==(Symbol(form)), FORMS) - 1 for form in (transa, transb)]
    has_keyed_scales = C isa AbstractDict && !(scale isa Union{Nothing,Number})
    product_keys(X, Y) = factor_items(X, Y, false)[1].keys
    scale_by_key = has_keyed_scales ? Dict(zip(product_keys(A, B), scale)) : nothing
    function gradient(position::Int, gC)
        X, Y, form = (A, B)[position], (A, B)[3-position], forms[position]
        # The gradient by op(A) is conj(scale) gC op(B)', and op of that is the one by A.
        terms = [(gC, 0, 3), (Y, forms[3-position] ⊻ 3, 3 - position)]
        (position == 2) == isodd(form) || reverse!(terms)
        (left, first_form, i), (right, second_form, j) = terms
        T = promote_type(entry_type(gC), entry_type(Y))
        scale === nothing || eltype(scale) <: Real || (T = complex(T))
        # These products come in the order of `left`, which need not be that of `A`.
        scales = has_keyed_scales ?
            [scale_by_key[key] for key in product_keys(left, right)] : scale
        G = multiplied(left, right, FORMS[(first_form⊻form)+1], FORMS[(second_form⊻form)+1];
            threads, pairs=pairs === nothing ? nothing : pairs[:, [i, j, position]],
            out=zeros_like(X, T), scale=scale === nothing || form >= 2 ? scales : conj(scales))
        return as_gradient(X, G)
    end
    return C, gC -> (gradient(1, filled(gC, C)), gradient(2, filled(gC, C)))
end
