# Where the caller's blocks lie. The core never owns them, and reads them whatever their strides.

@enum DType::Int FLOAT32 FLOAT64 COMPLEX64 COMPLEX128

is_complex(dtype::DType) = dtype >= COMPLEX64
real_dtype(dtype::DType) = DType(Int32(dtype) & Int32(1))
complex_dtype(dtype::DType) = DType(Int32(dtype) | Int32(2))
element_bytes(dtype::DType) = (real_dtype(dtype) == FLOAT32 ? 4 : 8) << is_complex(dtype)
real_bytes(dtype::DType) = element_bytes(real_dtype(dtype))

"Call `f(T)` with the element type as a constant: four static calls, no dynamic dispatch."
@inline function with_eltype(f::F, dtype::DType) where {F}
    # Unless inlined, `f` is not specialized on a type by Julia 1.10, and allocates.
    dtype == FLOAT32 && return @inline f(Float32)
    dtype == FLOAT64 && return @inline f(Float64)
    dtype == COMPLEX64 && return @inline f(ComplexF32)
    return @inline f(ComplexF64)
end

"Where a caller's matrix lies. Strides count bytes. A vector is a matrix of one column."
struct View
    data::Ptr{UInt8}
    rows::Int
    cols::Int
    row_stride::Int
    col_stride::Int
end

const NO_VIEW = View(C_NULL, 0, 0, 0, 0)

column_major(data::Ptr, rows, cols, element) = View(data, rows, cols, element, rows * element)

View(A::VecOrMat) = column_major(pointer(A), size(A, 1), size(A, 2), sizeof(eltype(A)))

Base.size(view::View) = (view.rows, view.cols)
Base.isempty(view::View) = view.rows == 0 || view.cols == 0
Base.transpose(view::View) = View(view.data, view.cols, view.rows, view.col_stride, view.row_stride)

shifted(view::View, bytes::Int) =
    View(view.data + bytes, view.rows, view.cols, view.row_stride, view.col_stride)

@inline address(::Type{T}, view::View, i, j=1) where {T} =
    Ptr{T}(view.data + (i - 1) * view.row_stride + (j - 1) * view.col_stride)

"""
One argument of an operation: a table with a record per block. A record is the block's address, its
`ndim` sides and its `ndim` strides in bytes. `ndim` is at least 2, and then a record is a `View`.
"""
struct Operand
    records::Ptr{Int}
    count::Int
    ndim::Int
end

Operand(views::Span{View}) = Operand(views.data, length(views), 2)
Operand(allocations::Allocations, count::Int, ndim::Int) =
    Operand(allocate(allocations, Int, count * (1 + 2max(ndim, 2))).data, count, max(ndim, 2))

views(operand::Operand) = Span{View}(operand.records, operand.count)
words(operand::Operand) = Span{Int}(operand.records, operand.count * (1 + 2operand.ndim))

"The record of one block of an operand."
struct Record
    words::Ptr{Int}
    ndim::Int
end

@inline Base.getindex((; records, ndim)::Operand, block::Int) =
    Record(records + (block - 1) * (1 + 2ndim) * sizeof(Int), ndim)

start_of(record::Record) = Ptr{UInt8}(unsafe_load(record.words))
set_start!(record::Record, start::Ptr) = unsafe_store!(record.words, Int(start))
sides(record::Record) = Span{Int}(record.words + sizeof(Int), record.ndim)
steps(record::Record) = Span{Int}(record.words + (1 + record.ndim) * sizeof(Int), record.ndim)

"Fill in a block of `ndim` axes. A vector gets a second axis of side 1."
@inline function set_record!(record::Record, start::Ptr, side::F, step::G, ndim::Int) where {F,G}
    set_start!(record, start)
    sides(record)[2], steps(record)[2] = 1, 0
    for axis in 1:ndim
        sides(record)[axis], steps(record)[axis] = side(axis), step(axis)
    end
end
