# Factorizations of a `BlockTensor` as one matrix: fuse its sectors, factor those, and split again.

using .Operations.Fuse: FUSE

"The rows or the columns of the matrix, as tuples of labels, sorted by sector."
struct Lines
    sectors::Vector{Int}
    starts::Vector{Int}
    codes::Matrix{Int}
end

"From the core's table, which has a column for each."
Lines(table::Matrix{Int}) = Lines(table[1, :] .+ 1, table[2, :], table[end:-1:3, :] .+ 1)

"Where the sectors of a tensor lie: in the target of the `moves`, or without any in its own data."
struct Gathering
    shapes::Vector{Dims{2}}
    offsets::Vector{Int}
    moves::Union{Moves{Nothing},Nothing}
end

function gathered((; shapes, offsets, moves)::Gathering, data::AbstractVector, threads)
    moves === nothing && return Packed(data, shapes, offsets, :F)
    size = sum(prod, shapes; init=0)
    return Packed(batched_copy(data, moves; size, threads), shapes, offsets, :F)
end

"The gradient by a `tensor`, from that by its gathered sectors."
scattered((; moves)::Gathering, tensor::BlockTensor, (; data)::Packed, threads) =
    with_data(tensor, moves === nothing ? data :
        batched_copy(data, reversed(moves, false); size=length(tensor.data), threads))

"The sectors of one tensor, or of a product of several, each of which has its gathering."
struct Fusion
    rows::Lines
    columns::Lines
    gatherings::Vector{Gathering}
end

sector_count(fusion::Fusion) = length(first(fusion.gatherings).shapes)

# Twice, for the lines and the key.
held_bytes(fusion::Fusion) = 2 * sum(fusion.gatherings) do (; shapes, moves)
    moves === nothing ? KEY_BYTES * length(shapes) + 512 : held_bytes(moves)
end

"`codes` stand for the labels of the `structure`'s blocks."
function Fusion(structure::Structure, codes::Matrix{Int}, rows, columns, is_square::Bool)
    rank = ndims(structure)
    blocks = [structure.offsets'; core_codes(codes); shape_table(structure)'[end:-1:1, :]]
    # In the core's C order, a column-major sector is its transpose.
    words = ask(FUSE, "the tensor", [0], (; blocks, rows=reverse(rank .- columns),
        columns=reverse(rank .- rows), square=is_square))
    heights = (2, 2 + length(columns), 2 + length(rows), 2 + 3rank)
    counts = (words[1:3]..., length(structure))
    table(height, count, stop) = reshape(words[stop-height*count+1:stop], height, count)
    sides, column_table, row_table, moves =
        map(table, heights, counts, 3 .+ cumsum(heights .* counts))
    shapes = Dims{2}[(side[2], side[1]) for side in eachcol(sides)]
    reach = (structure.reach, sum(prod, shapes; init=0))
    return Fusion(Lines(row_table), Lines(column_table),
        [Gathering(shapes, back_to_back(shapes), Moves(moves, Scales(nothing), reach))])
end

"A tensor, or a product of several, as one matrix. `key` tells its fusion in the cache."
struct Matricized
    row_legs::Vector{Leg}
    column_legs::Vector{Leg}
    fusion::Fusion
    key::Any
end

function Matricized(given::Structure, axes, is_square::Bool)
    rows, columns = checked_axes(axes, given)
    structure = with_rank(given, length(rows) + length(columns))
    legs, codes = is_square ? with_paired_legs(structure, rows, columns) :
        (structure.legs, structure.codes)
    key = (:fusion, structure, rows, columns, is_square)
    fusion = get!(() -> Fusion(structure, codes, rows, columns, is_square), PLAN_CACHE, key)
    return Matricized(legs[rows], legs[columns], fusion, key)
end

"Those of the rows, and those of the columns."
function checked_axes(axes, structure::Structure)
    given = something(axes, (1, 2))
    is_side(side) = side isa Union{Integer,Tuple,AbstractVector} && all(x -> x isa Integer, side)
    if given isa Union{Tuple,AbstractVector} && length(given) == 2 && all(is_side, given)
        rows, columns = Int[given[1]...], Int[given[2]...]
        rank = ndims(with_rank(structure, length(rows) + length(columns)))
        sort([rows; columns]) == 1:rank && return rows, columns
    end
    refuse("axes must share out the tensor's $(ndims(structure)) axes between the rows and the ",
        "columns, as ([1, 2], [3]) does for three, not $(repr(axes))")
end

"The legs and the codes, with one leg for each axis of the rows and its partner."
function with_paired_legs(structure::Structure, rows::Vector{Int}, columns::Vector{Int})
    length(rows) == length(columns) || refuse("the rows have $(length(rows)) axes and the ",
        "columns $(length(columns)); a square matrix needs the same labels on both")
    numberings = [Numbering() for _ in structure.legs]
    numberings[columns] = numberings[rows]
    codes = renumbered!(numberings, structure, "the tensor")
    return numbered_legs(numberings), codes
end

row_key((; row_legs, fusion)::Matricized, row::Int) =
    Tuple(leg.labels[fusion.rows.codes[axis, row]] for (axis, leg) in enumerate(row_legs))

first_row(matrix::Matricized, sector::Int) =
    repr(row_key(matrix, findfirst(==(sector), matrix.fusion.rows.sectors)))

"The `keywords` for the sectors. One with a value per block may map rows to their sectors' values."
function sector_keywords(matrix::Matricized, description::Description, keywords::NamedTuple)
    @nospecialize keywords
    changed = Pair{Symbol,Any}[]
    for (; name, kind) in description.options
        given = get(keywords, name, nothing)
        kind in (PER_BLOCK, WEIGHTS, GROUPS) && given isa AbstractDict || continue
        rows = named_rows(matrix, name, given)
        is_by_group = kind == PER_BLOCK && get(keywords, :groups, nothing) !== nothing
        is_by_group && all(isnothing, rows) && continue
        absent = findfirst(isnothing, rows)
        absent === nothing || refuse("$name has no entry for the row ", first_row(matrix, absent),
            ", nor for another of its sector; give one per sector")
        push!(changed, name => [given[row] for row in rows])
    end
    return (; keywords..., changed...)
end

"For each sector a row that `given` has, or `nothing`."
function named_rows(matrix::Matricized, name::Symbol, given::AbstractDict)
    rows = Vector{Any}(nothing, sector_count(matrix.fusion))
    for (position, sector) in enumerate(matrix.fusion.rows.sectors)
        row = row_key(matrix, position)
        haskey(given, row) || continue
        earlier = rows[sector] = something(rows[sector], row)
        isequal(given[earlier], given[row]) || refuse("$name has $(repr(given[earlier])) for the ",
            "row $(repr(earlier)) and $(repr(given[row])) for $(repr(row)), which are in one ",
            "sector; give them one value")
    end
    return rows
end

"A factor's blocks. With `moves`, they lie otherwise than in its sectors."
struct Split
    structure::Structure
    moves::Union{Moves{Nothing},Nothing}
end

held_bytes(split::Split) =
    held_bytes(split.structure) + (split.moves === nothing ? 0 : held_bytes(split.moves))

"For a `factor` on this `side` of the new bond: `:left`, `:right`, or `:bond` for the values."
function Split(matrix::Matricized, factor::Packed, side::Symbol, is_padded::Bool)
    widths = Int[side === :left ? last(shape) : first(shape) for shape in factor.shapes]
    kept = findall(width -> width > 0 || is_padded, widths)
    bond = Leg(kept, widths[kept])
    legs = side === :left ? [matrix.row_legs; bond] :
        side === :right ? [bond; matrix.column_legs] : [bond]
    (; structure, moves) = get!(PLAN_CACHE, (:split, matrix.key, side, widths, is_padded)) do
        side === :bond && return Split(Structure(legs, collect(eachindex(kept)')), nothing)
        lines = side === :left ? matrix.fusion.rows : matrix.fusion.columns
        stay = findall(in(Set(kept)), lines.sectors)
        sectors, codes = lines.sectors[stay], lines.codes[:, stay]
        bond_codes = Vector{Int}(indexin(sectors, kept))'
        # The columns of a sector follow each other, so its blocks need no copy.
        side === :right && return Split(Structure(legs, [bond_codes; codes]), nothing)
        target, units = Structure(legs, [codes; bond_codes]), ones(Int, length(stay))
        heights = block_lengths([leg.sizes for leg in matrix.row_legs], codes)
        Split(target, Moves([heights widths[sectors]], factor.offsets[sectors] + lines.starts[stay],
            [units first.(factor.shapes[sectors])], target.offsets, [units heights]))
    end::Split
    return Split(with_legs(structure, legs), moves)
end

"The splits of the factors in a `result`, by name. The first matrix is the left one."
function splits_for(matrix::Matricized, result::NamedTuple, is_padded::Bool)
    @nospecialize result
    factors = filter(name -> result[name] isa Packed, keys(result))
    left = findfirst(X -> X isa Packed{<:Any,2}, result)
    side(name) = result[name] isa Packed{<:Any,1} ? :bond : name === left ? :left : :right
    return Dict(name => Split(matrix, result[name], side(name), is_padded) for name in factors)
end

"`call(sectors; keywords...)` for this `operation`, with the sectors of each of the `tensors`."
function on_sectors(call, operation::Operation, matrix::Matricized, tensors::Vector{Any},
    keywords::NamedTuple)
    @nospecialize
    get(keywords, :out, nothing) === nothing ||
        refuse("out does not go with a BlockTensor; leave it out")
    threads = get(keywords, :threads, nothing)
    sectors = Any[gathered(gathering, tensor.data, threads)
                  for (gathering, tensor) in zip(matrix.fusion.gatherings, tensors)]
    try
        return call(sectors; sector_keywords(matrix, operation.description, keywords)...)
    catch error
        error isa BlockError || rethrow()
        sector = "sector $(error.index), which has the row $(first_row(matrix, error.index)),"
        message = replace(error.message, "block $(error.index)" => sector; count=1)
        throw(typeof(error)(message, error.index, error.indices))
    end
end

"The tensors by name, from the `result` on the sectors, and the splits that made them."
function split_result(matrix::Matricized, result::NamedTuple, keywords::NamedTuple)
    @nospecialize
    splits = splits_for(matrix, result, get(keywords, :padded, false) == true)
    threads = get(keywords, :threads, nothing)
    tensors = map(keys(result), Tuple(result)) do name, factor
        (; structure, moves) = @something get(splits, name, nothing) return factor
        on_structure(structure, moves === nothing ? factor.data :
            batched_copy(factor.data, moves; size=structure.reach, threads))
    end
    return NamedTuple{keys(result)}(tensors), splits
end

by_name(result) = result isa NamedTuple ? result : (; values=result)

"The result of `on_sectors`, as tensors."
function by_sectors(call, operation::Operation, matrix::Matricized, given::Vector{Any},
    keywords::NamedTuple)
    @nospecialize
    result = on_sectors(call, operation, matrix, given, keywords)
    return public_result(first(split_result(matrix, by_name(result), keywords)))
end

"`call` gives a pullback too. Both it and ours return a tuple, with a gradient for each tensor."
function by_sectors_with_pullback(call, operation::Operation, matrix::Matricized,
    given::Vector{Any}, keywords::NamedTuple)
    @nospecialize
    result, pullback = on_sectors(call, operation, matrix, given, keywords)
    factors, threads = by_name(result), get(keywords, :threads, nothing)
    tensors, splits = split_result(matrix, factors, keywords)
    function pull(received)
        names = keys(tensors)
        named = named_cotangents(length(names) == 1 ? (received,) : received, names)
        cotangents = map(names, Tuple(named)) do name, g
            g === nothing || !haskey(splits, name) ? g :
                fused_cotangent(filled(g, tensors[name]).data, splits[name], factors[name], threads)
        end
        gradients = pullback(public_result(NamedTuple{names}(cotangents)))
        return Tuple(scattered(gathering, given[i], gradients[i], threads)
                     for (i, gathering) in enumerate(matrix.fusion.gatherings))
    end
    return public_result(tensors), Pullback(pull)
end

fused_cotangent(data::AbstractVector, (; moves)::Split, factor::Packed, threads) =
    with_data(factor, moves === nothing ? data :
        batched_copy(data, reversed(moves, false); size=length(factor.data), threads))

const SQUARE_BY_AXES = (batched_eigh_full, batched_eigh_vals, batched_eigh_trunc)

function by_axes(f, tensor::BlockTensor, axes, keywords::NamedTuple)
    @nospecialize
    call(sectors; options...) = f(only(sectors); options...)
    matrix = Matricized(tensor.structure, axes, f in SQUARE_BY_AXES)
    return by_sectors(call, FUNCTIONS[f], matrix, Any[tensor], keywords)
end

function by_axes_with_pullback(f, f_pullback, tensor::BlockTensor, axes, keywords::NamedTuple)
    @nospecialize
    function call(sectors; options...)
        result, pullback = f_pullback(only(sectors); options...)
        return result, tuple ∘ pullback
    end
    matrix = Matricized(tensor.structure, axes, f in SQUARE_BY_AXES)
    tensors, pull = by_sectors_with_pullback(call, FUNCTIONS[f], matrix, Any[tensor], keywords)
    return tensors, Pullback(only ∘ pull)
end

for f in (batched_svd_compact, batched_svd_vals, batched_svd_trunc, SQUARE_BY_AXES...,
    batched_qr_compact, batched_lq_compact)

    name, pullback_name = nameof(f), Symbol(f, :_pullback)
    text = """
        $name(tensor::BlockTensor; axes=(1, 2), keywords...)

    Factor the `tensor` as one matrix, whose rows and columns are these `axes`, such as
    `([1, 2], [3, 4])`. The factors are [`BlockTensor`](@ref)s, and the labels of the new bond count
    the sectors from 1. A keyword with a value per block maps a row's labels to its sector's value.
    """
    @eval begin
        @doc $text $name(tensor::BlockTensor; axes=nothing, keywords...) =
            by_axes($name, tensor, axes, values(keywords))
        $pullback_name(tensor::BlockTensor; axes=nothing, keywords...) =
            by_axes_with_pullback($name, $pullback_name, tensor, axes, values(keywords))
    end
end
