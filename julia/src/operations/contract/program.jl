# What a plan comes to: tables of moves and of products between buffers, in entries.
#
# The *rounds* of a program follow each other. The *tasks* of a round write to different places, so
# threads share them. A task is a few *stages* in a row, such as all those of one slice.

@enum Home OPERAND RESULT SHARED KEPT SCRATCH

"""
`SHARED` is the workspace of a run, and `KEPT` that of the plan, for constants that it has laid out.
`place` is an offset in these, and otherwise the number of the operand or of a task's two halves.
"""
struct Buffer
    home::Home
    place::Int
    entries::Int
    is_live::Bool
end

"C = A B, or C += A B. Addresses and strides count entries of the stage's buffers."
struct Product
    A::View
    B::View
    C::View
    adds::Bool
end

"Either moves from the first source, or products of both."
struct Stage
    sources::NTuple{2,Int}
    target::Int
    moves::Span{ScaledMove}
    axes::Span{Axis}
    products::Span{Product}
end

struct Task
    stages::Span{Stage}
    halves::NTuple{2,Int}   # of its scratch, in entries
    nanoseconds::Float64
end

struct Round
    tasks::Span{Task}
    cleared::Int        # a buffer that is set to zero first, or 0
    is_constant::Bool   # whether it only lays out constants, and so runs once
end

struct Program
    buffers::Span{Buffer}
    rounds::Span{Round}
    multiplications::Float64
end

"The entries that the buffers of this `home` take together."
room_for(program::Program, home::Home) =
    maximum(x -> x.home == home ? x.place + x.entries : 0, program.buffers; init=0)

scratch_entries(program::Program) = maximum(program.rounds; init=0) do round
    maximum(task -> sum(task.halves), round.tasks; init=0)
end

function each_stage(f::F, program::Program) where {F}
    for round in program.rounds, task in round.tasks, stage in task.stages
        f(stage)
    end
end

const RECENT_BITS = 12

"Collects a program. What is finished goes to the `kept` memory, and the lists are used again."
struct Writer
    kept::Allocations
    settings::Settings
    limits::Limits
    buffers::Growing{Buffer}
    rounds::Growing{Round}
    tasks::Growing{Task}
    stages::Growing{Stage}
    moves::Growing{ScaledMove}
    axes::Growing{Axis}
    recent_axes::Span{Int32}    # by a hash of some axes, where such last began
    halves::Span{Int}
    multiplications::Span{Float64}
    result::Int     # the buffers of the result and of the first half of the scratch
    scratch::Int
end

function Writer(memory::Allocations, job::Job)
    buffers = Growing{Buffer}(memory)
    foreach(operand -> add!(buffers, Buffer(OPERAND, operand, 0, true)), 1:job.inputs[1].count)
    result = add!(buffers, Buffer(RESULT, 0, 0, true))
    foreach(half -> add!(buffers, Buffer(SCRATCH, half, 0, true)), 1:2)
    return Writer(job.allocations, job.settings, Limits(job), buffers, Growing{Round}(memory),
        Growing{Task}(memory), Growing{Stage}(memory), Growing{ScaledMove}(memory, 1024),
        Growing{Axis}(memory, 4096), repeated(memory, Int32(0), 1 << RECENT_BITS),
        repeated(memory, 0, 2), repeated(memory, 0.0, 1), result, result + 1)
end

Program(writer::Writer) = Program(keep(writer.kept, contents(writer.buffers)),
    keep(writer.kept, contents(writer.rounds)), writer.multiplications[1])

"So many entries are a multiple of the alignment, in any element type."
const ALIGNED_ENTRIES = ALIGNMENT ÷ sizeof(Float32)

"A buffer that gets its place when its size is known."
new_buffer!(writer::Writer, home::Home) = add!(writer.buffers, Buffer(home, 0, 0, true))

"The half of the scratch that does not hold this `buffer`."
other_half(writer::Writer, buffer::Int) = writer.scratch + (buffer == writer.scratch)

"Give a `buffer` room for so many `entries`, in the first gap between the live ones."
function reserve!(writer::Writer, buffer::Int, entries::Int)
    (; home, place), buffers = writer.buffers[buffer], contents(writer.buffers)
    home == RESULT || (entries = aligned(entries, ALIGNED_ENTRIES))
    if home == SCRATCH
        writer.halves[place] = max(writer.halves[place], entries)
        return
    end
    while (obstacle = first_overlap(buffers, home, place, entries)) !== nothing
        place = buffers[obstacle].place + buffers[obstacle].entries
    end
    buffers[buffer] = Buffer(home, place, entries, true)
    return
end

first_overlap(buffers::Span{Buffer}, home::Home, place::Int, entries::Int) = findfirst(buffers) do x
    x.is_live && x.home == home && max(x.place, place) < min(x.place + x.entries, place + entries)
end

function release!(writer::Writer, buffer::Int)
    (; home, place, entries) = writer.buffers[buffer]
    home == SHARED && (writer.buffers[buffer] = Buffer(home, place, entries, false))
    return
end

"""
Append the moves that put a `block` at this `offset`, with these `strides` on its `long` axes, which
are all that may have a side above 1.
"""
@inline function add_moves!(writer::Writer, tensor::Tensor, block::Int, long::Span{Int},
    offset::Int, strides::Span{Int})
    adds = false
    for (; window, origin, factor) in terms_of(tensor, block)
        origin > 0 && (tensor.is_needed[origin] = true)
        first, entries = length(writer.axes) + 1, 1
        room = extend!(writer.axes, max(length(long), INNER_AXES))
        @plain for i in 1:length(room)
            axis = i <= length(long) ? long[end+1-i] : 0
            room[i] = axis == 0 ? Axis(1, 1, 1) : Axis(side_of(tensor.pattern, block, axis),
                stride_of(tensor, window, axis), strides[axis])
            entries *= room[i].side
        end
        # On a GPU the terms of a sum have to take the target's entries in one order.
        count = writer.settings.platform == CPU ? simplify!(room) : merge_axes!(room)
        shorten!(writer.axes, first - 1 + count)
        add!(writer.moves, ScaledMove(tensor.windows[window, 0], offset, entries,
            share_axes!(writer, first), count % Int16, adds, factor))
        tensor.is_scaled && (writer.multiplications[1] += entries)
        adds = true
    end
end

"""
Drop the axes from `first` on if an earlier move of the stage is known to have the same, and return
where they begin. Small blocks have few shapes, and their axes would be most of a plan.
"""
@inline function share_axes!(writer::Writer, first::Int)
    axes, mixed = contents(writer.axes), UInt(0)
    for (; side, source, target) in slice(axes, first:length(axes))
        mixed = (mixed + (side + source << 16 + target << 36) % UInt) * 0x9e3779b97f4a7c15
    end
    slot, count = (mixed >> (64 - RECENT_BITS)) % Int + 1, length(axes) - first + 1
    earlier = Int(writer.recent_axes[slot])
    if 0 < earlier <= first - count && all(i -> axes[earlier+i] === axes[first+i], 0:count-1)
        shorten!(writer.axes, first - 1)
        return earlier % Int32
    end
    return writer.recent_axes[slot] = first % Int32
end

"End a stage with the moves that were added."
function finish_moves!(writer::Writer, source::Int, target::Int)
    length(writer.axes) < typemax(Int32) || refuse_size(length(writer.axes) * TABLE_BYTES_PER_BLOCK)
    length(writer.moves) > 0 && add!(writer.stages, Stage((source, source), target,
        keep(writer.kept, contents(writer.moves)), keep(writer.kept, contents(writer.axes)),
        Span{Product}()))
    shorten!(writer.moves, 0)
    shorten!(writer.axes, 0)
    return
end

nanoseconds(stage::Stage, dtype::DType) =
    sum(move -> move_nanoseconds(move.entries, dtype), stage.moves; init=0.0) +
    sum(x -> product_nanoseconds(x.A, x.B, dtype), stage.products; init=0.0)

function add_task!(writer::Writer, stages::Span{Stage})
    halves, cost = (writer.halves[1], writer.halves[2]), 0.0
    for stage in stages     # A `sum` of sums would not be inferred.
        cost += nanoseconds(stage, writer.settings.dtype)
    end
    isempty(stages) || add!(writer.tasks, Task(keep(writer.kept, stages), halves, cost))
    fill!(writer.halves, 0)
    return
end

"End a task with the stages that were added."
function finish_task!(writer::Writer)
    add_task!(writer, contents(writer.stages))
    shorten!(writer.stages, 0)
    return
end

"Moves of about so many entries make a task of their own."
const TASK_ENTRIES = 2^16

"Make tasks of the stages that were added, which are moves that do not depend on each other."
function share_out!(writer::Writer)
    most = writer.settings.platform == CPU ? TASK_ENTRIES : typemax(Int)
    stages = contents(writer.stages)
    for (position, (; sources, target, moves, axes, products)) in enumerate(stages)
        first, entries = 1, 0
        for last in 1:length(moves)
            entries += moves[last].entries
            last == length(moves) || entries >= most && !moves[last+1].adds || continue
            stages[position] = Stage(sources, target, slice(moves, first:last), axes, products)
            add_task!(writer, slice(stages, position:position))
            first, entries = last + 1, 0
        end
    end
    shorten!(writer.stages, 0)
    return
end

"End a round with the tasks that were added."
function finish_round!(writer::Writer; cleared::Int=0, is_constant::Bool=false)
    (length(writer.tasks) > 0 || cleared > 0) &&
        add!(writer.rounds, Round(keep(writer.kept, contents(writer.tasks)), cleared, is_constant))
    shorten!(writer.tasks, 0)
    return
end
