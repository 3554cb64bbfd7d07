# A tile is a matrix in scratch memory. With `Lanes` as entries it holds a block per lane.

"A matrix of `V` in a kernel's scratch, with the fields `rows` and `cols`."
abstract type Scratch{V} end

"Strides count bytes, so transposing costs nothing."
struct Tile{V} <: Scratch{V}
    data::Ptr{V}
    rows::Int
    cols::Int
    row_stride::Int
    col_stride::Int
end

@inline function carve(arena::Arena, ::Type{V}, rows::Int, cols::Int) where {V}
    # A column stride with few factors of two spreads a row over the cache's sets.
    height = lane_count(V) > 1 ? rows | 1 : rows + (rows % 128 == 0 ? 8 : 0)
    return Tile{V}(carve(arena, V, height * cols).data, rows, cols, sizeof(V), height * sizeof(V))
end

"One of the caller's matrices."
Tile(::Type{T}, X::View) where {T} = Tile{T}(X.data, X.rows, X.cols, X.row_stride, X.col_stride)

Base.eltype(::Scratch{V}) where {V} = V
Base.size(A::Scratch) = (A.rows, A.cols)
Base.transpose(A::Tile{V}) where {V} = Tile{V}(A.data, A.cols, A.rows, A.col_stride, A.row_stride)
Base.cconvert(::Type{<:Ptr}, A::Tile) = A.data

leading_dimension(A::Tile{V}) where {V} = max(A.col_stride ÷ sizeof(V), 1)

@inline function Base.pointer(A::Tile, i::Int, j::Int)
    CHECK_BOUNDS && (1 <= i <= A.rows && 1 <= j <= A.cols || throw(BoundsError(A, (i, j))))
    return A.data + (i - 1) * A.row_stride + (j - 1) * A.col_stride
end

@inline Base.getindex(A::Tile, i::Int, j::Int) = unsafe_load(pointer(A, i, j))
@inline Base.setindex!(A::Tile{V}, x::V, i::Int, j::Int) where {V} =
    unsafe_store!(pointer(A, i, j), x)

"`A[i:end, j:end]`, which may be empty."
@inline trailing(A::Tile{V}, i::Int, j::Int) where {V} =
    Tile{V}(A.data + (i - 1) * A.row_stride + (j - 1) * A.col_stride,
        A.rows - i + 1, A.cols - j + 1, A.row_stride, A.col_stride)

"`A[1:rows, 1:cols]`."
@inline function leading(A::Tile{V}, rows::Int, cols::Int) where {V}
    CHECK_BOUNDS && (rows <= A.rows && cols <= A.cols || throw(BoundsError(A, (rows, cols))))
    return Tile{V}(A.data, rows, cols, A.row_stride, A.col_stride)
end

"Column `j` of a tile that is not transposed, in a form whose loops the compiler vectorizes."
@inline column(A::Tile{V}, j::Int) where {V} = Span{V}(pointer(A, 1, j), A.rows)

function set_diagonal!(A::Tile{V}, diagonal::V) where {V}
    @plain for j in 1:A.cols, i in 1:A.rows
        A[i, j] = zero(V)
    end
    foreach(j -> A[j, j] = diagonal, 1:min(A.rows, A.cols))
end

set_zero!(A::Tile{V}) where {V} = set_diagonal!(A, zero(V))
set_identity!(A::Tile{V}) where {V} = set_diagonal!(A, embed(V, one(real(V))))

"Make `X` the real matrix `B` in its leading corner and the identity elsewhere."
function set_extended!(X::Tile{V}, B::Tile) where {V}
    @plain for j in 1:X.cols, i in 1:X.rows
        X[i, j] = embed(V, i <= B.rows && j <= B.cols ? B[i, j] : real(V)(i == j))
    end
end

@inline function scale_column!(A::Tile, j::Int, factor)
    @plain for i in 1:A.rows
        A[i, j] *= factor
    end
end

@inline function column_abs2(A::Tile{V}, j::Int) where {V}
    odd = even = zero(real(V))
    @plain for i in 1:A.rows
        odd, even = even, add_abs2(A[i, j], odd)
    end
    return odd + even
end

function swap_columns!(A::Tile, p::Int, q::Int)
    @plain for i in 1:A.rows
        A[i, p], A[i, q] = A[i, q], A[i, p]
    end
end

"xᴴ y, for plain numbers."
@inline function inner(x::Span{T}, y::Span{T}) where {T}
    sum = zero(T)
    @simd for i in eachindex(x)
        sum += conj(x[i]) * y[i]
    end
    return sum
end

"`y += factor * x`, for plain numbers."
@inline function add_multiple!(y::Span{T}, x::Span{T}, factor) where {T}
    @simd ivdep for i in eachindex(x)
        y[i] += factor * x[i]
    end
end

"Fill one of the caller's matrices."
function fill_view!(::Type{T}, target::View, filler::Float64, diagonal::Float64=filler) where {T}
    @plain for j in 1:target.cols, i in 1:target.rows
        unsafe_store!(address(T, target, i, j), one(T) * real(T)(i == j ? diagonal : filler))
    end
end
