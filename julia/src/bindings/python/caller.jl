# Python as the `Caller` of a job. The core works without the GIL, and takes it back for these.

struct Context
    thread_state::Ptr{Cvoid}
    "A list: a list of new NumPy arrays is appended per output, unless there are `hooks`."
    results::PyObject
    hooks::PyObject  # a `_call.outputs.OutputHooks`, or null
    operation::Int
    dtype::DType
    inputs::Span{Operand}
    outputs::Span{Operand}
    "When to look for signals next, and whether `results` holds owners in place of arrays."
    state::Span{UInt64}
end

const SERVICES = bits(PROVIDE_OUTPUTS, FINISH_OUTPUTS, CHECK_INTERRUPT, ALLOCATE, FREE, WARN,
    LOAD_SOLVER, PROVIDE_ERRORS)
const SIGNAL_CHECK_NANOSECONDS = 100_000_000
const PROCESS_IS_EXITING = Threads.Atomic{Bool}(false)

"End the calls that other threads are in, with `CALLER_RAISED` but no Python exception."
abandon_calls() = (PROCESS_IS_EXITING[] = true; nothing)

# A failure passes through the C call, since all frames between here and its handler are Julia's.
function serve(address::Ptr{Context}, service::Service, argument::Int)
    context = unsafe_load(address)
    PROCESS_IS_EXITING[] && return -1
    service == CHECK_INTERRUPT && time_ns() < context.state[1] && return 0
    service == FINISH_OUTPUTS && context.state[2] == 0 && return 0
    take_gil(context.thread_state)
    try
        return serve_with_gil(context, service, argument)
    finally
        release_gil()
    end
end

function serve_with_gil(context::Context, service::Service, argument::Int)
    (; hooks, state), description = context, DESCRIPTIONS[context.operation]
    slots = description.outputs
    if service == CHECK_INTERRUPT
        state[1] = time_ns() + SIGNAL_CHECK_NANOSECONDS
        return Int(in_python(() -> ccall(:PyErr_CheckSignals, Cint, ())))
    elseif service == PROVIDE_OUTPUTS
        count = argument == 0 ? 0 : width_count(description, context.outputs[1])
        widths = Span{Int}(Ptr{Int}(argument), count)
        hooks == C_NULL ? create_ndarrays!(context, slots, widths) :
            request_outputs!(context, slots, widths)
    elseif service == FINISH_OUTPUTS
        state[2] = 0
        replace_owners!(context, slots)
    elseif service == WARN
        text = ccall(:PyBytes_FromString, PyObject, (Ptr{UInt8},), Ptr{UInt8}(argument))
        release(call_method(hooks, "warn", text))
    else
        name = service == ALLOCATE ? "allocate" : service == FREE ? "free" :
            service == LOAD_SOLVER ? "load_solver" : "provide_errors"
        reply = call_method(hooks, name, new_integer(argument))
        answer = service == ALLOCATE || service == PROVIDE_ERRORS ? integer_value(reply) : 0
        release(reply)
        return answer
    end
    return 0
end

# Allocating a small array's memory takes as long as all else about it, so neighbours share some.
# This bounds what one of them can keep alive.
const SHARED_BYTES = 4096

function create_ndarrays!(context::Context, slots::Vector{Slot}, widths::Span{Int})
    for (slot, output) in zip(slots, context.outputs)
        list = list_push!(context.results, new_list())
        dtype, first = slot_dtype(slot, context.dtype), 1
        set_shapes!(output, slot, context.dtype, context.inputs, widths)
        bytes(block) = aligned(sides(output[block])[1] * steps(output[block])[1], 16)
        while first <= output.count
            last, total = first, bytes(first)
            while last < output.count && total + bytes(last + 1) <= SHARED_BYTES
                total += bytes(last += 1)
            end
            owner = list_push!(list, first == last ?
                new_ndarray(dtype, length(slot.sides), sides(output[first])) :
                new_ndarray(dtype, 1, Ref(total ÷ element_bytes(dtype))))
            data = body(ArrayFields, owner).data
            for block in first:last
                block == first || list_push!(list, retain(owner))
                set_start!(output[block], data)
                data += bytes(block)
            end
            first == last || (context.state[2] = 1)
            first = last + 1
        end
    end
end

"Replace each run of one owner by the arrays in its memory."
function replace_owners!(context::Context, slots::Vector{Slot})
    for (position, (slot, output)) in enumerate(zip(slots, context.outputs))
        list, owner = list_item(context.results, position), C_NULL
        for block in 1:output.count
            item = list_item(list, block)
            block < output.count && item == list_item(list, block + 1) && (owner = item)
            item == owner || continue
            array = new_ndarray(slot_dtype(slot, context.dtype), length(slot.sides),
                sides(output[block]), start_of(output[block]))
            set_base!(array, owner)
            ccall(:PyList_SetItem, Cint, (PyObject, Int, PyObject), list, block - 1, array)
        end
    end
end

# The hooks keep the arrays alive.
function request_outputs!(context::Context, slots::Vector{Slot}, widths::Span{Int})
    given = call_method(context.hooks, "outputs", new_bytes(widths))
    try
        require(read_operands!(context.outputs, slots, given, 0, context.dtype),
            "an output does not fit the job")
    finally
        release(given)
    end
end
