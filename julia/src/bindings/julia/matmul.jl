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
function batched_matmul(A, B; transa=:N, transb=:N, keywords...)
    public(name, form) = (:N, :T, :C)[choice(name, form, (:N, :T, :C))+1]
    return multiplied(A, B, public(:transa, transa), public(:transb, transb); keywords...)
end

"`batched_matmul!(A, B, out; keywords...)` is [`batched_matmul`](@ref) into `out`."
batched_matmul!(A, B, out; keywords...) = batched_matmul(A, B; out, keywords...)

"The container of the result, and for each factor its number of blocks and its items."
function factor_items(A, B, has_pairs::Bool)
    (A isa Packed) == (B isa Packed) || return factor_items(collect(A), collect(B), has_pairs)
    (container, a), (other, b) = unwrap(A, 2), unwrap(B, 2)
    nameof(typeof(container)) == nameof(typeof(other)) ||
        refuse("A and B must be containers of one kind")
    has_pairs && container isa Union{Keyed,Stacked} && refuse("pairs needs vectors or Packed")
    if container isa Keyed
        partners = Dict(zip(other.keys, b))
        common = findall(key -> haskey(partners, key), container.keys)
        container = Keyed(container.keys[common], container.hashed)
        a, b, other = a[common], [partners[key] for key in container.keys], container
    end
    counts = (item_blocks(container, a), item_blocks(other, b))
    has_pairs || (container isa Stacked ? container.axes == other.axes : ==(counts...)) ||
        refuse("A has $(counts[1]) blocks and B $(counts[2]); pass as many, in the same axes")
    return container, (counts[1], a), (counts[2], b)
end

function product_options(pairs; keywords...)
    pairs === nothing || pairs isa AbstractMatrix{<:Integer} && size(pairs, 2) == 3 ||
        refuse("pairs must be a matrix of integers, with a row (i, j, k) per product")
    return Dict{Symbol,Any}(:has_pairs => pairs !== nothing,
        :pairs => pairs === nothing ? nothing : pairs' .- 1, keywords...)
end

result_sizes(widths) = Dims{2}[(widths[2k-1], widths[2k]) for k in 1:length(widths)÷2]

function plan(::typeof(batched_matmul), shapes, T::Type; device=:cpu, pairs=nothing, keywords...)
    sizes = [unwrap_shapes(own isa Packed ? own.shapes : own)[2] for own in shapes]
    length(sizes) == 2 && (pairs !== nothing || allequal(length.(sizes))) ||
        refuse("shapes must have the sizes of A's blocks, and as many of B's unless pairs is given")
    given = product_options(pairs; keywords...)
    given[:scale], T = scale_words(pop!(given, :scale, nothing),
        pairs === nothing ? length(sizes[1]) : size(pairs, 1), T)
    return plan_tabled(result_sizes, MATMUL, "product", sizes, T, device, given)
end

function multiplied(A, B, transa::Symbol, transb::Symbol; pairs=nothing, scale=nothing, out=nothing,
    accumulate=false, threads=nothing)
    container, (count, a), (others, b) = factor_items(A, B, pairs !== nothing)
    (S, device, _), (R, other, _) = prepare(container, a, 2), prepare(container, b, 2)
    isempty(a) || isempty(b) || device == other || refuse("A and B are on different devices")
    scale, T = scale_words(scale, pairs === nothing ? count : size(pairs, 1), promote_type(S, R))
    given = product_options(pairs; transa, transb, scale, accumulate, threads)
    targets = out === nothing ? nothing : out isa Packed || container isa Stacked ? [out] :
        per_block(container, pairs === nothing ? count : length(out), out, "out")
    check_out(targets, accumulate, T, device)
    if out !== nothing
        given[:outputs] = container isa Union{Stacked,Keyed} ? count : length(out)
        fits(X) = X isa Packed ? X isa Packed{T,2} :
            ndims(X) >= 2 && size(X)[3:end] == (container isa Stacked ? container.axes : ())
        all(fits, targets) && (pairs !== nothing || given[:outputs] == count) ||
            refuse("out must have a matrix for each result")
    end
    inputs = using_device(() -> collect(zip((count, others), all_readable.(T, (a, b)))), device, a)
    _, items = run_tabled(MATMUL, "product", inputs, out === nothing ? nothing :
        (given[:outputs], targets), T, device, given) do widths
        sizes, like = result_sizes(widths), isempty(a) ? T[] : a[1]
        container isa Flat && return length(sizes), [new_packed(like, T, sizes, container.order)]
        container isa Stacked || return length(sizes), new_arrays(like, T, Val(2), sizes)
        m, n = size(A, transa === :N ? 1 : 2), size(B, transb === :N ? 2 : 1)
        return count, [new_array(like, T, (m, n, container.axes...))]
    end
    return @something out container isa Union{Flat,Stacked} ? items[1] : wrap(container, items)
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
    function gradient(own::Int, gC)
        X, Y, form = (A, B)[own], (A, B)[3-own], forms[own]
        # The gradient by op(A) is conj(scale) gC op(B)', and op of that is the one by A.
        terms = [(gC, 0, 3), (Y, forms[3-own] ⊻ 3, 3 - own)]
        (own == 2) == isodd(form) || reverse!(terms)
        (left, first_form, i), (right, second_form, j) = terms
        T = promote_type(entry_type(gC), entry_type(Y))
        scale === nothing || eltype(scale) <: Real || (T = complex(T))
        G = multiplied(left, right, FORMS[(first_form⊻form)+1], FORMS[(second_form⊻form)+1];
            threads, pairs=pairs === nothing ? nothing : pairs[:, [i, j, own]],
            out=zeros_like(X, T), scale=scale === nothing || form >= 2 ? scale : conj(scale))
        return as_gradient(X, G)
    end
    return C, gC -> (gradient(1, filled(gC, C)), gradient(2, filled(gC, C)))
end
