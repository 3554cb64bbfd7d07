"""
Guards code that never yields and calls nothing back. Unlike Julia's own locks it needs no
scheduler, which an embedded Julia does not run.
"""
mutable struct PollingLock
    @atomic locked::Bool
end

PollingLock() = PollingLock(false)

"Sleep briefly, while waiting for another thread."
function pause()
    ccall(:usleep, Cint, (Cuint,), 20)
    GC.safepoint()
end

"Most holders leave within so many polls, which is sooner than a sleep would end."
const EAGER_POLLS = 100

"Run `f()` with the lock, which is released on every way out. Ctrl-C waits until then."
@inline function exclusively(f::F, lock::PollingLock) where {F}
    return disable_sigint() do
        polls = 0
        while @atomicswap :acquire lock.locked = true
            (polls += 1) <= EAGER_POLLS ? ccall(:sched_yield, Cint, ()) : pause()
        end
        try
            f()
        finally
            reset!(lock)
        end
    end
end

"Release the lock. After a fork, its holder does not exist."
reset!(lock::PollingLock) = (@atomic :release lock.locked = false; nothing)
