# Lets threads that have no block left help with another's. Its thread cuts a loop into parts and
# posts it on a board, from which all take parts until none is left. Nobody waits for a helper to
# come, only for a part that one has taken. The parts depend on the block alone, and so do the bits.

struct Board
    open::Int       # blocks that may still post a loop
    idle::Int       # threads that watch the board
    taken::Int      # whether a loop is posted
    unclaimed::Int  # the parts after the lower half of this, up to its upper half
    unfinished::Int
    run::Ptr{Cvoid}
    closure::Ptr{Cvoid}
    patience::Int   # nanoseconds that may still be lost to helpers who stall
end

const OPEN, IDLE, TAKEN, UNCLAIMED, UNFINISHED, RUN, CLOSURE, PATIENCE = 1:8

struct Crew
    board::Ptr{Board}
end

const ALONE = Crew(C_NULL)

"An older Julia would have to compile a loop's C function on a worker, so there nobody helps."
const SHARES_LOOPS = VERSION >= v"1.12"

"No loop has more parts. Each may need memory of its own."
const MOST_PARTS = 8

"With fewer entries than this, a part of a pass over a matrix is over before a helper has begun."
const PART_ENTRIES = 16384

"A power of two, which suits any number of threads that is one too."
part_count(entries::Int, least::Int=PART_ENTRIES) =
    entries < 2least ? 1 : entries < 4least ? 2 : entries < 8least ? 4 : MOST_PARTS

"Part number `part` of `1:count`."
part_range(count::Int, part::Int, parts::Int) = (part-1)*count÷parts+1:part*count÷parts

"""
A helper that loses its core holds the poster up. With more threads than cores that happens again
and again, and elsewhere seldom. So such waits may take this long, and a quarter of the work so far.
"""
const FIRST_PATIENCE = 300_000

function new_crew(memory::Ptr, open::Int)
    unsafe_store!(Ptr{Board}(memory), Board(open, 0, 0, 0, 0, C_NULL, C_NULL, FIRST_PATIENCE))
    return Crew(memory)
end

@inline word(crew::Crew, field::Int) = Ptr{Int}(crew.board) + (field - 1) * sizeof(Int)
@inline read_word(crew::Crew, field::Int) = unsafe_load(word(crew, field), :acquire)
@inline write_word!(crew::Crew, field::Int, x::Int) = unsafe_store!(word(crew, field), x, :release)
@inline replace_word!(crew::Crew, field::Int, old::Int, new::Int) =
    unsafe_replace!(word(crew, field), old, new, :acquire_release, :acquire).success

@inline function add_to_word!(crew::Crew, field::Int, change::Int)
    while !(old = read_word(crew, field); replace_word!(crew, field, old, old + change))
    end
end

"Tell the helpers that one block has no more loops, or with `dismiss!` that none has."
close_block!(crew::Crew) = add_to_word!(crew, OPEN, -1)
dismiss!(crew::Crew) = crew === ALONE || write_word!(crew, OPEN, 0)

"Run one part, if any is left. From opposite ends, two threads each keep theirs in the cache."
function take_part(crew::Crew, from_front::Bool)
    unclaimed = read_word(crew, UNCLAIMED)
    last, before = divrem(unclaimed, 1 << 32)
    before < last || return false
    if replace_word!(crew, UNCLAIMED, unclaimed, unclaimed + (from_front ? 1 : -1 << 32))
        try
            ccall(Ptr{Cvoid}(read_word(crew, RUN)), Cvoid, (Int, Int), read_word(crew, CLOSURE),
                from_front ? before + 1 : last)
        finally
            add_to_word!(crew, UNFINISHED, -1)
        end
    end
    return true
end

"""
After so many polls in vain, which take some 100 µs, a thread lets others have its core. If that is
busy, it comes back only a time slice later.
"""
const PATIENT_POLLS = 4096

function wait_briefly(polls::Int)
    GC.safepoint()
    polls < PATIENT_POLLS ? ccall(:jl_cpu_pause, Cvoid, ()) : ccall(:sched_yield, Cint, ())
    return polls + 1
end

"Take parts until all blocks are closed."
function help(crew::Crew)
    crew === ALONE && return
    add_to_word!(crew, IDLE, 1)
    polls = 0
    while read_word(crew, OPEN) > 0
        polls = take_part(crew, false) ? 0 : wait_briefly(polls)
    end
end

"Call `f(part)` for `1:parts`, on any threads. `f` captures only plain data, and does not throw."
@inline function in_parts(f::F, crew::Crew, parts::Int) where {F}
    closure = Ref(f)
    GC.@preserve closure begin
        address = Ptr{F}(pointer_from_objref(closure))
        if SHARES_LOOPS && parts > 1 && take_board!(crew)
            post(crew, c_function(run_part, Cvoid, Tuple{Ptr{F},Int}), Int(address), parts)
        else
            foreach(part -> run_part(address, part), 1:parts)
        end
    end
end

"For a loop within another's part. Inference would take the method above for a recursion, and stop."
@inline function in_parts(f::F, ::Nothing, parts::Int) where {F}
    for part in 1:parts
        f(part)
    end
end

"""
`in_parts` for passes over the same memory, every other of which goes `backwards` and so starts on
what the cache still holds. Two threads come from opposite ends, so each turns within its half.
"""
@inline function in_turning_parts(f::F, crew::Crew, parts::Int, backwards::Bool) where {F}
    is_helped = crew !== ALONE && read_word(crew, IDLE) > 0
    turn = !backwards ? 0 : is_helped ? (parts - 1) ÷ 2 : parts - 1
    in_parts(part -> @inline(f(xor(part - 1, turn) + 1)), crew, parts)
end

@noinline run_part(closure::Ptr, part::Int) = (@inline unsafe_load(closure)(part); nothing)

take_board!(crew::Crew) =
    crew !== ALONE && read_word(crew, IDLE) > 0 && replace_word!(crew, TAKEN, 0, 1)

# The closure lies on this thread's stack, so not even Ctrl-C may leave before all parts have ended.
@noinline post(crew::Crew, run::Ptr{Cvoid}, closure::Int, parts::Int) = disable_sigint() do
    start = time_ns()
    write_word!(crew, RUN, Int(run))
    write_word!(crew, CLOSURE, closure)
    write_word!(crew, UNFINISHED, parts)
    write_word!(crew, UNCLAIMED, parts << 32)
    while take_part(crew, true)
    end
    polls, own_end = 0, time_ns()
    while read_word(crew, UNFINISHED) > 0
        polls = wait_briefly(polls)
    end
    worked, waited = (own_end - start) % Int, (time_ns() - own_end) % Int
    patience = read_word(crew, PATIENCE) + worked ÷ 4 - max(waited - 2worked, 0)
    write_word!(crew, PATIENCE, patience)
    patience < 0 ? dismiss!(crew) : write_word!(crew, TAKEN, 0)
    return nothing
end
