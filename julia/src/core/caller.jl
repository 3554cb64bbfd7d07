# Whoever makes a call owns its arrays, and may own its threads. The core asks for these through one
# C function, so nothing below the bindings knows which language is calling.

"""
| Service | Argument | Without it |
|:--|:--|:--|
| `PROVIDE_OUTPUTS`: fill in their operands | the blocks' widths, or null | they were given |
| `FINISH_OUTPUTS`: what that put off, while others work | | |
| `CHECK_INTERRUPT`, between groups | | a call runs to its end |
| `START_WORKERS`, and later `JOIN_WORKERS` | the address of a `Team` | the core's own pool |
| `ALLOCATE` on the GPU; the answer is an address, or 0 | bytes | no GPU |
| `FREE` early. The caller drops the rest after the call | an address | |
| `WARN` the user | a C string | |
| `LOAD_SOLVER`, in the copy that the caller would use | | it is searched for |
| `PROVIDE_ERRORS` of a truncation, at an address on the GPU | how many | the call waits |

Work may still be queued when memory on a GPU is freed, so the allocator has to follow the stream.
"""
@enum(Service::Int, PROVIDE_OUTPUTS, FINISH_OUTPUTS, CHECK_INTERRUPT, START_WORKERS, JOIN_WORKERS,
    ALLOCATE, FREE, WARN, LOAD_SOLVER, PROVIDE_ERRORS)

struct Caller
    "`int64 serve(context, service, argument)`, on the calling thread. A negative answer stops."
    serve::Ptr{Cvoid}
    context::Ptr{Cvoid}
    services::Int  # a bit for each `Service` that it offers
    checks_overlap::Int  # whether the outputs come from the user, and so may overlap
    stream::Ptr{Cvoid}  # the GPU stream on which to work
end

const NOBODY = Caller(C_NULL, C_NULL, 0, 0, C_NULL)

bits(members::Service...) = mapreduce(member -> 1 << Int(member), |, members)
offers(caller::Caller, service::Service) = caller.services & bits(service) != 0

function ask(caller::Caller, service::Service, argument::Union{Int,Ptr}=0)
    offers(caller, service) || return 0
    answer = ccall(caller.serve, Int, (Ptr{Cvoid}, Int, Int), caller.context, Int(service),
        Int(argument))
    return answer < 0 ? fail(CALLER_RAISED) : answer
end

"Have the job's outputs filled in, with these `widths`, and check them before anything is written."
function provide_outputs!(caller::Caller, job::Job, widths::Span{Int}=Table())
    ask(caller, PROVIDE_OUTPUTS, widths.data)
    for (slot, output) in zip(job.description.outputs, job.results.outputs)
        # A tabled operation judges the shapes itself, so as to name the row of its table.
        require(output.ndim == max(length(slot.sides), 2) && (job.description.is_tabled ||
            output.count == block_count(job) &&
            first_misfit(output, slot, job.inputs, widths) == 0), "an output does not fit the job")
    end
    check_alignment(job, job.results.outputs)
    caller.checks_overlap == 0 || check_overlap(job)
    return nothing
end

# Before Julia 1.12 a precompiled `@cfunction` boxes its arguments, which would leak on every call
# from Python. One that is made at run time does not, and nor does a dictionary of `Any`.
const C_FUNCTIONS, C_FUNCTIONS_LOCK = IdDict{Any,Any}(), PollingLock()

c_expression(f, R, Arguments) = :(@cfunction($f, $R, ($(Arguments.parameters...),)))

"The address of `f` as a C function with these types."
@generated function c_function(f::F, ::Type{R}, ::Type{Arguments}) where {F,R,Arguments<:Tuple}
    VERSION >= v"1.12" && return c_expression(F.instance, R, Arguments)
    return :(made_at_run_time(Tuple{F,R,Arguments}))
end

made_at_run_time(key::Type{Tuple{F,R,A}}) where {F,R,A} = exclusively(C_FUNCTIONS_LOCK) do
    haskey(C_FUNCTIONS, key) || (C_FUNCTIONS[key] = eval(c_expression(F.instance, R, A)))
    return C_FUNCTIONS[key]::Ptr{Cvoid}
end
