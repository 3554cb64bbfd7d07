# Matrices whose rows lie in whole registers, so that a multiple of one row is subtracted from
# another in a few instructions. Complex numbers lie in a register as they do in memory.

"The register of a row that holds column `j`."
@inline register_holding(::Type{T}, j::Int) where {T} = cld(j, REGISTER_BYTES ÷ sizeof(T))

"The columns that so many take when they are padded to whole registers."
@inline padded_columns(::Type{T}, count::Int) where {T} = aligned(count, REGISTER_BYTES ÷ sizeof(T))

@inline function carve_rows(arena::Arena, ::Type{T}, rows::Int, cols::Int) where {T}
    # An odd number of cache lines spreads a column over the cache's sets.
    stride = aligned(cols * sizeof(T)) | ALIGNMENT
    return Tile{T}(carve(arena, UInt8, rows * stride).data, rows, cols, stride, sizeof(T))
end

"The same rows, with a column for each register."
@inline function as_registers(M::Tile{T}) where {T}
    V = register_for(T)
    return Tile{V}(M.data, M.rows, register_holding(T, M.cols), M.row_stride, sizeof(V))
end

"The lanes of register `p` that lie within the rows of `X`."
@inline lanes_within(::Type{T}, X::View, p::Int) where {T} =
    first_lanes(register_for(T), X.cols * planes(T) - (p - 1) * lane_count(register_for(T)))

@inline register_address(X::View, i::Int, p::Int) =
    UInt(address(UInt8, X, i)) + (p - 1) * REGISTER_BYTES

@inline function copy_entries!(target::Tile{T}, source::Tile{T}) where {T}
    @plain for i in 1:target.rows, j in 1:target.cols
        target[i, j] = source[i, j]
    end
end

"Copy `source` into `M`, with zeros in the rest of each row's last register."
@inline function load_rows!(M::Tile{T}, source::View) where {T}
    registers, V = as_registers(M), register_for(T)
    if has_rows(T, source)
        for p in 1:registers.cols
            mask = lanes_within(T, source, p)
            @plain for i in 1:M.rows
                registers[i, p] = masked_load(V, register_address(source, i, p), mask)
            end
        end
    elseif M.cols > 0
        @plain for i in 1:M.rows
            registers[i, registers.cols] = zero(V)
        end
        copy_entries!(M, Tile(T, source))
    end
end

@inline function store_rows!(target::View, M::Tile{T}) where {T}
    registers = as_registers(M)
    # A masked store is slower than a few plain ones.
    M.cols > 2 && has_rows(T, target) || return copy_entries!(Tile(T, target), M)
    for p in 1:registers.cols
        mask = lanes_within(T, target, p)
        @plain for i in 1:M.rows
            masked_store!(register_address(target, i, p), mask, registers[i, p])
        end
    end
end

@inline function has_finite_rows(M::Tile{T}) where {T}
    registers, poison = as_registers(M), zero(register_for(T))
    @plain for p in 1:registers.cols, i in 1:M.rows
        poison += registers[i, p] - registers[i, p]
    end
    return !any_lane(not(same(poison, poison)))
end

@inline function swap_rows!(M::Tile, i::Int, k::Int, columns::UnitRange{Int})
    @plain for j in columns
        M[i, j], M[k, j] = M[k, j], M[i, j]
    end
end

"The complex numbers of a register, each times i."
@inline times_i(x::V) where {V<:Lanes} = swap_parts(x) * by_parts(V, -1, 1)

"`x - factor * y`, for registers `x` and `y`."
@inline less_multiple(x::V, factor::Real, y::V) where {V} = muladd(V(factor), -y, x)
@inline less_multiple(x::V, factor::Complex, y::V) where {V} =
    less_multiple(less_multiple(x, real(factor), y), imag(factor), times_i(y))

@inline less_multiples(x, ::Tuple{}, ::Tuple{}) = x
@inline less_multiples(x, factors::Tuple, ys::Tuple) =
    less_multiples(less_multiple(x, factors[1], ys[1]), Base.tail(factors), Base.tail(ys))

"""
From each row i of the `targets`, subtract `factors[i, s]` times the s-th of the `count` rows that
start at `source`. Only the registers in `span` change.
"""
@inline function subtract_rows!(registers::Tile, targets::UnitRange{Int}, source::Int, ::Val{count},
    factors::Tile, span::UnitRange{Int}) where {count}
    for p in span
        sources = ntuple(s -> (@inline; registers[source+s-1, p]), Val(count))
        @plain for i in targets
            row_factors = ntuple(s -> (@inline; factors[i, s]), Val(count))
            registers[i, p] = less_multiples(registers[i, p], row_factors, sources)
        end
    end
end
