# The products of two factors, and the tensor that they make.

"Inner positions that follow each other in both classes of a pair."
struct Overlap
    pair::Int
    in_A::Int
    in_B::Int
    depth::Int
end

"The result of two panels."
struct Tile
    pair::Int   # of their classes
    A::Int
    B::Int
    C::View
    origin::Int # the number before that of its first row
end

"All that it takes to list the products, once it is known which of their rows are needed."
struct Multiplication
    stage::Int
    A::Factor
    B::Factor
    overlaps::Span{Overlap}
    by_pair::Buckets
    tiles::Span{Tile}
    is_needed::Span{Bool}
end

"The pairs of classes that share an inner tuple, and their overlaps. `B_links` has B's by tuple."
function class_pairs(memory::Allocations, A::Factor, B::Factor, B_links::Buckets)
    classes = length(A.class_ends) - 1
    A_links =
        Buckets(memory, tabulate(i -> A.links[i].class, memory, Int, length(A.links)), classes)
    pairs, overlaps = Growing{NTuple{2,Int}}(memory, classes), Growing{Overlap}(memory, classes)
    latest = repeated(memory, 0, length(B.class_ends) - 1)
    for class in 1:classes
        earlier = length(overlaps)
        for i in A_links[class], j in B_links[A.links[i].inner]
            a, b = A.links[i], B.links[j]
            if latest[b.class] <= earlier
                pair = add!(pairs, (class, b.class))
            else
                (; pair, in_A, in_B, depth) = overlaps[latest[b.class]]
                if (in_A + depth, in_B + depth) == (a.start, b.start)
                    overlaps[latest[b.class]] = Overlap(pair, in_A, in_B, depth + a.depth)
                    continue
                end
            end
            latest[b.class] = add!(overlaps, Overlap(pair, a.start, b.start, a.depth))
        end
    end
    return contents(pairs), contents(overlaps)
end

"The width of the panel in which a typical entry lies."
function typical_width(factor::Factor)
    entries(matrix) = Float64(matrix.rows) * matrix.cols
    return sum(x -> entries(x) * x.rows, factor.matrices; init=0.0) /
        max(sum(entries, factor.matrices; init=0.0), 1)
end

"A wider result than this, or a longer run in it, is no faster."
const WIDE_ENOUGH = 48.0

"""
Whether the result should run along B's lines. The kernel wants that side wide, and its factor to
run the same way. The next copy wants long runs.
"""
function runs_along_B(A::Factor, B::Factor)
    all(matrix -> matrix.row_stride == 1, A.matrices) || return true
    merit(X) = min(typical_width(X), WIDE_ENOUGH) + min(typical_run(X.lines), WIDE_ENOUGH)
    return merit(B) >= merit(A)
end

"The tensor that the products of `A` and `B` make in `buffer`. Their stage is filled in later."
function multiplied(memory::Allocations, writer::Writer, A::Factor, B::Factor, B_links::Buckets,
    buffer::Int)
    (pairs, overlaps), is_row_major = class_pairs(memory, A, B, B_links), runs_along_B(A, B)
    tiles, entries, origins, blocks = Growing{Tile}(memory, length(pairs)), 0, 0, 0
    for (pair, (a, b)) in enumerate(pairs), j in panels_of(B, b), i in panels_of(A, a)
        C, taken = new_matrix(entries, A.matrices[i].rows, B.matrices[j].rows, is_row_major,
            writer.limits)
        add!(tiles, Tile(pair, i, j, C, origins))
        entries, origins = entries + taken, origins + length(A.panels[i])
        blocks += length(A.panels[i]) * length(B.panels[j])
    end
    reserve!(writer, buffer, entries)
    stage = add!(writer.stages, Stage((A.buffer, B.buffer), buffer, Span{ScaledMove}(),
        Span{Axis}(), Span{Product}()))
    by_pair = Buckets(memory, tabulate(i -> overlaps[i].pair, memory, Int, length(overlaps)),
        length(pairs))
    planned = Multiplication(stage, A, B, overlaps, by_pair, contents(tiles),
        repeated(memory, false, origins))
    return tiled_tensor(memory, planned, blocks, buffer, is_row_major), planned
end

function tiled_tensor(memory::Allocations, planned::Multiplication, blocks::Int, buffer::Int,
    is_row_major::Bool)
    (; A, B), rows, cols = planned, planned.A.lines, planned.B.lines
    slow, fast = is_row_major ? (rows, cols) : (cols, rows)
    before_rows, before_cols = is_row_major ? (0, rank_of(rows)) : (rank_of(cols), 0)
    legs = joined_legs(memory, slow, all_axes(memory, slow), fast, all_axes(memory, fast))
    labels, block = Labels(memory, length(legs), blocks), 0
    tensor = plain_tensor(memory, Pattern(legs, labels), buffer, planned.is_needed)
    long_rows, long_cols = map(lines -> axes_where(leg -> leg.is_long, memory, lines), (rows, cols))
    for tile in planned.tiles, (place, row) in enumerate(A.panels[tile.A]), col in B.panels[tile.B]
        window = block += 1
        copy_labels!(labels, window, before_rows, rows.labels, row, 1:rank_of(rows))
        copy_labels!(labels, window, before_cols, cols.labels, col, 1:rank_of(cols))
        tensor.terms[window] = Term(window, tile.origin + place, 1)
        tensor.windows[window, 0] =
            Int(address(UInt8, tile.C, A.starts[row] + 1, B.starts[col] + 1))
        dense_strides!((axis, stride) -> set_stride!(tensor, window, before_rows + axis, stride),
            rows, row, long_rows, tile.C.row_stride)
        dense_strides!((axis, stride) -> set_stride!(tensor, window, before_cols + axis, stride),
            cols, col, long_cols, tile.C.col_stride)
    end
    return tensor
end

"Fill in the stage, with the rows that are read."
function list_products!(memory::Allocations, writer::Writer, planned::Multiplication)
    (; A, B, overlaps, by_pair, is_needed) = planned
    products = Growing{Product}(memory, length(planned.tiles))
    for tile in planned.tiles
        lines, left, right = A.panels[tile.A], A.matrices[tile.A], transpose(B.matrices[tile.B])
        first = 1
        for last in 1:length(lines)
            is_needed[tile.origin+last] || (first = last + 1; continue)
            last < length(lines) && is_needed[tile.origin+last+1] && continue
            stop = last < length(lines) ? A.starts[lines[last+1]] : left.rows
            rows, cols = A.starts[lines[first]]+1:stop, 1:right.cols
            for (position, number) in enumerate(by_pair[tile.pair])
                (; in_A, in_B, depth) = overlaps[number]
                add!(products, Product(window(left, rows, in_A+1:in_A+depth),
                    window(right, in_B+1:in_B+depth, cols), window(tile.C, rows, cols),
                    position > 1))
                writer.multiplications[1] += Float64(length(rows)) * depth * length(cols)
            end
        end
    end
    (; sources, target, moves, axes) = writer.stages[planned.stage]
    writer.stages[planned.stage] =
        Stage(sources, target, moves, axes, keep(writer.kept, contents(products)))
    return
end
