# A *hook* is a part of an extension that rests on what a library does not promise. If the library
# has changed there, only that hook is lost: one warning names it, and the library's own code runs.
# One extension cannot import another, so each includes this file.

mutable struct Hook
    const library::Module
    const name::String
    const passed::Set{Any}  # the kinds of input on which it has been checked
    const lock::ReentrantLock
    @atomic fault::Union{String,Nothing}
end

const HOOKS = Hook[]

Hook(library::Module, name::String) =
    last(push!(HOOKS, Hook(library, name, Set{Any}(), ReentrantLock(), nothing)))

is_lost(hook::Hook) = (@atomic hook.fault) !== nothing

first_line(exception) = String(first(split(sprint(showerror, exception), '\n')))
first_line(exception::LoadError) = first_line(exception.error)

warn_of((; library, name, fault)::Hook) =
    @warn "BatchedLinalg leaves `$name` to $library $(pkgversion(library)), which has changed " *
          "there: $fault. Results are not affected. A newer BatchedLinalg may speed it up again."

"Run `define()`, which defines the methods of a `hook` while the extension is compiled."
function attach(define, hook::Hook)
    try
        define()
    catch exception
        exception isa InterruptException && rethrow()
        @atomic hook.fault = first_line(exception)
    end
end

__init__() = foreach(warn_of, filter(is_lost, HOOKS))

"Why `check()` does not hold, or `nothing`."
function fault_in(@nospecialize(check))
    try
        return check() ? nothing : "a tiny input gave another result"
    catch exception
        exception isa InterruptException && rethrow()
        return first_line(exception)
    end
end

"""
Whether the `hook` may serve this `kind` of input. The first time, `check()` tries it on a tiny one.
If that fails, `control()` tries the library's own code. Should that fail too, the input is at
fault, and the hook is kept for the next.
"""
function passes(@nospecialize(check), hook::Hook, @nospecialize(kind), @nospecialize(control))
    is_lost(hook) && return false
    @lock(hook.lock, kind in hook.passed) && return true
    fault = fault_in(check)
    if fault === nothing
        @lock hook.lock push!(hook.passed, kind)
    elseif fault_in(control) === nothing
        (@atomicreplace hook.fault nothing => fault).success && warn_of(hook)
    end
    return fault === nothing
end

"`f(arguments...)`, which is not compiled along with its caller, since it is seldom needed."
seldom(f, arguments...) = Base.inferencebarrier(f)(arguments...)
