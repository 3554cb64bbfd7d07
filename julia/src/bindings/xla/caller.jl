# XLA as the `Caller` of a job on a GPU.

struct Context
    frame::CallFrame
    workspace::Ptr{Span{UInt8}}  # what is left of the declared one
    "Further memory from XLA's allocator, which the plan cannot foresee: a fallback's, say."
    extras::Ptr{Ptr{Cvoid}}
    errors::Ptr{Ptr{UInt8}}  # where a truncation's go; null once the core has taken that over
    allocations::Allocations
end

struct Extra
    memory::Span{UInt8}
    next::Ptr{Cvoid}
end

"What the vendors' allocators give."
const DEVICE_ALIGNMENT = 256

function serve(address::Ptr{Context}, service::Service, argument::Int)
    context = unsafe_load(address)
    if service == PROVIDE_ERRORS
        errors = unsafe_load(context.errors)
        unsafe_store!(context.errors, C_NULL)
        return Int(errors)
    elseif service == WARN
        text = Ptr{UInt8}(argument)
        @ccall dprintf(2::Cint, "batched_linalg: %s\n"::Cstring; text::Cstring)::Cint
        return 0
    end
    start = Int(take_front!(context.workspace, argument, DEVICE_ALIGNMENT))
    start == 0 || return start
    start = ask_xla(context.frame, MEMORY_ALLOCATE, argument, DEVICE_ALIGNMENT, 0; needed=false)
    start == 0 && return 0
    extra = Extra(Span{UInt8}(Ptr{UInt8}(start), argument), unsafe_load(context.extras))
    unsafe_store!(context.extras, keep(context.allocations, extra))
    return start
end

function free_extras(context::Context)
    link = unsafe_load(context.extras)
    while link != C_NULL
        (; memory, next) = unsafe_load(Ptr{Extra}(link))
        ask_xla(context.frame, MEMORY_FREE, length(memory), Int(memory.data); needed=false)
        link = next
    end
end

as_caller(context::Context) = Caller(c_function(serve, Int, Tuple{Ptr{Context},Service,Int}),
    keep(context.allocations, context), bits(ALLOCATE, PROVIDE_ERRORS, WARN), 0,
    Ptr{Cvoid}(ask_xla(context.frame, STREAM_GET, 0)))
