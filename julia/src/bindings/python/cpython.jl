# The little of CPython's and NumPy's C interfaces that the binding needs. All of it needs the
# GIL. The symbols resolve in the running interpreter.

const PyObject = Ptr{Cvoid}

"Pass on a result of the C API, where null means that a Python exception is pending."
checked(object::PyObject) = object == C_NULL ? fail(CALLER_RAISED) : object

release(object::PyObject) = ccall(:Py_DecRef, Cvoid, (PyObject,), object)
retain(object::PyObject) = (ccall(:Py_IncRef, Cvoid, (PyObject,), object); object)
list_length(list::PyObject) = ccall(:PyList_Size, Int, (PyObject,), list)
list_item(list::PyObject, i::Int) =
    checked(ccall(:PyList_GetItem, PyObject, (PyObject, Int), list, i - 1))
tuple_length(tuple::PyObject) = ccall(:PyTuple_Size, Int, (PyObject,), tuple)
tuple_item(tuple::PyObject, i::Int) =
    checked(ccall(:PyTuple_GetItem, PyObject, (PyObject, Int), tuple, i - 1))

"This may run Python's own collector, and with it any Python code."
new_list() = in_python(() -> ccall(:PyList_New, PyObject, (Int,), 0))

"Append `item`, taking over its reference."
function list_push!(list::PyObject, item::PyObject)
    failed = ccall(:PyList_Append, Cint, (PyObject, PyObject), list, checked(item)) != 0
    release(item)
    failed && fail(CALLER_RAISED)
    return item
end

function bytes_span(::Type{T}, bytes::PyObject) where {T}
    data = checked(ccall(:PyBytes_AsString, Ptr{Cvoid}, (PyObject,), bytes))
    return Span{T}(data, ccall(:PyBytes_Size, Int, (PyObject,), bytes) ÷ sizeof(T))
end

new_bytes(span::Span) =
    ccall(:PyBytes_FromStringAndSize, PyObject, (Ptr{Cvoid}, Int), span.data, bytecount(span))

"`object.method(argument)`, as a new reference. Takes over the argument's."
function call_method(object::PyObject, method::String, argument::PyObject)
    checked(argument)
    name, format = pointer(method), pointer("(N)")
    reply = GC.@preserve method in_python() do
        @ccall PyObject_CallMethod(object::PyObject, name::Ptr{UInt8}, format::Ptr{UInt8};
            argument::PyObject)::PyObject
    end
    return checked(reply)
end

new_integer(value::Int) = ccall(:PyLong_FromSsize_t, PyObject, (Int,), value)
integer_value(object::PyObject) = ccall(:PyLong_AsSsize_t, Int, (PyObject,), object)

struct Interpreter
    header_bytes::Int       # of every object; larger in free-threaded builds
    list_type::PyObject
    array_type::PyObject
    new_array::Ptr{Cvoid}   # PyArray_New
    set_base::Ptr{Cvoid}    # PyArray_SetBaseObject
end

const INTERPRETER = Ref(Interpreter(0, C_NULL, C_NULL, C_NULL, C_NULL))

function Interpreter(header_bytes::Int, list_type::PyObject, numpy_capsule::PyObject)
    table = checked(ccall(:PyCapsule_GetPointer, Ptr{Cvoid}, (PyObject, Ptr{Cchar}), numpy_capsule,
        C_NULL))
    slot(number) = unsafe_load(Ptr{Ptr{Cvoid}}(table), number + 1)
    return Interpreter(header_bytes, list_type, slot(2), slot(93), slot(282))
end

body(::Type{T}, object::PyObject) where {T} =
    unsafe_load(Ptr{T}(object + INTERPRETER[].header_bytes))
type_of(object::PyObject) =
    unsafe_load(Ptr{PyObject}(object + INTERPRETER[].header_bytes - sizeof(PyObject)))
is_list(object::PyObject) = type_of(object) == INTERPRETER[].list_type
is_ndarray(object::PyObject) = type_of(object) == INTERPRETER[].array_type

# The leading fields of NumPy's array and dtype objects, the same in versions 1 and 2.
struct ArrayFields
    data::Ptr{UInt8}
    ndim::Cint
    shape::Ptr{Int}
    strides::Ptr{Int}
    base::PyObject
    descr::PyObject
end

struct DescrFields
    scalar_type::PyObject
    kind::UInt8
    code::UInt8
    byte_order::UInt8
    flags::UInt8
    type_number::Cint
end

numpy_type_number(dtype::DType) = (11, 12, 14, 15)[Int(dtype)+1]

const SWAPPED_ORDER = Base.ENDIAN_BOM == 0x04030201 ? UInt8('>') : UInt8('<')

function has_dtype(array::PyObject, dtype::DType)
    descr = body(DescrFields, body(ArrayFields, array).descr)
    return descr.type_number == numpy_type_number(dtype) && descr.byte_order != SWAPPED_ORDER
end

const NUMPY_C_ARRAY_FLAGS = 0x0501

"A new array in C order of the first `ndim` sides of `shape`, over `data` if that is not null."
function new_ndarray(dtype::DType, ndim::Int, shape, data::Ptr{UInt8}=Ptr{UInt8}(0))
    return checked(ccall(INTERPRETER[].new_array, PyObject,
        (PyObject, Cint, Ptr{Int}, Cint, Ptr{Int}, Ptr{Cvoid}, Cint, Cint, PyObject),
        INTERPRETER[].array_type, ndim, shape, numpy_type_number(dtype), C_NULL, data, 0,
        data == C_NULL ? 0 : NUMPY_C_ARRAY_FLAGS, C_NULL))
end

"Let `array` keep the `owner` of its memory alive."
function set_base!(array::PyObject, owner::PyObject)
    retain(owner)
    ccall(INTERPRETER[].set_base, Cint, (PyObject, PyObject), array, owner) == 0 ||
        fail(CALLER_RAISED)
    return nothing
end
