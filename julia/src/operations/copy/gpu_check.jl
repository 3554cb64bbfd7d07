# The self-checks of the two kernels, and the host's ways that they are held to.

"Move by move, since a vector may span separate arrays and all that lies between them."
@noinline function move_by_host(queue::Queue, moves::Span{ScaledMove}, axes::Span{Axis},
    source::View, target::View, conjugates::Bool, adds::Bool)
    dtype = queue.dtype
    for move in moves
        with_allocations() do memory
            room = tabulate(memory, Axis, max(Int(move.count), INNER_AXES)) do i
                i <= move.count ? axes[move.first+i-1] : Axis(1, 1, 1)
            end
            simplified = slice(room, 1:simplify!(room))
            read, from = touched(axis -> axis.source, source, move.source, simplified)
            written, to = touched(axis -> axis.target, target, move.target, simplified)
            x, y = map(part -> fetch_matrix(memory, queue, part, dtype), (read, written))
            with_eltype(dtype) do T
                factor = T(T <: Real ? real(move.factor) : move.factor)
                move!(y, x, simplified, from, to, Weight(factor, conjugates && T <: Complex),
                    adds || move.adds)
            end
            store_matrix(memory, queue, written, y, dtype)
        end
    end
end

"The part of a `vector` that a move spans from this `offset` on, and the offset in that part."
function touched(stride::F, vector::View, offset::Int, axes::Span{Axis}) where {F}
    before = -sum(axis -> min((axis.side - 1) * stride(axis), 0), axes)
    after = sum(axis -> max((axis.side - 1) * stride(axis), 0), axes)
    return window(vector, offset-before+1:offset+after+1, 1:1), before
end

@noinline clear_by_host(queue::Queue, target::View) = with_allocations() do memory
    zero = allocate(memory, UInt8, element_bytes(queue.dtype); zeroed=true).data
    store_matrix(memory, queue, target, View(zero, target.rows, 1, 0, 0), queue.dtype)
end

"""
A scaled sum of two transpositions, and a reversal. Then their conjugates are added to another
target, along with a move that meets itself there.
"""
function move_probes(memory::Allocations, queue::Queue, probes::Probes, on_device::Bool)
    axes = tabulate(memory, Axis, 6) do i
        (Axis(5, 21, 1), Axis(7, 3, 5), Axis(3, 1, 35), Axis(40, -1, 1), Axis(6, 1, 1),
            Axis(4, 6, 2))[i]
    end
    all_moves = tabulate(memory, ScaledMove, 4) do i
        (ScaledMove(2, 1, 105, 1, 3, false, 2 + im), ScaledMove(120, 1, 105, 1, 3, true, -1),
            ScaledMove(300, 110, 40, 4, 1, false, 1), ScaledMove(9, 100, 24, 5, 2, false, 3))[i]
    end
    vector(number) = probe(probes, number, PROBE_ENTRIES ÷ 2, 1)
    for overlaps in (false, true)
        moves, target = slice(all_moves, 1:3+overlaps), vector(2 + overlaps)
        conjugates = adds = overlaps
        if on_device
            launch_moves(memory, queue, moves, axes, vector(1), target, conjugates, adds, overlaps)
        else
            move_by_host(queue, moves, axes, vector(1), target, conjugates, adds)
        end
    end
end

function clear_probe(::Allocations, queue::Queue, probes::Probes, on_device::Bool)
    target = probe(probes, 1, 70, 1)
    on_device ? launch_clearing(queue, target) : clear_by_host(queue, target)
end
