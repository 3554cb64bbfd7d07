# Arrays cross from Python as an operand, which is one of:
#
#   - a list of NumPy arrays, one per block, read through their C structs;
#   - a tuple (bytes per stride unit, addresses, shapes, strides) with a list entry per array, for
#     other libraries' arrays and for stacks. Axes before a block's own count blocks, last axis
#     fastest. Without strides, the arrays are in C order.

"The view of the last `ndim` of so many `axes`, with `ndim` 1 or 2."
@inline function last_axes(data::Ptr{UInt8}, side::F, step::G, axes::Int, ndim::Int) where {F,G}
    ndim == 1 && return View(data, side(axes), 1, step(axes), 0)
    return View(data, side(axes - 1), side(axes), step(axes - 1), step(axes))
end

function ndarray_view(array::PyObject)
    (; data, ndim, shape, strides) = body(ArrayFields, array)
    return last_axes(data, i -> unsafe_load(shape, i), i -> unsafe_load(strides, i), Int(ndim),
        Int(ndim))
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
    unit, addresses, shapes, strides = ntuple(i -> tuple_item(operand, i), Val(4))
    block = 0
    for item in 1:list_length(addresses)
        shape = list_item(shapes, item)
        axes = tuple_length(shape)
        axes >= ndim || return false
        side(axis) = integer_value(tuple_item(shape, axis))
        step(axis) = list_length(strides) == 0 ?
            prod(side, axis+1:axes; init=element_bytes(dtype)) :
            integer_value(unit) * integer_value(tuple_item(list_item(strides, item), axis))
        any(axis -> side(axis) == 0, 1:axes-ndim) && continue
        first =
            last_axes(Ptr{UInt8}(integer_value(list_item(addresses, item))), side, step, axes, ndim)
        block = visit_stack(f, block, first, side, step, 1, axes - ndim)
    end
    return true
end

"Go through the batch axes `axis:last`. Return the number of the last block that was visited."
function visit_stack(f::F, block::Int, view::View, side::S, step::G, axis::Int,
    last::Int) where {F,S,G}
    count, bytes = axis > last ? (1, 0) : (side(axis), step(axis))
    for index in 0:count-1
        inner = shifted(view, index * bytes)
        if axis < last
            block = visit_stack(f, block, inner, side, step, axis + 1, last)::Int
        else
            f(block += 1, inner)
        end
    end
    return block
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
