# What we read of XLA's foreign function interface, version 0. Each struct there begins with its
# size and a pointer to extensions, and later versions only append fields. Before the handler is
# registered, python/batched_linalg/_jax/handler.py holds these against the header of JAX.

struct Extension
    size::Int
    kind::Cint
    next::Ptr{Cvoid}
    metadata::Ptr{Cvoid}  # only in the kind below
end

const METADATA_EXTENSION, EXECUTE_STAGE, INVALID_ARGUMENT = 1, 3, 3

struct Buffer
    size::Int
    extension::Ptr{Cvoid}
    dtype::Cint
    data::Ptr{UInt8}
    rank::Int
    dims::Ptr{Int}
end

dims(buffer::Buffer) = Span{Int}(buffer.dims, buffer.rank)

const U8, F64, C64, C128 = 6, 12, 15, 18

"The others that we declare have entries of 4 bytes."
byte_count(buffer::Buffer) = prod(dims(buffer); init=1) *
    (buffer.dtype == U8 ? 1 : buffer.dtype == C128 ? 16 : buffer.dtype in (F64, C64) ? 8 : 4)

memory_of(buffer::Buffer) = Span{UInt8}(buffer.data, byte_count(buffer))

struct Buffers
    size::Int
    extension::Ptr{Cvoid}
    count::Int
    kinds::Ptr{Cint}
    entries::Ptr{Ptr{Buffer}}
end

"They are sorted by name."
struct Attributes
    size::Int
    extension::Ptr{Cvoid}
    count::Int
    kinds::Ptr{Cint}
    names::Ptr{Cvoid}
    values::Ptr{Ptr{Cvoid}}
end

const ARRAY_ATTRIBUTE, STRING_ATTRIBUTE = 1, 4

struct ArrayAttribute
    dtype::Cint
    count::Int
    data::Ptr{Int}
end

struct CallFrame
    size::Int
    extension::Ptr{Extension}
    api::Ptr{Cvoid}
    context::Ptr{Cvoid}
    stage::Cint
    arguments::Buffers
    results::Buffers
    attributes::Attributes
end

"Buffer number `i`, counted through the arguments and then the results."
buffer_at((; arguments, results)::CallFrame, i::Int) = unsafe_load(i <= arguments.count ?
    unsafe_load(arguments.entries, i) : unsafe_load(results.entries, i - arguments.count))

function attribute(::Type{T}, (; attributes)::CallFrame, position::Int, kind::Int) where {T}
    require(position <= attributes.count && unsafe_load(attributes.kinds, position) == kind,
        "an attribute is missing")
    return unsafe_load(Ptr{T}(unsafe_load(attributes.values, position)))
end

"When it registers a handler, XLA asks for its version and traits. Version 0.1 has all that we use."
function answer_handshake(frame::Ptr{CallFrame})
    extension = unsafe_load(Ptr{Ptr{Extension}}(frame), 2)
    extension != C_NULL && unsafe_load(Ptr{Cint}(extension), 3) == METADATA_EXTENSION ||
        return false
    for (position, value) in zip((7, 8, 9), (0, 1, 0))  # major, minor, traits
        unsafe_store!(Ptr{Cint}(unsafe_load(extension).metadata), value, position)
    end
    return true
end

# The words of XLA's table of functions, counted from 1.
const ERROR_CREATE, STREAM_GET, MEMORY_ALLOCATE, MEMORY_FREE, ORDINAL_GET = 7, 11, 16, 17, 24
const ERROR_DESTROY = 9

"Call a function of XLA's on a struct of these words. Return its answer, and the last word."
function call_api(frame::CallFrame, position::Int, fields::Vararg{Int,N}) where {N}
    arguments = Ref((8 * (N + 2), 0, fields...))
    answer = ccall(unsafe_load(Ptr{Ptr{Cvoid}}(frame.api), position), Ptr{Cvoid}, (Ptr{Cvoid},),
        arguments)
    return answer, arguments[][end]
end

"Ask XLA something about this call. The result is 0 if it fails, unless the answer is `needed`."
function ask_xla(frame::CallFrame, position::Int, fields::Vararg{Int,N}; needed=true) where {N}
    error, result = call_api(frame, position, Int(frame.context), fields...)
    error == C_NULL && return result
    call_api(frame, ERROR_DESTROY, Int(error))
    require(!needed, "XLA names no stream or device")
    return 0
end

new_error(frame::CallFrame, message::Ptr{UInt8}) =
    call_api(frame, ERROR_CREATE, Int(message), INVALID_ARGUMENT)[1]
