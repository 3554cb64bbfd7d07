# The thin matrices of the iteration. They lie on the host, by rows.

new_panel(memory::Allocations, rows::Int, cols::Int, dtype::DType) =
    View(allocate(memory, UInt8, rows * cols * element_bytes(dtype)).data, rows, cols,
        cols * element_bytes(dtype), element_bytes(dtype))

like(memory::Allocations, panels::Span{View}, dtype::DType) =
    tabulate(i -> new_panel(memory, size(panels[i])..., dtype), memory, View, length(panels))

new_values(memory::Allocations, count::Int, dtype::DType) =
    new_panel(memory, count, 1, real_dtype(dtype))

value_in(values::View, i::Int, dtype::DType) = magnitude_at(values, i, real_dtype(dtype) == FLOAT32)

columns_of(X::View, range::UnitRange{Int}) = window(X, 1:X.rows, range)
first_columns(X::View, count::Int) = columns_of(X, 1:count)

"The largest real or imaginary part, or NaN if any is not finite."
function largest_entry(X::View, dtype::DType)
    rows = abs(X.row_stride) < abs(X.col_stride) ? transpose(X) : X
    return with_eltype(dtype) do T
        bits = magnitude_bits(zero(T))
        for i in 1:rows.rows
            first = address(T, rows, i, 1)
            # With a constant step, the loop runs on vectors.
            found = rows.col_stride == sizeof(T) ? largest_bits(first, sizeof(T), rows.cols) :
                largest_bits(first, rows.col_stride, rows.cols)
            bits = max(bits, found)
        end
        largest = Float64(reinterpret(real(T), bits))
        isfinite(largest) ? largest : NaN
    end
end

"They are ordered like the larger part, and end with Inf and NaN."
magnitude_bits(x::Number) =
    max(reinterpret(Signed, abs(real(x))), reinterpret(Signed, abs(imag(x))))

@inline function largest_bits(first::Ptr{T}, step::Int, count::Int) where {T}
    bits = magnitude_bits(zero(T))
    @simd for j in 0:count-1
        bits = max(bits, magnitude_bits(unsafe_load(first + j * step)))
    end
    return bits
end

"`target` = 2^`power` × `source`, or its conjugate. The two may be the same."
function copy_scaled!(target::View, source::View, power::Int, dtype::DType, conjugates::Bool=false)
    target === source && power == 0 && !(conjugates && is_complex(dtype)) && return
    with_eltype(dtype) do T
        # In thirds, since the whole power need not be a number.
        third = clamp(power ÷ 3, exponent(floatmin(real(T))), exponent(floatmax(real(T))))
        a, b = ldexp(one(real(T)), third), ldexp(one(real(T)), third + power % 3)
        for i in 1:target.rows, j in 1:target.cols
            x = unsafe_load(address(T, source, i, j)) * a * a * b
            unsafe_store!(address(T, target, i, j), conjugates ? conj(x) : x)
        end
    end
end

function adjoint_of(memory::Allocations, X::View, dtype::DType)
    adjoint = new_panel(memory, X.cols, X.rows, dtype)
    copy_scaled!(adjoint, transpose(X), 0, dtype, true)
    return adjoint
end

"Each column's 2-norm, for entries that are not far from `unit`."
function column_norms(memory::Allocations, X::View, unit::Float64, dtype::DType)
    squares, inverse = repeated(memory, 0.0, X.cols), inv(unit)
    with_eltype(dtype) do T
        for i in 1:X.rows, j in 1:X.cols
            squares[j] += abs2(unsafe_load(address(T, X, i, j)) * inverse)
        end
    end
    return map!(square -> sqrt(square) * unit, squares, squares)
end

function frobenius_norm(memory::Allocations, X::View, dtype::DType)
    largest = largest_entry(X, dtype)
    largest > floatmin(Float64) || return largest
    return total_norm(column_norms(memory, X, largest, dtype), largest)
end

total_norm(norms::Span{Float64}, unit::Float64) =
    unit * sqrt(sum(norm -> abs2(norm / unit), norms; init=0.0))

"SplitMix64's output function, as a number in (0, 1]."
function uniform(state::UInt64)
    state = (state ⊻ (state >> 30)) * 0xbf58476d1ce4e5b9
    state = (state ⊻ (state >> 27)) * 0x94d049bb133111eb
    return (((state ⊻ (state >> 31)) >> 11) + 1) * 2.0^-53
end

"Standard normal entries, which follow from their rows and from `first` plus their columns alone."
fill_gaussian!(X::View, first::Int, dtype::DType) = with_eltype(dtype) do T
    for i in 1:X.rows, j in 1:X.cols
        state = (((first + j) << 33 + 2i) % UInt64) * 0x9e3779b97f4a7c15
        radius = sqrt(-log(uniform(state)))
        sine, cosine = sincospi(2uniform(state + 0x9e3779b97f4a7c15))
        x = T <: Real ? sqrt(2) * radius * cosine : complex(radius * cosine, radius * sine)
        unsafe_store!(address(T, X, i, j), T(x))
    end
end
