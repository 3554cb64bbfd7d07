"""
The fast way from Python to the C boundary: it reads lists of arrays and creates NumPy's through
their C interfaces. It is the only Julia that touches Python objects, and
python/batched_linalg/_call/protocol.py is the other side.
"""
module PythonBinding

import ..CApi, ..XlaBinding
using ..Jobs: Allocations, Caller, DType, Description, Operand, Results, Service, Settings, Slot,
    Span, Summary, Table, ALLOCATE, BAD_REQUEST, CALLER_RAISED, CHECK_INTERRUPT, FINISH_OUTPUTS,
    FLOAT64, FREE, LOAD_SOLVER, NEEDS_CONVERSION, PROVIDE_ERRORS, PROVIDE_OUTPUTS, SAME, SUCCESS,
    WARN, aligned, allocate, bits, bytecount, c_function, element_bytes, fail, is_per_block, keep,
    new_operands, require, set_record!, set_shapes!, set_start!, sides, slot_dtype, start_of, steps,
    width_count, with_allocations, words
using ..CpuRuntime: FORK_BARRIER, WORKERS
using ..Operations: DESCRIPTIONS
using ..CApi: Report, FAULT_ACTION, description_at, entered, json, layout, lets_julia_collect,
    read_options, reporting

include("gil.jl")
include("cpython.jl")
include("operands.jl")
include("caller.jl")

"Who makes the outputs. With the last two the job is only planned, and that plan freed or kept."
@enum OutputSource::Int FROM_CORE FROM_HOOKS FROM_USER NO_OUTPUTS KEEP_PLAN

struct Request
    operation::Int
    blocks::Int
    other_blocks::Int   # of each further input, and then of each output; if negative, `blocks`
    output_blocks::Int
    plan::Ptr{CApi.PlannedJob}  # one that was kept, or null
    source::OutputSource
    settings::Settings  # a negative dtype stands for that of the first NumPy array that is `SAME`
    stream::Ptr{Cvoid}
end

function with_dtype(settings::Settings, description::Description, operands::PyObject)
    Int(settings.dtype) >= 0 && return settings
    position = something(findfirst(slot -> slot.element == SAME, description.inputs), 1)
    given = list_item(operands, position)
    first = list_length(given) > 0 ? list_item(given, 1) : C_NULL
    dtype = FLOAT64
    first != C_NULL && is_ndarray(first) && for candidate in instances(DType)
        has_dtype(first, candidate) && (dtype = candidate)
    end
    return Settings(settings; dtype)
end

"""
Plan, execute and free, and return the status. Python makes this a built-in function, which costs a
tenth of a call through ctypes. It takes the bytes of a `Request`, a list of the inputs and maybe
the outputs, the bytes of the options, the hooks, and a list to append to:

- after a run, any outputs that the core has made, and then any ranks and errors as bytes;
- after planning alone, the bytes of the `Summary`, of its three tables and of the plan's address;
- after a fault of blocks, the bytes of their status, and after any other those of the `Report`.
"""
function call(::PyObject, arguments::Ptr{NTuple{5,PyObject}}, count::Int)
    count == 5 || return new_integer(Int(BAD_REQUEST))
    (request, inputs, options, hooks, results), room = unsafe_load(arguments), Ref{Report}()
    report = Ptr{Report}(pointer_from_objref(room))
    GC.@preserve room entered() do
        status = reporting(report) do
            with_allocations() do allocations
                call(bytes_span(Request, request)[1], inputs, options, hooks, results, report,
                    allocations)
            end
        end
        if !is_per_block(status) && status != NEEDS_CONVERSION && status != CALLER_RAISED
            item = new_bytes(Span{Report}(report, 1))
            item == C_NULL || ccall(:PyList_Append, Cint, (PyObject, PyObject), results, item)
            release(item)
        end
        has_raised = status != SUCCESS && ccall(:PyErr_Occurred, PyObject, ()) != C_NULL
        return has_raised ? C_NULL : new_integer(Int(status))
    end
end

function call(request::Request, given::PyObject, options::PyObject, hooks::PyObject,
    appended::PyObject, report::Ptr{Report}, allocations::Allocations)
    (; operation, blocks, source), description = request, description_at(request.operation)
    settings = with_dtype(request.settings, description, given)
    counted(count) = count < 0 ? blocks : count
    inputs = new_operands(allocations, description.inputs, blocks, counted(request.other_blocks))
    results =
        Results(allocations, description, blocks, settings.groups, counted(request.output_blocks))
    has_outputs, only_plans = list_length(given) > length(inputs), source >= NO_OUTPUTS
    # Routine, so not an exception.
    read_operands!(inputs, description.inputs, given, 0, settings.dtype) || return NEEDS_CONVERSION
    require(!has_outputs || read_operands!(results.outputs, description.outputs, given,
        length(inputs), settings.dtype), "an output does not fit the job")
    tables = request.plan != C_NULL ? Span{Table}() :
        read_options(bytes_span(Int, options), length(description.options), allocations)
    summary = only_plans ? allocate(allocations, Summary, 1) : Span{Summary}()
    state = allocate(allocations, UInt64, 2)
    state[1], state[2] = time_ns() + SIGNAL_CHECK_NANOSECONDS, 0
    handle, context = keep(allocations, request.plan), allocate(allocations, Context, 1)
    caller = keep(allocations, Caller(c_function(serve, Int, Tuple{Ptr{Context},Service,Int}),
        context.data, has_outputs ? SERVICES & ~bits(PROVIDE_OUTPUTS) : SERVICES,
        source == FROM_USER, request.stream))
    kept_settings, kept_results = keep(allocations, settings), keep(allocations, results)

    thread_state = release_gil()
    context[1] = Context(thread_state, appended, source == FROM_CORE ? C_NULL : hooks, operation,
        settings.dtype, inputs, results.outputs, state)
    status = request.plan != C_NULL ? SUCCESS :
        CApi.plan(operation, kept_settings, tables.data, inputs.data, summary.data, handle, report)
    if status == SUCCESS && !only_plans
        planned = CApi.for_threads(unsafe_load(unsafe_load(handle)), settings.threads)
        status = CApi.execute(keep(allocations, planned), inputs.data, kept_results, caller, report)
    end
    take_gil(thread_state)

    try
        append(spans...) = foreach(span -> list_push!(appended, new_bytes(span)), spans)
        if status == SUCCESS && only_plans
            (; rows, widths, placement) = summary[1]
            append(summary, rows, widths, placement, Span(handle, 1))
        elseif status == SUCCESS
            # An operation need not have asked for this while it worked.
            state[2] == 0 || serve_with_gil(context[1], FINISH_OUTPUTS, 0)
            description.truncates && append(results.ranks, results.errors)
        elseif is_per_block(status)
            append(results.status)
        end
    finally
        request.plan != C_NULL || source == KEEP_PLAN || CApi.free(unsafe_load(handle))
    end
    return status
end

"Learn the interpreter's layout. Python calls this once, with the GIL, and gets the fork barrier."
function connect(header_bytes::Int, list_type::PyObject, numpy_capsule::PyObject)
    INTERPRETER[] = Interpreter(header_bytes, list_type, numpy_capsule)
    return pointer_from_objref(FORK_BARRIER)
end

"""
Let the user's Julia code collect during calls. Write two addresses to `reply`, for
python/batched_linalg/_runtime/collector.py.
"""
function share_collector(fault_action::UInt, reply::UInt)
    FAULT_ACTION[] = Ptr{Cvoid}(fault_action)
    unsafe_store!(Ptr{NTuple{2,Ptr{Cvoid}}}(reply),
        (pointer_from_objref(FIRST_THREAD_IS_WORKING), pointer_from_objref(WORKERS)))
    return nothing
end

"XLA's handler, for a Julia that collects. There XLA's threads hand their calls to Python's."
handle_with_gil(frame::Ptr{XlaBinding.CallFrame}) = entered() do
    thread_state = release_gil()
    error = XlaBinding.handle(frame)
    take_gil(thread_state)
    return error
end

const DESCRIPTION =
    json((; layouts=map(layout, (OutputSource, Request, XlaBinding.Header, XlaBinding.Piece))))

describe() = pointer(DESCRIPTION)

const ENTRY_POINTS = Ref(ntuple(Returns(C_NULL), 10))

"The address of a table with the C boundary's four functions, this module's four, and XLA's two."
function entry_points()
    ENTRY_POINTS[] = (CApi.entry_points()..., c_function(describe, Ptr{UInt8}, Tuple{}),
        c_function(connect, Ptr{Cvoid}, Tuple{Int,PyObject,PyObject}),
        c_function(call, PyObject, Tuple{PyObject,Ptr{NTuple{5,PyObject}},Int}),
        c_function(handle_with_gil, Ptr{Cvoid}, Tuple{Ptr{XlaBinding.CallFrame}}),
        XlaBinding.entry_points()...)
    return pointer_from_objref(ENTRY_POINTS)
end

publish_entry_points(address::UInt) =
    (unsafe_store!(Ptr{Ptr{Cvoid}}(address), entry_points()); nothing)

end
