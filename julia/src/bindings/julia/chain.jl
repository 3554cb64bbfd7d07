# The factors of a product, block by block: checked, described to the core, or multiplied out.

"The `factors` in a vector, and the form of each."
function factors_and_forms(factors, trans)
    @nospecialize
    factors isa Union{Tuple,AbstractVector} && !(factors isa AbstractVector{<:Number}) ||
        refuse("factors must be a vector or a tuple of containers, such as (A, B)")
    isempty(factors) && refuse("factors is empty; pass at least one container of blocks")
    letters = something(trans, fill(:N, length(factors)))
    letters isa Union{Tuple,AbstractVector,AbstractString} && length(letters) == length(factors) ||
        refuse("trans must have :N, :T or :C for each of the $(length(factors)) factors")
    return collect(Any, factors), Symbol[public_form(:trans, letter) for letter in letters]
end

"Checked factors. Those that were `given` with keys are cut down to the keys that all have."
struct Chain
    given::Vector{Any}
    factors::Vector{Any}
    forms::Vector{Symbol}
    container::Any          # the kind of the product
    items::Vector{Any}      # for each factor
    sizes::Vector{Dims{2}}  # of the product's blocks, or of any block of a stack
    T::Type
    device::Device
end

function Chain(containers::AbstractVector, forms::Vector{Symbol})
    given = Any[X isa Union{AbstractArray,AbstractDict} ? X : collect(X) for X in containers]
    factors = with_common_keys(given)
    unwrapped = Any[unwrap_as_vectors(X, 2) for X in factors]
    (leading, _), count = unwrapped[1], item_blocks(unwrapped[1]...)
    for (position, (kind, items)) in enumerate(unwrapped)
        kind isa Keyed && leading isa Keyed ||
            matched(leading, count, kind, items, nothing, Symbol.("factor ", (1, position)))
    end
    T = mapreduce(input -> common_type(input..., 2), promote_type, unwrapped)
    devices = [common_device(input...) for input in unwrapped]
    count == 0 || allequal(devices) ||
        refuse("the factors are on different devices; move them to one")
    container, items = joint_kind(map(first, unwrapped)...), Any[last(input) for input in unwrapped]
    sizes = product_sizes(container, map(block_sizes, items, forms))
    return Chain(given, factors, forms, container, items, sizes, T, devices[1])
end

"If all `factors` have keys, dictionaries of those that they share, in the first one's order."
function with_common_keys(factors::Vector{Any})
    unwrapped = Any[unwrap_as_vectors(X, 2) for X in factors]
    all(input -> first(input) isa Keyed, unwrapped) || return factors
    dictionaries = [by_key(X, input...) for (X, input) in zip(factors, unwrapped)]
    common = filter(key -> all(X -> haskey(X, key), dictionaries), unwrapped[1][1].keys)
    return Any[wrap(Keyed{false}(common), narrowed(valtype(X)[X[key] for key in common]))
               for X in dictionaries]
end

"A `result` for the chain's `factors`, with a `Dict` for each output if the first was given as one."
in_kind_of(chain::Chain, @nospecialize(result::NamedTuple)) =
    chain.given[1] isa Dict ? map(X -> X isa SectorDict ? X.entries : X, result) : result

"The sizes of a factor's blocks in this `form`. A stack has one for all."
function block_sizes(items::Vector, form::Symbol)
    sizes = eltype(items) <: Packed ? only(items).shapes : [size(A)[1:2] for A in items]
    return Dims{2}[form === :N ? size : reverse(size) for size in sizes]
end

"From the `sizes` of each factor's blocks."
function product_sizes(@nospecialize(container), sizes::Vector{Vector{Dims{2}}})
    for position in 2:length(sizes)
        for (block, (left, right)) in enumerate(zip(sizes[position-1], sizes[position]))
            left[2] == right[1] && continue
            name = container isa Stacked ? "each block" : block_label(container, block)
            throw(DimensionMismatch("$name has $(left[2]) columns in factor $(position - 1) and " *
                "$(right[1]) rows in factor $position; check the factors' order, and trans"))
        end
    end
    return Dims{2}[(left[1], right[2]) for (left, right) in zip(first(sizes), last(sizes))]
end

"Stands for blocks of which only the `sizes` exist, on the device of `like`."
struct Outline
    like::Any
    sizes::Vector{Dims{2}}
    stack_sides::Dims{2}
end

Base.size(outline::Outline, axis::Int) = outline.stack_sides[axis]
on_device_of(f, outline::Outline) = on_device_of(f, outline.like)
new_array(outline::Outline, ::Type{T}, dims::Dims) where {T} = new_array(outline.like, T, dims)

function describe_blocks!(operand::Operand, ::Int, outline::Outline, ::Int)
    describe_sizes!(operand, outline.sizes)
    return length(outline.sizes)
end

"The outline of the product, and the blocks of one factor after another."
function Inputs((; container, items, sizes, T, device)::Chain)
    arrays = Any[A for factor in items for A in all_readable(T, factor, device)]
    count, like = container isa Stacked ? prod(container.axes) : length(sizes), first_array(arrays)
    outline = container isa Stacked ? Outline(like, fill(only(sizes), count), only(sizes)) :
        Outline(like, sizes, (0, 0))
    operands = ((outline,), arrays)
    return Inputs{T}(container, count, operands, operands, device)
end

"The product, and the function from its cotangent to the gradients of the factors as given."
function formed_product((; given, factors, forms)::Chain, threads)
    product, form, pullbacks = factors[1], forms[1], []
    for (factor, transb) in zip(factors[2:end], forms[2:end])
        product, pullback = batched_matmul_pullback(product, factor; transa=form, transb, threads)
        push!(pullbacks, pullback)
        form = :N
    end
    lone_form = form
    function pull(g)
        gradients = []
        lone_form === :N || (g = as_gradient(factors[1], turned(g, lone_form)))
        for pullback in reverse(pullbacks)
            g, gradient = pullback(g)
            pushfirst!(gradients, gradient)
        end
        return Tuple(map(over_all_keys, given, pushfirst!(gradients, g)))
    end
    return turned(product, lone_form), pull
end

"The gradient by `X`, which is zero under the keys that another factor lacks."
function over_all_keys(X, gradient)
    gradient isa AbstractDict || return gradient
    zero_gradient(A) = zero_array(A, working_type(eltype(A)))
    return map_entries((key, A) -> get(() -> zero_gradient(A), gradient.entries, key), X)
end

"The blocks in this `form`. The map is its own adjoint."
turned(blocks, form::Symbol) = form === :N ? blocks : map_arrays(A -> turned_array(A, form), blocks)

function turned(A::Packed, form::Symbol)
    form === :N && return A
    B = new_packed(A, working_type(eltype(A.data)), reverse.(A.shapes), A.order)
    batched_copy!(A.data, block_moves(A, B, [2, 1]), B.data; conj=form === :C)
    return B
end

turned_array(A::AbstractArray, form::Symbol) =
    permutedims(form === :C ? conj(A) : A, (2, 1, 3:ndims(A)...))
