# Python as the caller of a job. The core works without the GIL and takes it back for these.

struct PythonCaller <: Caller
    thread_state::Ptr{Cvoid}
    "A list: the core appends a list of new NumPy arrays per factor, unless there are `hooks`."
    results::PyObject
    "An object with the methods of `_protocol.Hooks`, or null."
    hooks::PyObject
    outputs_are_given::Bool
    next_signal_check::Ptr{UInt64}
    "Whether `results` still holds owners of shared memory in place of arrays."
    holds_owners::Ptr{Bool}
end

@inline function with_gil(f::F, caller::PythonCaller) where {F}
    ccall(:PyEval_RestoreThread, Cvoid, (Ptr{Cvoid},), caller.thread_state)
    try
        return f()
    finally
        ccall(:PyEval_SaveThread, Ptr{Cvoid}, ())
    end
end

const SIGNAL_CHECK_NANOSECONDS = 100_000_000

"Run `f(caller)` without the GIL."
@inline function without_gil(f::F, allocations::Allocations, results, hooks,
    outputs_are_given) where {F}
    state = allocate(allocations, UInt64, 2)
    state[1], state[2] = time_ns() + SIGNAL_CHECK_NANOSECONDS, 0
    thread_state = ccall(:PyEval_SaveThread, Ptr{Cvoid}, ())
    try
        return f(PythonCaller(thread_state, results, hooks, outputs_are_given, pointer(state, 1),
            Ptr{Bool}(pointer(state, 2))))
    finally
        ccall(:PyEval_RestoreThread, Cvoid, (Ptr{Cvoid},), thread_state)
    end
end

const PROCESS_IS_EXITING = Threads.Atomic{Bool}(false)

"End the calls that other threads are in, with `CALLER_RAISED` but no Python exception."
abandon_calls() = (PROCESS_IS_EXITING[] = true; nothing)

function check_interrupt(caller::PythonCaller)
    PROCESS_IS_EXITING[] && fail(CALLER_RAISED)
    time_ns() < unsafe_load(caller.next_signal_check) && return
    with_gil(() -> ccall(:PyErr_CheckSignals, Cint, ()), caller) == 0 || fail(CALLER_RAISED)
    unsafe_store!(caller.next_signal_check, time_ns() + SIGNAL_CHECK_NANOSECONDS)
    return
end

run_workers(caller::PythonCaller, sweep::Sweep, count::Int) = run_on_pool(caller, sweep, count)

function provide_outputs!(caller::PythonCaller, job::Job, ranks::Span{Int})
    with_gil(caller) do
        caller.hooks == C_NULL ? create_ndarrays!(caller, job, ranks) :
            request_outputs!(caller, job, ranks)
    end
    caller.outputs_are_given && check_overlap(job)
    return nothing
end

# Allocating a small array's memory takes as long as all else about it, so neighbours share some.
# This bounds what one of them can keep alive.
const SHARED_BYTES = 4096

function create_ndarrays!(caller::PythonCaller, job::Job, ranks::Span{Int})
    for factor in returned_factors(job.options.operation)
        list = list_push!(caller.results, ccall(:PyList_New, PyObject, (Int,), 0))
        dtype, views = factor_dtype(job.options.dtype, factor), job.outputs[factor]
        element, ndim = element_bytes(dtype), factor == VALUES ? 1 : 2
        shape(block) = output_shape(job, factor, block, ranks)
        bytes(block) = aligned(prod(shape(block)) * element, 16)
        first = 1
        while first <= length(views)
            last, total = first, bytes(first)
            while last < length(views) && total + bytes(last + 1) <= SHARED_BYTES
                total += bytes(last += 1)
            end
            if first == last
                array = new_ndarray(dtype, ndim, shape(first)...)
                views[first] = ndarray_view(list_push!(list, array))
            else
                owner = list_push!(list, new_ndarray(dtype, 1, total ÷ element, 1))
                data = body(ArrayFields, owner).data
                for block in first:last
                    block == first || list_push!(list, retain(owner))
                    rows, cols = shape(block)
                    views[block] = View(data, rows, cols, cols * element, element)
                    data += bytes(block)
                end
                unsafe_store!(caller.holds_owners, true)
            end
            first = last + 1
        end
    end
end

"Replace each run of one owner by the arrays in its memory."
function finish_outputs!(caller::PythonCaller, job::Job)
    unsafe_load(caller.holds_owners) || return
    unsafe_store!(caller.holds_owners, false)
    with_gil(caller) do
        for (position, factor) in enumerate(returned_factors(job.options.operation))
            list, views, owner = list_item(caller.results, position), job.outputs[factor], C_NULL
            dtype, ndim = factor_dtype(job.options.dtype, factor), factor == VALUES ? 1 : 2
            for (block, view) in enumerate(views)
                item = list_item(list, block)
                block < length(views) && item == list_item(list, block + 1) && (owner = item)
                item == owner || continue
                array = new_ndarray(dtype, ndim, size(view)..., view.data)
                set_base!(array, owner)
                ccall(:PyList_SetItem, Cint, (PyObject, Int, PyObject), list, block - 1, array)
            end
        end
    end
end

# The hooks keep the arrays alive. Their shapes are checked once more before anything is written.
function request_outputs!(caller::PythonCaller, job::Job, ranks::Span{Int})
    operands = call_method(caller.hooks, "outputs", new_bytes(ranks))
    try
        for (position, factor) in enumerate(returned_factors(job.options.operation))
            views, dtype = job.outputs[factor], factor_dtype(job.options.dtype, factor)
            read_operand!(views, list_item(operands, position), dtype, factor == VALUES ? 1 : 2) &&
                all(block -> size(views[block]) == output_shape(job, factor, block, ranks),
                    eachindex(views)) ||
                fail(INTERNAL_ERROR; message="the outputs do not fit the job")
        end
    finally
        release(operands)
    end
end

function allocate_on_device(caller::PythonCaller, bytes::Int)
    return with_gil(caller) do
        reply = call_method(caller.hooks, "allocate", new_integer(bytes))
        address = integer_value(reply)
        release(reply)
        return DevicePointer(address)
    end
end

free_on_device(caller::PythonCaller, address::DevicePointer) =
    with_gil(() -> release(call_method(caller.hooks, "free", new_integer(Int(address)))), caller)

function warn_of_driver(caller::PythonCaller, message::String)
    with_gil(caller) do
        text = ccall(:PyBytes_FromString, PyObject, (Cstring,), message)
        release(call_method(caller.hooks, "warn", text))
    end
end
