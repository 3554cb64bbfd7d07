# Puts the large rows and columns of a graded block first.
#
# A reflector mixes its pivot row with all later ones. Where the pivot is far smaller than those,
# their rounding errors swamp it, and the block's small values are lost. LAPACK leaves that to the
# order in which the rows happen to come. Blocks in good order, or not graded, are left as they are.

"The largest entry of each row and of each column, per lane."
struct LineSizes{R}
    rows::Span{R}
    cols::Span{R}
end

# A panel's `pack!` writes the rows' sizes in whole registers, for which the arena's alignment
# leaves room.
@inline carve_sizes(arena::Arena, ::Type{R}, m::Int, n::Int) where {R} =
    LineSizes(carve(arena, R, m), carve(arena, R, n))

function measure_lines!(sizes::LineSizes{R}, A::Tile) where {R}
    fill!(sizes.rows, zero(R))
    for j in 1:A.cols
        largest = zero(R)
        @plain for i in 1:A.rows
            size = largest_part(A[i, j])
            largest, sizes.rows[i] = larger(largest, size), larger(sizes.rows[i], size)
        end
        sizes.cols[j] = largest
    end
    return sizes
end

"""
How much of ε‖A‖ is noise in each lane's block, which has `shape(l)` and which `scale` brings to
about 1.

A reduction of a dense block, LAPACK's too, leaves errors of ε times its least row and least column
even where it is most accurate. So nothing below that needs resolving. The share is 0 for a block
that is graded, or that has a far corner near zero, as banded and triangular ones do.
"""
@inline function noise_share(shape::F, A::Scratch, sizes::LineSizes{R},
    scale::S=identity) where {F,R,S}
    corner = from_lanes(R) do l
        m, n = shape(l)
        min(largest_part(lane_entry(A, l, m, 1)), largest_part(lane_entry(A, l, 1, n)))
    end
    row, col = scale(least_nonzero(sizes.rows)), scale(least_nonzero(sizes.cols))
    least = smaller(smaller(row, col), scale(corner) * R(CORNER_ALLOWANCE))
    return select(below(least, sqrt(sqrt(epsilon(R)))), zero(R),
        smaller(R(NOISE_ALLOWANCE) * row * col, one(R)))
end

"One entry falls below its lines by chance, and in a block of low rank by as much as both do."
const CORNER_ALLOWANCE = 2.0^10

"A quarter of the noise is neglected, which then comes to less than bdsqr's tolerance of 100 ε."
const NOISE_ALLOWANCE = 256

"A line may outweigh an earlier pivot by this factor, and cost small values as much accuracy."
const TOLERATED_DISORDER = 1024

"The lanes in which a line outweighs one of the first `pivots` before it by more than that."
function is_disordered(sizes::Span{R}, pivots::R) where {R}
    least, excess = sizes[1], zero(R)
    @plain for i in 2:length(sizes)
        excess = larger(excess, sizes[i] - R(TOLERATED_DISORDER) * least)
        least = select(at_most(R(i), pivots), smaller(least, sizes[i]), least)
    end
    return below(zero(R), excess)
end

@inline lane_entry(A::Tile, l::Int, i::Int, j::Int) = load_lane(pointer(A, i, j), l)
@inline lane_entry(A::Panel, ::Int, i::Int, j::Int) = A[i, j]

"Swap the first `count` entries of two columns, in lane `l`."
@inline function swap_in_lane!(A::Tile, l::Int, count::Int, p::Int, q::Int)
    @plain for i in 1:count
        x, y = pointer(A, i, p), pointer(A, i, q)
        held, other = load_lane(x, l), load_lane(y, l)
        store_lane!(x, other, l)
        store_lane!(y, held, l)
    end
end

@inline function swap_lines!(A::Tile, l::Int, (m, n)::Dims{2}, k::Int, row::Int, col::Int)
    row == k || swap_in_lane!(transpose(A), l, n, k, row)
    col == k || swap_in_lane!(A, l, m, k, col)
end

@inline function swap_lines!(A::Panel{T,V}, ::Int, (m, n)::Dims{2}, k::Int, row::Int,
    col::Int) where {T,V}
    @plain for j in 1:(row == k ? 0 : n)
        A[k, j], A[row, j] = A[row, j], A[k, j]
    end
    x, y = column(A, k), column(A, col)
    @plain for p in covering(V, 1, m)
        x[p], y[p] = register(y, p), register(x, p)
    end
end

"The first of the largest sizes in `range` of lane `l`."
@inline function largest_at(sizes::Span, l::Int, range::UnitRange{Int})
    best, largest = first(range), load_lane(pointer(sizes, first(range)), l)
    @plain for i in range
        size = load_lane(pointer(sizes, i), l)
        best, largest = ifelse(size > largest, i, best), larger(largest, size)
    end
    return best
end

"An entry of the largest row or column counts as absent if it is this far below its other line."
const SPARSE_ENTRY = 2.0^-14

"""
Whether the largest row and column reach all others. Sorting suits such dense blocks only. In a
banded or block-diagonal one it would mix parts that the reduction otherwise keeps apart.
"""
function is_dense(A::Scratch, sizes::LineSizes, l::Int, m::Int, n::Int)
    row, col = largest_at(sizes.rows, l, 1:m), largest_at(sizes.cols, l, 1:n)
    reaches(x, lines, i) = largest_part(x) >= SPARSE_ENTRY * load_lane(pointer(lines, i), l)
    return all(i -> reaches(lane_entry(A, l, i, col), sizes.rows, i), 1:m) &&
        all(j -> reaches(lane_entry(A, l, row, j), sizes.cols, j), 1:n)
end

"Whether no line of the first half outweighs its mirror image, so that reversing them is safe."
is_graded_upwards(sizes::Span, l::Int, n::Int) = all(1:n÷2) do i
    load_lane(pointer(sizes, i), l) <= 16load_lane(pointer(sizes, n + 1 - i), l)
end

"Fill `swaps` so that swapping each i with `swaps[i]`, in turn, brings the largest lines first."
function choose_swaps!(swaps::Span{Int}, sizes::Span, l::Int, count::Int)
    for i in eachindex(swaps)
        swaps[i] = largest_at(sizes, l, i:count)
        store_lane!(pointer(sizes, swaps[i]), load_lane(pointer(sizes, i), l), l)
    end
end

"Column l of each tile lists the swaps of lane l, if bit l of `lanes[1]` is set."
struct Pivots
    rows::Tile{Int}
    cols::Tile{Int}
    lanes::Span{Int}
end

@inline function carve_pivots(arena::Arena, n::Int, lanes::Int)
    tile(swaps) = Tile{Int}(swaps.data, n, lanes, sizeof(Int), n * sizeof(Int))
    return Pivots(tile(carve(arena, Int, n * lanes)), tile(carve(arena, Int, n * lanes)),
        carve(arena, Int, 1))
end

"""
Reorder the lanes of a tall `A` that need it, rows and columns alike if it is `hermitian`. Lane l
holds a block of `shape(l)`, and the others only zeros. `sizes` is used up.
"""
function pivot!(shape::F, A::Scratch, sizes::LineSizes{R}, pivots::Pivots,
    hermitian::Bool) where {F,R}
    pivots.lanes[1] = 0
    steps = from_lanes(l -> last(shape(l)), R)
    disordered = is_disordered(sizes.rows, steps) | is_disordered(sizes.cols, steps)
    any_lane(disordered) || return
    for l in 1:pivots.rows.cols
        m, n = shape(l)
        lane(disordered, l) && n > 1 || continue
        rows, cols = column(pivots.rows, l), column(pivots.cols, l)
        foreach(i -> rows[i] = cols[i] = i, eachindex(rows))
        if is_dense(A, sizes, l, m, n)
            choose_swaps!(slice(rows, 1:n), sizes.rows, l, m)
            choose_swaps!(slice(cols, 1:n), sizes.cols, l, n)
        elseif hermitian && is_graded_upwards(sizes.rows, l, n)
            # LAPACK starts at this end if it is given the upper triangle.
            foreach(i -> rows[i] = cols[i] = n + 1 - i, 1:n÷2)
        else
            continue
        end
        pivots.lanes[1] |= 1 << l
        for k in 1:n
            swap_lines!(A, l, (m, n), k, rows[k], cols[k])
        end
    end
end

"Put the rows of `U` and `W` back in the block's order. A strip's lanes share one block."
function unpivot!(U::Tile, W::Tile, pivots::Pivots)
    pivots.lanes[1] == 0 && return
    U.cols > 0 && undo_swaps!(U, pivots.rows, pivots.lanes[1])
    W.cols > 0 && undo_swaps!(W, pivots.cols, pivots.lanes[1])
    return
end

function undo_swaps!(X::Tile, swaps::Tile{Int}, lanes::Int)
    for l in 1:swaps.cols
        isodd(lanes >> l) || continue
        for k in swaps.rows:-1:1
            other = swaps[k, l]
            other == k && continue
            swaps.cols == 1 ? swap_columns!(transpose(X), k, other) :
                swap_in_lane!(transpose(X), l, X.cols, k, other)
        end
    end
end
