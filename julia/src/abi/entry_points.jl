# The C functions that Python calls. Each is entered with the GIL and takes the same arguments:
#
#     request    bytes of a `Request`
#     inputs     an operand
#     rule       a list of the bytes of a `RuleLimits` and of the rule's four arrays, or empty
#     hooks      see `PythonCaller`; read only if the request says so
#     results    a list to append to; after a failure its last item is (index, detail, message),
#                or after a fault of blocks the bytes of every block's status
#
# and returns a `Status`. python/batched_linalg/_protocol.py is the other side.

struct Request
    operation::Int
    dtype::Int      # -1: that of the first NumPy array
    driver::Int
    fix_gauge::Int
    threads::Int
    triangle::Int
    gives_nan::Int
    blocks::Int
    outputs::Int    # 0: the core creates them, 1: the hooks do, 2: the hooks hold the user's
    platform::Int
    ordinal::Int
    stream::Ptr{Cvoid}
end

Device(request::Request) = Device(Platform(request.platform), request.ordinal, request.stream)

struct RuleLimits
    limits::NTuple{6,Float64}
    grow::Int
    normalize::Int
    absorb::Int
end

function read_rule(rule::PyObject)
    list_length(rule) == 0 && return NO_RULE
    (; limits, grow, normalize, absorb) = bytes_span(RuleLimits, list_item(rule, 1))[1]
    floats(i) = bytes_span(Float64, list_item(rule, i))
    return Rule(limits..., grow != 0, normalize != 0, Absorb(absorb), floats(2), floats(3),
        floats(4), bytes_span(Int, list_item(rule, 5)))
end

function request_dtype(request::Request, inputs::PyObject)
    request.dtype >= 0 && return DType(request.dtype)
    if request.blocks > 0 && is_ndarray(list_item(inputs, 1))
        for dtype in (COMPLEX128, FLOAT32, COMPLEX64)
            has_dtype(list_item(inputs, 1), dtype) && return dtype
        end
    end
    return FLOAT64
end

"""
Run `f(request, options, views, allocations)` with the collector off, and let no exception out.
`f` returns the status table of its blocks, or nothing.
The collector is switched under the GIL, so that no Julia code of the user's is collecting then.
"""
@inline function serve_request(f::F, bytes::PyObject, inputs::PyObject, ndim::Int,
    results::PyObject) where {F}
    collecting = GC.enable(false)
    try
        adopt_process()
        request = bytes_span(Request, bytes)[1]
        options = Options(Operation(request.operation), request_dtype(request, inputs),
            Driver(request.driver), request.fix_gauge != 0, request.threads,
            Triangle(request.triangle), request.gives_nan != 0)
        return with_allocations() do allocations
            views = allocate(allocations, View, request.blocks)
            # Routine, so not an exception, which would leave garbage that is never collected.
            read_operand!(views, inputs, options.dtype, ndim) || return NEEDS_CONVERSION
            status = f(request, options, views, allocations)
            fault = status === nothing || options.gives_nan ? SUCCESS : first_fault(status)
            fault == SUCCESS || list_push!(results, new_bytes(status::Span{Status}))
            return fault
        end
    catch error
        if error isa Failure
            status = report(error.status, error.index, error.detail, error.message, results)
            recycle(error)
            return status
        end
        error isa OutOfMemoryError && return report(OUT_OF_MEMORY, 0, 0, "", results)
        name = ccall(:jl_typeof_str, Ptr{UInt8}, (Any,), error)
        return report(INTERNAL_ERROR, 0, 0, unsafe_string(name), results)
    finally
        GC.enable(collecting)
    end
end

function report(status::Status, index::Int, detail::Int, message::String, results::PyObject)
    status == CALLER_RAISED && return CALLER_RAISED
    item = GC.@preserve message @ccall Py_BuildValue("nny"::Cstring; index::Int, detail::Int,
        pointer(message)::Ptr{UInt8})::PyObject
    item == C_NULL || ccall(:PyList_Append, Cint, (PyObject, PyObject), results, item)
    release(item)
    return status
end

"Appends the factors, unless hooks provide them, and after a truncation the bytes of the errors."
function factorize_entry(bytes::PyObject, inputs::PyObject, rule::PyObject, hooks::PyObject,
    results::PyObject)
    return serve_request(bytes, inputs, 2, results) do request, options, views, allocations
        job, limits = Job(options, views, allocations), read_rule(rule)
        used_hooks = request.outputs == 0 ? C_NULL : hooks
        errors = without_gil(allocations, results, used_hooks, request.outputs == 2) do caller
            execute(caller, job, limits, Device(request), HostTuning())
        end
        is_truncating(options.operation) && list_push!(results, new_bytes(errors))
        job.status
    end
end

"Takes spectra, and appends the bytes of the ranks and of the errors."
function ranks_entry(bytes::PyObject, inputs::PyObject, rule::PyObject, ::PyObject,
    results::PyObject)
    return serve_request(bytes, inputs, 1, results) do _, options, spectra, allocations
        status = successes(allocations, length(spectra))
        decision = decide(read_rule(rule), spectra, status, options, allocations)
        list_push!(results, new_bytes(decision.ranks))
        list_push!(results, new_bytes(decision.errors))
        status
    end
end

"Takes shapes without addresses, and appends the workspace, the flops and the bytes of the rows."
function plan_entry(bytes::PyObject, inputs::PyObject, ::PyObject, ::PyObject, results::PyObject)
    return serve_request(bytes, inputs, 2, results) do request, options, views, allocations
        summary = summarize(Job(options, views, allocations), Device(request), HostTuning())
        list_push!(results, new_integer(summary.workspace_bytes))
        list_push!(results, ccall(:PyFloat_FromDouble, PyObject, (Float64,), summary.flops))
        list_push!(results, new_bytes(summary.rows))
        nothing
    end
end

struct SavedFactors
    addresses::NTuple{3,Ptr{UInt8}}     # of all U, all S and all Vh, each end to end in C order
    broadening::Float64
end

"""
Fills the inputs with the gradients of SVDs. In place of a rule it takes the bytes of `SavedFactors`
and an operand of cotangents per factor, in which an empty array stands for zeros.
"""
function pullback_entry(bytes::PyObject, inputs::PyObject, given::PyObject, ::PyObject,
    results::PyObject)
    return serve_request(bytes, inputs, 2, results) do _, options, views, allocations
        job = Job(options, views, allocations)
        factors = Outputs(allocations, options.operation, length(views))
        saved = bytes_span(SavedFactors, list_item(given, 1))[1]
        for factor in (LEFT, VALUES, RIGHT)
            lay_end_to_end!(job, factor, saved.addresses[Int(factor)])
            read_operand!(factors[factor], list_item(given, Int(factor) + 1),
                factor_dtype(options.dtype, factor), factor == VALUES ? 1 : 2) ||
                fail(INTERNAL_ERROR; message="the cotangents do not fit the job")
        end
        without_gil(allocations, results, C_NULL, false) do caller
            pull_back_on_cpu!(caller, job, Cotangents(factors, saved.broadening), HostTuning())
        end
        nothing
    end
end

macro entry_points()
    pointer(name) = :(@cfunction($name, Status, (PyObject, PyObject, PyObject, PyObject, PyObject)))
    names = (:factorize_entry, :ranks_entry, :plan_entry, :pullback_entry)
    return esc(Expr(:tuple, map(pointer, names)...))
end

const ENTRY_POINTS = Ref((C_NULL, C_NULL, C_NULL, C_NULL))

"""
Learn the interpreter's layout, and write the addresses of the entry points and of `FORK_BARRIER`
into `table`. Python calls this once, with the GIL, whichever way Julia was started.
"""
function connect(table::Ptr{Ptr{Cvoid}}, header_bytes::Int, list_type::PyObject,
    numpy_capsule::PyObject)
    INTERPRETER[] = Interpreter(header_bytes, list_type, numpy_capsule)
    addresses = (ENTRY_POINTS[]..., pointer_from_objref(FORK_BARRIER))
    unsafe_store!(Ptr{typeof(addresses)}(table), addresses)
    return REGISTER_BYTES
end

function connect_pointer()
    # Before 1.12 a precompiled `@cfunction` boxes its arguments, which would leak on every call.
    ENTRY_POINTS[] = @static VERSION < v"1.12" ? eval(:(@entry_points)) : @entry_points
    return @cfunction(connect, Int, (Ptr{Ptr{Cvoid}}, Int, PyObject, PyObject))
end

"Write the address of `connect` to `address`."
publish_connect(address::UInt) =
    (unsafe_store!(Ptr{Ptr{Cvoid}}(address), connect_pointer()); nothing)
