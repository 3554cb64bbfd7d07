# Where other processes keep the cores busy, a worker loses its core for a time slice of some
# milliseconds, and the caller has to wait for it. A long sweep makes up for that, and a short one
# does not. So stalls run up a debt, which time pays off, and while that is high short sweeps go
# without workers. A few stalls stay free: an idle machine has them too, when it wakes a worker on
# the caller's core.

"In nanoseconds. A shorter stall is no lost slice, and a longer one is several in a long sweep."
const LEAST_STALL, MOST_STALL = 500_000, 6_000_000

"In nanoseconds: the debt that is tolerated, and the estimated time of a sweep that is still short."
const FREE_STALLS, SHORT_SWEEP = 12_000_000, 30_000_000

"Paying off a stall takes so many times its length."
const REPAYMENT = 32

"The `time_ns` at which no debt is left."
const PAID_OFF_AT = Threads.Atomic{Int}(0)

debt(now::Int) = max(PAID_OFF_AT[] - now, 0) ÷ REPAYMENT

const THREAD_CPU_CLOCK = Sys.isapple() ? 16 : 3

function thread_cpu_nanoseconds()
    time = Ref((0, 0))
    ccall(:clock_gettime, Cint, (Cint, Ref{NTuple{2,Int}}), THREAD_CPU_CLOCK, time)
    return 1_000_000_000 * time[][1] + time[][2]
end

"Run a worker's `f()`, and take note if it is held up."
@inline function noting_stalls(f::F) where {F}
    start, cpu_start = time_ns() % Int, thread_cpu_nanoseconds()
    f()
    now = time_ns() % Int
    stall = now - start - (thread_cpu_nanoseconds() - cpu_start)
    stall > LEAST_STALL || return
    PAID_OFF_AT[] = now + REPAYMENT * (min(debt(now), FREE_STALLS) + min(stall, MOST_STALL))
    return
end

is_better_alone(schedule::Schedule) =
    debt(time_ns() % Int) > FREE_STALLS && total_cost(schedule.groups) < SHORT_SWEEP
