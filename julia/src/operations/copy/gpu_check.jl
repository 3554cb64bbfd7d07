# The self-checks of the two kernels, and the host's ways that they are held to.

@noinline move_by_host(queue::Queue, moves::Span{ScaledMove}, axes::Span{Axis}, source::View,
    target::View, conjugates::Bool, adds::Bool) = with_allocations() do memory
    dtype, room = queue.dtype, allocate(memory, Axis, MOST_AXES)
    from, to = map(vector -> fetch_matrix(memory, queue, vector, dtype), (source, target))
    for move in moves
        map!(i -> i <= move.count ? axes[move.first+i-1] : Axis(1, 1, 1), room, eachindex(room))
        simplified = slice(room, 1:simplify!(room))
        with_eltype(dtype) do T
            factor = T(T <: Real ? real(move.factor) : move.factor)
            move!(to, from, simplified, move.source, move.target,
                Weight(factor, conjugates && T <: Complex), adds || move.adds)
        end
    end
    store_matrix(memory, queue, target, to, dtype)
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
