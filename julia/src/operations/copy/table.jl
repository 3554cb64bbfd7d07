# From the caller's raw numbers to moves that are known to stay inside both arrays.

"A move that is not empty. Its axes are those from `first` on in the plan's."
struct Move
    source::Int
    target::Int
    first::Int
    count::Int
    entries::Int
    row::Int
end

"A move that another operation has planned. One that `adds` has the target of the one before."
struct ScaledMove
    source::Int
    target::Int
    entries::Int
    first::Int32
    count::Int16
    adds::Bool
    factor::ComplexF64
end

struct PlannedMoves
    moves::Span{Move}
    axes::Span{Axis}
    reach::Span{Int}    # in the source, and in the target
    is_disjoint::Bool   # whether no entry of the target is written twice, as far as we know
    entries::Float64
end

@inline axes_of(plan::PlannedMoves, move::Move) =
    slice(plan.axes, move.first:move.first+move.count-1)

refuse(row::Int, message::String) = fail(BAD_ROW; index=row, message)

"""
One past the last entry that a move touches, or -1 if it leaves the range of any array. Sums of
floats cannot overflow, and below `MOST_ENTRIES` they are exact.
"""
function reach(offset::Int, sides::Span{Int}, strides::Span{Int})
    low = high = Float64(offset)
    for (side, stride) in zip(sides, strides)
        step = (side - 1.0) * stride
        low, high = low + min(step, 0), high + max(step, 0)
    end
    return low >= 0 && high < MOST_ENTRIES ? unsafe_trunc(Int, high) + 1 : -1
end

function PlannedMoves(job::Job)
    table, given, size = option(job, :moves), option(job, :rank), option(job, :size)
    require(length(given) == 1 && 0 <= given[1] <= MOST_AXES && job.inputs[1].count == 1 &&
        length(table) % (2 + 3given[1]) == 0 && all(>=(0), size), "the table is cut short")
    rank, limits = given[1], (views(job.inputs[1])[1].rows, isempty(size) ? typemax(Int) : size[1])
    rows, width = length(table) ÷ (2 + 3rank), max(rank, INNER_AXES)
    check_scales(job, rows)
    moves, count, used, total = allocate(job.allocations, Move, rows), 0, 0, 0.0
    axes, reaches = allocate(job.allocations, Axis, rows * width), allocate(job.allocations, Int, 2)
    fill!(reaches, 0)
    for row in 1:rows
        record = slice(table, (row-1)*(2+3rank)+1:row*(2+3rank))
        sides, from, to = ntuple(i -> slice(record, 3+(i-1)*rank:2+i*rank), Val(3))
        any(<(0), sides) && refuse(row, "has a negative side")
        0 in sides && continue
        entries = prod(Float64, sides; init=1.0)
        entries < MOST_ENTRIES || refuse(row, "has more entries than any array")
        ends = (reach(record[1], sides, from), reach(record[2], sides, to))
        0 < ends[1] <= limits[1] || refuse(row, "reads outside the source; check its row")
        0 < ends[2] <= limits[2] || refuse(row, "writes outside the target; check its row and size")
        reaches[1], reaches[2] = max(reaches[1], ends[1]), max(reaches[2], ends[2])
        isempty(size) && continue
        room = map!(i -> i <= rank ? Axis(sides[i], from[i], to[i]) : Axis(1, 1, 1),
            slice(axes, used+1:used+width), 1:width)
        moves[count+=1] = Move(record[1], record[2], used + 1, simplify!(room),
            unsafe_trunc(Int, entries), row)
        used, total = used + moves[count].count, total + entries
    end
    plan = PlannedMoves(slice(moves, 1:count), slice(axes, 1:used), reaches, false, total)
    return PlannedMoves(plan.moves, plan.axes, reaches, is_disjoint(plan), total)
end

"As many as NumPy allows."
const MOST_AXES = 64

"Marking takes a byte per entry of the target, so a target that is emptier than this is not marked."
const SPARSEST = 1 / 1024

function is_disjoint(plan::PlannedMoves)
    SPARSEST * plan.reach[2] <= plan.entries <= plan.reach[2] || return false
    return with_allocations() do allocations
        marks = allocate(allocations, UInt8, plan.reach[2] + 1; zeroed=true)
        all(move -> mark_targets!(marks, axes_of(plan, move), move.target), plan.moves)
    end
end

"Have the target made, check it, and return it with whether it has to be cleared first."
function provide_target!(caller::Caller, job::Job, plan::PlannedMoves)
    size = option(job, :size)
    require(length(size) == job.results.outputs[1].count == 1, "the target's size is missing")
    provide_outputs!(caller, job, size)
    target = views(job.results.outputs[1])[1]
    require(target.rows == size[1], "the target has another size than was planned")
    is_covered = plan.is_disjoint && plan.entries == target.rows
    return target, chosen(job, :accumulate) == 0 && !is_covered
end

adds(job::Job, plan::PlannedMoves) = chosen(job, :accumulate) == 1 || !plan.is_disjoint

function summarized(job::Job, plan::PlannedMoves, bytes::Int)
    largest = maximum(move -> move.entries, plan.moves; init=0)
    rows = fill!(allocate(job.allocations, PlanRow, 1),
        PlanRow(as_name("moves"), length(plan.moves), largest, 1))
    # The marks, and the moves and their axes, which take no more than twice the table.
    return Summary(bytes + plan.reach[2] + 2bytecount(option(job, :moves)) +
        length(plan.moves) * (INNER_AXES * sizeof(Axis) + sizeof(Move)), 0.0, rows, plan.reach)
end
