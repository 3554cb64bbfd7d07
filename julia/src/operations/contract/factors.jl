# One tensor of a pairwise contraction, as a few matrices.
#
# A *line* is a tuple of labels on the legs that stay, and an *inner* tuple one on the contracted
# legs. Lines with the same inner tuples form a *class*, and lie side by side in the matrices of
# that class, its *panels*. No absent block is filled in, so nothing multiplies zeros.

"The positions of an inner tuple in the matrices of a class."
struct Link
    class::Int
    inner::Int
    start::Int
    depth::Int
end

struct Factor
    buffer::Int
    lines::Pattern
    starts::Span{Int}       # for each line, within its panel
    panels::Buckets         # of the lines
    matrices::Span{View}    # for each panel, with a row for each position in a line
    class_ends::Span{Int}   # after a 0, where the panels of each class end
    links::Span{Link}       # by ascending inner tuple
end

panels_of(factor::Factor, class::Int) = factor.class_ends[class]+1:factor.class_ends[class+1]

"The side that a typical entry's block has on an `axis`, from a sample."
function typical_side(pattern::Pattern, axis::Int)
    pattern.legs[axis].is_long || return 1.0
    sides, squares = 0.0, 0.0
    for block in 1:cld(length(pattern), 61):length(pattern)
        side = Float64(side_of(pattern, block, axis))
        sides, squares = sides + side, squares + side^2
    end
    return squares / max(sides, 1)
end

"A shorter run than this is moved entry by entry."
const SHORT_RUN = 6.0

"The last of these `axes` that is long, or 0."
function fastest_axis(pattern::Pattern, axes::AbstractVector{Int}=1:rank_of(pattern))
    position = findlast(axis -> pattern.legs[axis].is_long, axes)
    return position === nothing ? 0 : axes[position]
end

"The typical side on the `fastest_axis`."
function typical_run(pattern::Pattern, axes::AbstractVector{Int}=1:rank_of(pattern))
    axis = fastest_axis(pattern, axes)
    return axis == 0 || length(pattern) == 0 ? 1.0 : typical_side(pattern, axis)
end

"Keep the order of the `axes`, unless their runs are short and another axis would make long ones."
function with_long_runs!(axes::Span{Int}, pattern::Pattern)
    run = typical_run(pattern, axes)
    run < SHORT_RUN && length(axes) > 1 && length(pattern) > 0 || return axes
    longest = argmax(i -> typical_side(pattern, axes[i]), 1:length(axes))
    typical_side(pattern, axes[longest]) >= 2run || return axes
    foreach(i -> ((axes[i], axes[i+1]) = (axes[i+1], axes[i])), longest:length(axes)-1)
    return axes
end

"Each block's place in its line."
struct Lines
    tuples::Tuples
    pattern::Pattern    # a row for each line
    axes::Span{Int}     # for each of that pattern's, the tensor's axis, or 0 for the bundle
    bundled::Span{Int}  # the tensor's axes in the bundle
    shifts::Span{Int}   # for each block, its start in the bundle
end

"The lines on these `axes`. The `bundled` ones among them are fused, if that spares any blocks."
function Lines(memory::Allocations, pattern::Pattern, axes::Span{Int}, bundled::Span{Int},
    bundles::Growing{Bundle})
    if length(bundled) < 2 || length(bundled) == length(axes)
        tuples = Tuples(memory, pattern.labels, with_long_runs!(axes, pattern))
        return Lines(tuples, Pattern(memory, pattern, tuples), axes, Table(), Table())
    end
    leg, bundle_labels, shifts =
        add_bundle!(bundles, memory, pattern, with_long_runs!(bundled, pattern))
    last = maximum(bundled)
    kept = positions_where(i -> axes[i] == last || !(axes[i] in bundled), memory, length(axes))
    map!(i -> axes[i] == last ? 0 : axes[i], kept, kept)
    coarse = Pattern(
        tabulate(i -> kept[i] == 0 ? leg : pattern.legs[kept[i]], memory, Leg, length(kept)),
        Labels(memory, length(kept), length(pattern)))
    for block in 1:length(pattern), i in 1:length(kept)
        coarse.labels[block, i] =
            kept[i] == 0 ? bundle_labels[block] : pattern.labels[block, kept[i]]
    end
    order = with_long_runs!(all_axes(memory, coarse), coarse)
    tuples = Tuples(memory, coarse.labels, order)
    return Lines(tuples, Pattern(memory, coarse, tuples),
        tabulate(i -> kept[order[i]], memory, Int, length(order)), bundled, shifts)
end

"The classes of the lines, and where each inner tuple lies in those."
struct Classes
    numbers::Span{Int}      # for each line
    lines::Buckets
    depths::Span{Int}       # for each class
    links::Span{Link}
    starts::Span{Int}       # for each block, that of its link
end

"`inner` has the blocks by their tuple on the `inner_axes`."
function Classes(memory::Allocations, pattern::Pattern, lines::Tuples, inner::Buckets,
    inner_axes::Span{Int})
    numbers, count = row_classes(memory, lines.numbers, length(lines), inner)
    links, last_links = Growing{Link}(memory, length(inner)), repeated(memory, 0, count)
    depths, starts = repeated(memory, 0, count), allocate(memory, Int, length(pattern))
    for tuple in 1:length(inner), block in inner[tuple]
        class = numbers[lines.numbers[block]]
        if last_links[class] == 0 || links[last_links[class]].inner != tuple
            depth = unsafe_trunc(Int, extent(pattern, block, inner_axes))
            last_links[class] = add!(links, Link(class, tuple, depths[class], depth))
            depths[class] += depth
        end
        starts[block] = links[last_links[class]].start
    end
    return Classes(numbers, Buckets(memory, numbers, count), depths, contents(links), starts)
end

"A row that is at least so many registers long starts at a multiple of one."
const PADDED_REGISTERS = 2

"Rows that are a multiple of so many registers apart would compete for few sets of the cache."
const CONFLICTING_REGISTERS = 512 ÷ REGISTER_BYTES

function padded(side::Int, (; row)::Limits)
    side >= PADDED_REGISTERS * row && row > 1 || return side
    registers = cld(side, row)
    return row * (registers + (registers % CONFLICTING_REGISTERS == 0))
end

"A matrix from this `offset` on, and the entries that it takes."
function new_matrix(offset::Int, rows::Int, cols::Int, is_row_major::Bool, limits::Limits)
    step = padded(is_row_major ? cols : rows, limits)
    entries = aligned(step * (is_row_major ? rows : cols), limits.row)
    strides = is_row_major ? (step, 1) : (1, step)
    return View(Ptr{UInt8}(offset), rows, cols, strides...), entries
end

"""
The factor with these `lines`, whose `inner_axes` go from the slowest to the fastest. It is copied
to `buffer`, unless its blocks are its matrices already. If it `runs_inwards`, the inner positions
are contiguous, and otherwise those of the lines.
"""
function Factor(memory::Allocations, writer::Writer, tensor::Tensor, lines::Lines, inner::Buckets,
    inner_axes::Span{Int}, runs_inwards::Bool, buffer::Int)
    limits = writer.limits
    classes = Classes(memory, tensor.pattern, lines.tuples, inner, inner_axes)
    line_panels, starts = ntuple(_ -> allocate(memory, Int, length(lines.tuples)), Val(2))
    matrices, entries = Growing{View}(memory, length(classes.lines)), 0
    class_ends = repeated(memory, 0, length(classes.lines) + 1)
    for class in 1:length(classes.lines)
        members, width = classes.lines[class], 0
        left = sum(line -> unsafe_trunc(Int, extent(lines.pattern, line)), members)
        for line in members
            line_panels[line], starts[line] = length(matrices) + 1, width
            width += unsafe_trunc(Int, extent(lines.pattern, line))
            width == left || width >= limits.panel && left - width >= limits.panel ÷ 2 || continue
            matrix, taken = new_matrix(entries, width, classes.depths[class], runs_inwards, limits)
            add!(matrices, matrix)
            entries, left, width = entries + taken, left - width, 0
        end
        class_ends[class+1] = length(matrices)
    end
    made(home) = Factor(home, lines.pattern, starts, Buckets(memory, line_panels, length(matrices)),
        contents(matrices), class_ends, classes.links)
    read_in_place!(contents(matrices), tensor, lines, line_panels, inner_axes, runs_inwards) &&
        return made(tensor.buffer)
    reserve!(writer, buffer, entries)
    copy_to_matrices!(memory, writer, tensor, lines, classes, made(buffer), line_panels, inner_axes)
    return made(buffer)
end

function copy_to_matrices!(memory::Allocations, writer::Writer, tensor::Tensor, lines::Lines,
    classes::Classes, factor::Factor, line_panels::Span{Int}, inner_axes::Span{Int})
    pattern = tensor.pattern
    long = axes_where(leg -> leg.is_long, memory, pattern)
    strides = allocate(memory, Int, rank_of(pattern) + 1)   # and last that of the bundle
    set!(axis, stride) = strides[axis == 0 ? length(strides) : axis] = stride
    for block in 1:length(pattern)
        line = lines.tuples.numbers[block]
        matrix = factor.matrices[line_panels[line]]
        offset = Int(address(UInt8, matrix, factor.starts[line] + 1, classes.starts[block] + 1))
        dense_strides!(set!, pattern, block, inner_axes, matrix.col_stride)
        dense_strides!((i, stride) -> set!(lines.axes[i], stride), lines.pattern, line,
            1:length(lines.axes), matrix.row_stride)
        if !isempty(lines.bundled)
            offset += lines.shifts[block] * strides[end]
            dense_strides!(set!, pattern, block, lines.bundled, strides[end])
        end
        add_moves!(writer, tensor, block, long, offset, strides)
    end
    finish_moves!(writer, tensor.buffer, factor.buffer)
end

"The one stride with which a window runs through these `axes`, or 0 if there is none."
function merged_stride(tensor::Tensor, block::Int, axes::Span{Int})
    window, unit, next = terms_of(tensor, block)[1].window, 0, 0
    for i in length(axes):-1:1
        side, stride = side_of(tensor.pattern, block, axes[i]), stride_of(tensor, window, axes[i])
        side == 1 && continue
        next == 0 ? (unit = stride) : stride == next || return 0
        next = stride * side
    end
    return next == 0 ? 1 : unit
end

"If each panel is one window that runs the right way, point the `matrices` at those."
function read_in_place!(matrices::Span{View}, tensor::Tensor, lines::Lines, line_panels::Span{Int},
    inner_axes::Span{Int}, runs_inwards::Bool)
    blocks = length(tensor.pattern)
    blocks == length(matrices) && !tensor.is_scaled && isempty(lines.bundled) || return false
    strides(block) =
        merged_stride(tensor, block, lines.axes), merged_stride(tensor, block, inner_axes)
    all(block -> minimum(strides(block)) > 0 && strides(block)[1+runs_inwards] == 1, 1:blocks) ||
        return false
    for block in 1:blocks
        (; window, origin) = terms_of(tensor, block)[1]
        panel = line_panels[lines.tuples.numbers[block]]
        origin > 0 && (tensor.is_needed[origin] = true)
        matrices[panel] =
            View(Ptr{UInt8}(tensor.windows[window, 0]), size(matrices[panel])..., strides(block)...)
    end
    return true
end
