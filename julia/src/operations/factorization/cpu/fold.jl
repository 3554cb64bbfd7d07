# The two steps for a thin block: kernels/thin.jl folds it into a stack, which a panel factors as a
# batch of its own. Only the left vectors differ from the block's.
#
# The way back factors each chunk again, which takes about as long as fetching its reflectors from
# memory would, and no room. Only a block that is a single, large chunk keeps them.

struct Folding{V,R}
    source::View
    parts::Int
    chunks::Int             # as many in each part
    section_columns::Int
    stack::View
    vectors::View           # the stack's left ones
    peaks::Tile{R}          # a column per part
    room::StandIn
    reflectors::Ptr{UInt8}  # null unless they are kept
    rest::Ptr{UInt8}        # what the stack's panel keeps
end

@inline function carve_folding(arena::Arena, ::Type{T}, source::View, form::Form,
    tuning::Tuning) where {T}
    (m, n), R, V = size(source), real(T), register_type(T, tuning)
    height = max(tuning.chunk_bytes ÷ (n * sizeof(T)), tuning.chunk_aspect * n)
    parts = min(part_count(m * n), prevpow(2, cld(m, height)))
    chunks = parts * cld(m, parts * height)
    matrix() = column_major(carve(arena, T, chunks * n * n).data, chunks * n, n, sizeof(T))
    stack, vectors = matrix(), matrix()
    peaks, room = carve(arena, R, n, parts), carve_stand_in(arena)
    keeps = chunks == 1 && form.has_vectors && n > tuning.thin_side && is_tall(form, m, n)
    reflectors = keeps ? carve_reflectors(arena, V, m, n).vectors.data : Ptr{UInt8}(0)
    return Folding{V,R}(source, parts, chunks, tuning.section_columns, stack, vectors, peaks, room,
        reflectors, remainder(arena))
end

"The rows of `X` that belong to a `chunk`."
rows_of(X::View, chunk::Int, folding::Folding) =
    window(X, part_range(X.rows, chunk, folding.chunks), 1:X.cols)

"Call `f(chunk, part, helpers)`. The crew shares out the chunks, or helps with the only one."
@inline function each_chunk(f::F, (; chunks, parts)::Folding, crew::Crew) where {F}
    chunks == 1 && return f(1, 1, crew)
    in_parts(crew, parts) do part
        for chunk in part_range(chunks, part, parts)
            f(chunk, part, nothing)
        end
    end
end

"For a chunk of so many `rows`: its reflectors, which may be the kept ones, and its scratch."
@inline function carve_chunk(arena::Arena, folding::Folding{V}, rows::Int) where {V}
    (; reflectors, section_columns), n = folding, folding.source.cols
    Q = reflectors == C_NULL ? carve_reflectors(arena, V, rows, n) :
        carve_reflectors(Arena(reflectors), V, rows, n)
    return Q, chunk_scratch(arena, V, rows, n, section_columns)
end

part_bytes(folding::Folding) =
    layout_bytes(arena -> carve_chunk(arena, folding, cld(folding.source.rows, folding.chunks)))

"As `two_step_bytes`."
function folding_bytes(family::Family, ::Type{T}, form::Form, m::Int, n::Int) where {T}
    folding = carve_folding(Arena(C_NULL), T, View(C_NULL, m, n, 0, 0), form, family.tuning)
    kept, scratch = two_step_bytes(family, T, PANEL_KERNEL, form, folding.stack.rows, n)
    return Int(folding.rest) + kept, max(scratch, folding.parts * part_bytes(folding))
end

"The stack as a batch, which shares the block's status, values and right factor, and its group."
function stack_batch(folding::Folding, batch::Batch, group::Group)
    (; stack, vectors), (X, Y) = folding, oriented_outputs(batch, group.members[1])
    return stand_in(folding.room, batch, group, stack, window(vectors, 1:stack.rows, 1:X.cols), Y)
end

"Return whether the stack is fit to be factored. Nothing is scaled, so it must not be extreme."
function fold_block!(folding::Folding{V}, crew::Crew, scratch::Ptr{UInt8}) where {V}
    bytes = part_bytes(folding)
    each_chunk(folding, crew) do chunk, part, helpers
        source = rows_of(folding.source, chunk, folding)
        Q, buffers = carve_chunk(Arena(scratch + (part - 1) * bytes), folding, source.rows)
        fold_chunk!(Q, rows_of(folding.stack, chunk, folding), source, buffers, helpers)
    end
    return is_moderate(Tile(scalar_type(V), folding.stack))
end

function fold_first!(family::Family, ::Type{T}, batch::Batch, group::Group, kept, scratch) where {T}
    block = group.members[1]
    folding = carve_folding(Arena(kept), T, oriented_input(batch, block), batch.options.form,
        family.tuning)
    fold_block!(folding, group.crew, scratch) || return give_up!(batch, block)
    panel_first!(family, T, stack_batch(folding, batch, group)..., folding.rest, scratch)
end

function unfold_later!(family::Family, ::Type{T}, batch::Batch, group::Group, kept,
    scratch) where {T}
    block = group.members[1]
    folding = carve_folding(Arena(kept), T, oriented_input(batch, block), batch.options.form,
        family.tuning)
    vectors_later!(family, T, stack_batch(folding, batch, group)..., folding.rest, scratch)
    batch.status[block] == SUCCESS && unfold_block!(folding, batch, group, scratch)
end

function unfold_block!(folding::Folding{V}, batch::Batch, group::Group, scratch) where {V}
    block, bytes, vectors = group.members[1], part_bytes(folding), folding.room.tables[2]
    (X, Y), T = oriented_outputs(batch, block), scalar_type(V)
    on_right = is_transposed(batch, block)
    batch.options.fix_gauge && on_right && fix_gauge!(Tile(T, vectors), Tile(T, Y), real(T)(Y.cols))
    # For a single column, the stack's vector is the same multiple of the stack.
    stack = column(Tile(T, folding.stack), 1)
    factor = inner(stack, column(Tile(T, vectors), 1)) / real(inner(stack, stack))
    needs_peaks = batch.options.fix_gauge && !on_right
    set_zero!(folding.peaks)
    each_chunk(folding, group.crew) do chunk, part, helpers
        target, source = rows_of(X, chunk, folding), rows_of(folding.source, chunk, folding)
        peaks = column(folding.peaks, part)
        if source.cols == 1
            peaks[1] = max(peaks[1], store_multiple!(V, target, source, factor))
        else
            Q, buffers = carve_chunk(Arena(scratch + (part - 1) * bytes), folding, source.rows)
            folding.reflectors == C_NULL &&
                fold_chunk!(Q, rows_of(folding.stack, chunk, folding), source, buffers, helpers)
            unfold_chunk!(target, slice(peaks, 1:needs_peaks*X.cols), Q,
                rows_of(vectors, chunk, folding), buffers, helpers)
        end
        return nothing
    end
    needs_peaks && fix_long_gauge!(X, Tile(T, Y), folding, group, scratch)
    return nothing
end

"So many rows stay in L1 while their columns are turned."
const TURNED_ROWS = 128

"`fix_gauge!` in one pass over `X`. The peaks say in which part each pivot lies."
function fix_long_gauge!(X::View, W::Tile{T}, folding::Folding, group::Group, scratch) where {T}
    (; peaks, parts), U, arena = folding, Tile(T, X), Arena(scratch)
    phases, rows = carve(arena, T, X.cols), carve(arena, Int, X.cols)
    for j in 1:X.cols
        tied = least_tied(maximum(part -> peaks[j, part], 1:parts))
        holder = something(findfirst(part -> peaks[j, part] >= tied, 1:parts), 1)
        row = first(part_range(X.rows, holder, parts))
        while row < X.rows && abs2(U[row, j]) < tied
            row += 1
        end
        rows[j], phases[j] = row, U[row, j] / abs(U[row, j])
        scale_column!(W, j, phases[j])
    end
    in_parts(group.crew, parts) do part
        part_rows = part_range(X.rows, part, parts)
        for start in first(part_rows):TURNED_ROWS:last(part_rows), j in 1:X.cols
            few = trailing(leading(U, min(start + TURNED_ROWS - 1, last(part_rows)), j), start, j)
            phases[j] == 1 || scale_column!(few, 1, conj(phases[j]))
        end
    end
    foreach(j -> U[rows[j], j] = T(real(U[rows[j], j])), 1:X.cols)
end

# A family's own two steps, or these around them.

bytes_of_steps(family::Family, ::Type{T}, kernel::Kernel, form::Form, m::Int, n::Int) where {T} =
    can_fold(family) && kernel == FOLD_KERNEL ? folding_bytes(family, T, form, m, n) :
    two_step_bytes(family, T, kernel, form, m, n)

first_step!(family::Family, ::Type{T}, batch::Batch, group::Group, kept, scratch) where {T} =
    can_fold(family) && group.kernel == FOLD_KERNEL ?
    fold_first!(family, T, batch, group, kept, scratch) :
    panel_first!(family, T, batch, group, kept, scratch)

second_step!(family::Family, ::Type{T}, batch::Batch, group::Group, kept, scratch) where {T} =
    can_fold(family) && group.kernel == FOLD_KERNEL ?
    unfold_later!(family, T, batch, group, kept, scratch) :
    vectors_later!(family, T, batch, group, kept, scratch)
