# Under juliacall the thread that has the GIL may be in the user's Julia code. To collect or to load
# a package, that waits for every other thread which is marked as running Julia code. So a thread of
# ours must not have that mark while it waits for the GIL.

"Make the C call `f()`, which may wait for the GIL. `f` must be only that call, on plain data."
@inline function in_python(f::F) where {F}
    # A helper may have been sent in with the collector off, so that it starts no collection itself.
    # The user's code can keep the GIL for hours, and has to collect meanwhile.
    was_paused = lets_julia_collect() && Threads.threadid() != 1 && !GC.enable(true)
    state = ccall(:jl_gc_safe_enter, Int8, ())
    result = @inline f()
    ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
    was_paused && GC.enable(false)
    return result
end

"Whether Julia's first thread works in a call without the GIL, and so would stop for a collection."
const FIRST_THREAD_IS_WORKING = Ref(false)

"Return the state that `take_gil` needs."
function release_gil()
    Threads.threadid() == 1 && (FIRST_THREAD_IS_WORKING[] = true)
    return ccall(:PyEval_SaveThread, Ptr{Cvoid}, ())
end

function take_gil(thread_state::Ptr{Cvoid})
    in_python(() -> ccall(:PyEval_RestoreThread, Cvoid, (Ptr{Cvoid},), thread_state))
    Threads.threadid() == 1 && (FIRST_THREAD_IS_WORKING[] = false)
    return nothing
end
