# XLA's errors are text, so the message is put together here, without Julia's heap.

"For each status, a format for `snprintf` that takes the block's label and the detail."
const FORMATS = map(collect(instances(Status))) do status
    kind, text = get(Dict(MESSAGES), status, Dict(MESSAGES)[INTERNAL_ERROR])
    replace("$kind: $text", "{block}" => "%1\$s", "{detail}" => "%2\$s") * "%1\$.0s%2\$.0s"
end

"Line number `i` of the `text`, which is empty if it has fewer."
function line_of(text::Span{UInt8}, i::Int)
    first = 1
    for (at, byte) in enumerate(text)
        byte == UInt8('\n') || continue
        (i -= 1) == 0 && return slice(text, first:at-1)
        first = at + 1
    end
    return slice(text, 1:0)
end

"""
Write what the user calls a `block`, counted through all samples from 0. `names` has a line for each
block of a sample, or none if they go by their positions.
"""
function write_label!(label::Span{UInt8}, block::Int, per_sample::Int, samples::Int,
    names::Span{UInt8})
    sample, position = divrem(block, per_sample)
    name, room = line_of(names, position + 1), length(label) - 40
    is_stack = isempty(name) && per_sample == 1
    used = isempty(name) ?
        @ccall(snprintf(label::Ptr{UInt8}, room::Csize_t, "block %ld"::Cstring;
            (is_stack ? sample : position)::Int)::Cint) :
        @ccall(snprintf(label::Ptr{UInt8}, room::Csize_t, "%.*s"::Cstring; length(name)::Cint,
            name::Ptr{UInt8})::Cint)
    samples == 1 || is_stack || @ccall snprintf(pointer(label, min(used + 1, room))::Ptr{UInt8},
        40::Csize_t, " of sample %ld"::Cstring; sample::Int)::Cint
    return nothing
end

"The error for a `status`. That of a block has its label in the place of the report's detail."
function error_for(frame::CallFrame, status::Status, report::Ptr{Report})
    text, detail = Ref{NTuple{2MESSAGE_BYTES,UInt8}}(), Ptr{UInt8}(report + fieldoffset(Report, 3))
    format, label = FORMATS[Int(status)+1], is_per_block(status) ? detail : pointer("a block")
    GC.@preserve text begin
        message = Ptr{UInt8}(pointer_from_objref(text))
        @ccall snprintf(message::Ptr{UInt8}, sizeof(text)::Csize_t, format::Cstring;
            label::Ptr{UInt8}, detail::Ptr{UInt8})::Cint
        return new_error(frame, message)
    end
end
