# In: a strided piece of one flat array. Out: the same entries, at other strides in another.
#
# A typical piece has a hundred entries in runs of a few, so the time goes to starting loops. Hence
# `simplify!` first merges the axes that continue each other, and puts the best loops innermost.

"One axis of a move. Strides count entries."
struct Axis
    side::Int
    source::Int
    target::Int
end

"The loops that are written out. Outer axes recurse."
const INNER_AXES = 3

"An innermost axis of at most this side gets no loop: its entries are moved one after another."
const SHORT_SIDE = 4

"So many lines of the source are read side by side, in a move that transposes."
const TILE_LINES = 16

"Rewrite `axes` in the target's order, innermost first, and return how many have a side above 1."
@inline function merge_axes!(axes::Span{Axis})
    insertion_sort!(axes, (a, b) -> abs(a.target) < abs(b.target))
    count = 0
    for axis in axes
        axis.side == 1 && continue
        last = count == 0 ? Axis(0, 0, 0) : axes[count]
        continues =
            count > 0 && (axis.source, axis.target) == last.side .* (last.source, last.target)
        axes[count+=!continues] =
            continues ? Axis(last.side * axis.side, last.source, last.target) : axis
    end
    fill!(slice(axes, count+1:length(axes)), Axis(1, 1, 1))
    return count
end

"Rewrite `axes` for `move!`, and return how many count. That is at least `INNER_AXES`."
function simplify!(axes::Span{Axis})
    count = merge_axes!(axes)
    if axes[1].side <= SHORT_SIDE
        bring_forward!(axes, argmax(i -> axes[i].side, 2:clamp(count, 2, INNER_AXES + 1)), 2)
    elseif axes[1].source != 1 && count > 2
        bring_forward!(axes, argmin(i -> abs(axes[i].source), 2:count), 2)
    end
    return max(count, INNER_AXES)
end

function bring_forward!(axes::Span{Axis}, from::Int, to::Int)
    foreach(i -> ((axes[i], axes[i-1]) = (axes[i-1], axes[i])), from:-1:to+1)
end

"Call `f(source, target)` with the offsets at which each piece of the inner axes starts."
function each_piece(f::F, axes::Span{Axis}, source::Int, target::Int) where {F}
    length(axes) == INNER_AXES && return (f(source, target); nothing)
    outer, rest = axes[end], slice(axes, 1:length(axes)-1)
    for i in 0:outer.side-1
        from, to = source + i * outer.source, target + i * outer.target
        length(rest) == INNER_AXES ? f(from, to) : each_piece(f, rest, from, to)
    end
end

"Mark a move's targets, from `marks[2]` on. Return whether no entry has been marked twice so far."
function mark_targets!(marks::Span{UInt8}, axes::Span{Axis}, target::Int)
    a, b, c = axes[1], axes[2], axes[3]
    each_piece(axes, 0, target) do _, start
        seen = 0x00
        @plain for k in 0:c.side-1, j in 0:b.side-1, i in 0:a.side-1
            at = start + i * a.target + j * b.target + k * c.target + 2
            seen, marks[at] = seen | marks[at], 0x01
        end
        marks[1] |= seen
    end
    return marks[1] == 0
end

"Carry out a move between the vectors `source` and `target`, from these offsets on."
function move!(target::View, source::View, axes::Span{Axis}, from::Int, to::Int, weight::Weight{T},
    adds::Bool) where {T}
    in_bytes(axis) =
        Axis(axis.side, axis.source * source.row_stride, axis.target * target.row_stride)
    a, b, c = in_bytes(axes[1]), in_bytes(axes[2]), in_bytes(axes[3])
    has_runs = a.source == a.target == sizeof(T)
    is_plain = !adds && weight.factor == 1 && !weight.conjugates
    each_piece(axes, from, to) do from, to
        x, y = address(T, source, from + 1), address(T, target, to + 1)
        is_plain ? move_piece!(identity, false, y, x, a, b, c, has_runs) :
            move_piece!(weight, adds, y, x, a, b, c, has_runs)
    end
end

@inline function move_piece!(f::F, adds::Bool, y::Ptr{T}, x::Ptr{T}, a::Axis, b::Axis, c::Axis,
    has_runs::Bool) where {F,T}
    @inline moved(to, from) = adds ? f(unsafe_load(from)) + unsafe_load(to) : f(unsafe_load(from))
    @inline move_entry!(to, from) = unsafe_store!(to, moved(to, from))
    @inline move_short!(to, from, side) = ntuple(Val(SHORT_SIDE)) do i
        @inline
        i <= side && move_entry!(to + (i - 1) * a.target, from + (i - 1) * a.source)
        nothing
    end
    if a.side <= SHORT_SIDE
        @plain for k in 0:c.side-1, j in 0:b.side-1
            move_short!(y + j * b.target + k * c.target, x + j * b.source + k * c.source, a.side)
        end
        return
    end
    V = register_for(T)
    if has_runs && a.side * sizeof(T) >= sizeof(V)
        # The last register overlaps the one before, since masked stores are slow on some CPUs.
        whole, last = (a.side * sizeof(T) - 1) ÷ sizeof(V), a.side * sizeof(T) - sizeof(V)
        @plain for k in 0:c.side-1, j in 0:b.side-1
            from = Ptr{V}(x + j * b.source + k * c.source)
            to = Ptr{V}(y + j * b.target + k * c.target)
            tail = moved(to + last, from + last)
            @plain for p in 0:whole-1
                move_entry!(to + p * sizeof(V), from + p * sizeof(V))
            end
            unsafe_store!(to + last, tail)
        end
        return
    elseif has_runs
        mask = first_lanes(V, a.side * planes(T))
        @plain for k in 0:c.side-1, j in 0:b.side-1
            run = f(masked_load(V, UInt(x + j * b.source + k * c.source), mask))
            target = UInt(y + j * b.target + k * c.target)
            masked_store!(target, mask, adds ? run + masked_load(V, target, mask) : run)
        end
        return
    end
    lines = a.side > 2TILE_LINES && b.side > 1 ? TILE_LINES : a.side
    first = 0
    while first < a.side
        @plain for k in 0:c.side-1, j in 0:b.side-1, i in first:min(first + lines, a.side)-1
            move_entry!(y + i * a.target + j * b.target + k * c.target,
                x + i * a.source + j * b.source + k * c.source)
        end
        first += lines
    end
end
