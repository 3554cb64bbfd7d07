# Arrays cross from Python in one of three forms:
#
#   - a list of NumPy arrays, one per block, read through their C structs;
#   - a tuple (bytes per stride unit, addresses, shapes, strides) with a list entry per array, for
#     other libraries' arrays and for stacks. Axes before a block's own count blocks, last axis
#     fastest. Without strides, the arrays are in C order;
#   - a tuple (address or NumPy array, bytes of an operand's records), in which each block starts at
#     an offset from that.

"Fill the `operands` from the list `given`, after its first `skipped` items."
read_operands!(operands::Span{Operand}, slots::Vector{Slot}, given::PyObject, skipped::Int, dtype) =
    all(i -> read_operand!(operands[i], list_item(given, skipped + i), slots[i], dtype),
        eachindex(slots))

"Fill `operand` from `given`, and return whether that held just as many blocks that fit the `slot`."
function read_operand!(operand::Operand, given::PyObject, slot::Slot, of_blocks::DType)
    dtype, ndim = slot_dtype(slot, of_blocks), length(slot.sides)
    is_list(given) && return read_ndarrays!(operand, given, dtype, ndim)
    tuple_length(given) == 4 && return read_strided!(operand, given, dtype, ndim)
    owner, records = tuple_item(given, 1), bytes_span(Int, tuple_item(given, 2))
    base = is_ndarray(owner) ? Int(body(ArrayFields, owner).data) : integer_value(owner)
    length(records) == length(words(operand)) || return false
    unsafe_copyto!(operand.records, records.data, length(records))
    foreach(block -> set_start!(operand[block], start_of(operand[block]) + base), 1:operand.count)
    return true
end

function read_ndarrays!(operand::Operand, list::PyObject, dtype::DType, ndim::Int)
    list_length(list) == operand.count || return false
    for block in 1:operand.count
        array = list_item(list, block)
        is_ndarray(array) && body(ArrayFields, array).ndim == ndim && has_dtype(array, dtype) ||
            return false
        (; data, shape, strides) = body(ArrayFields, array)
        set_record!(operand[block], data, i -> unsafe_load(shape, i), i -> unsafe_load(strides, i),
            ndim)
    end
    return true
end

function read_strided!(operand::Operand, given::PyObject, dtype::DType, ndim::Int)
    unit, addresses, shapes, strides = ntuple(i -> tuple_item(given, i), Val(4))
    filled = 0
    for item in 1:list_length(addresses)
        shape = list_item(shapes, item)
        axes = tuple_length(shape)
        side(axis) = integer_value(tuple_item(shape, axis))
        step(axis) = list_length(strides) == 0 ?
            prod(side, axis+1:axes; init=element_bytes(dtype)) :
            integer_value(unit) * integer_value(tuple_item(list_item(strides, item), axis))
        batch_axes = axes - ndim
        axes >= ndim && filled + prod(side, 1:batch_axes; init=1) <= operand.count || return false
        any(axis -> side(axis) == 0, 1:batch_axes) && continue
        set_record!(operand[filled+1], Ptr{UInt8}(integer_value(list_item(addresses, item))),
            axis -> side(batch_axes + axis), axis -> step(batch_axes + axis), ndim)
        # Each batch axis, from the fastest, repeats the records so far at its own stride.
        count = 1
        for axis in batch_axes:-1:1
            bytes, total = step(axis), count * side(axis)
            for block in filled+count+1:filled+total
                earlier = operand[block-count]
                set_record!(operand[block], start_of(earlier) + bytes, i -> sides(earlier)[i],
                    i -> steps(earlier)[i], ndim)
            end
            count = total
        end
        filled += count
    end
    return filled == operand.count
end
