# Arrays cross from Python as an operand, which is one of:
#
#   - a list of NumPy arrays, one per block, read through their C structs;
#   - bytes of int64 records (address, bytes per stride unit, ndim, shape..., strides...), for other
#     libraries' arrays and for stacks. Axes before a block's own count blocks, last axis fastest.

"The view of the last `ndim` axes, 1 or 2, of an array."
function last_axes(data::Ptr{UInt8}, shape::Span{Int}, strides::Span{Int}, unit::Int, ndim::Int)
    ndim == 1 && return View(data, shape[end], 1, unit * strides[end], 0)
    return View(data, shape[end-1], shape[end], unit * strides[end-1], unit * strides[end])
end

function ndarray_view(array::PyObject)
    (; data, ndim, shape, strides) = body(ArrayFields, array)
    return last_axes(data, Span{Int}(shape, ndim), Span{Int}(strides, ndim), 1, Int(ndim))
end

"Call `f` with the view of each block. Return false on meeting an array that does not fit."
function foreach_view(f::F, operand::PyObject, dtype::DType, ndim::Int) where {F}
    if is_list(operand)
        for block in 1:list_length(operand)
            array = list_item(operand, block)
            is_ndarray(array) && body(ArrayFields, array).ndim == ndim && has_dtype(array, dtype) ||
                return false
            f(block, ndarray_view(array))
        end
        return true
    end
    words, position, block = bytes_span(Int, operand), 1, 0
    while position <= length(words)
        data, unit, axes = Ptr{UInt8}(words[position]), words[position+1], words[position+2]
        axes >= ndim || return false
        shape = slice(words, position+3:position+2+axes)
        strides = slice(words, position+3+axes:position+2+2axes)
        for number in 0:prod(slice(shape, 1:axes-ndim))-1
            offset, rest = 0, number
            for axis in axes-ndim:-1:1
                rest, index = divrem(rest, shape[axis])
                offset += index * strides[axis] * unit
            end
            f(block += 1, last_axes(data + offset, shape, strides, unit, ndim))
        end
        position += 3 + 2axes
    end
    return true
end

"Fill `views` from `operand`, and return whether that held just as many fitting blocks."
function read_operand!(views::Span{View}, operand::PyObject, dtype::DType, ndim::Int)
    missing_view = View(C_NULL, -1, -1, 0, 0)
    isempty(views) || (views[end] = missing_view)
    fits = foreach_view(operand, dtype, ndim) do block, view
        block <= length(views) || fail(INTERNAL_ERROR; message="an operand has too many blocks")
        views[block] = view
    end
    return fits && (isempty(views) || views[end] !== missing_view)
end
