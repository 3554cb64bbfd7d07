# Gaussian elimination with partial pivoting on the rows of [A B], and back substitution. These are
# the pivots of LAPACK's gesv, whose calls alone would take longer than a small block does here.
#
# Steps go in bundles. Each updates only the registers that hold its bundle's columns, and the rest
# of the rows follow in one pass per bundle.
#
# Nothing is checked on the way in. No product is skipped for a factor of zero, so NaN and Inf
# reach a pivot or the solution, and are found there.

const STEPS_PER_BUNDLE = 4

"`M` is [A B], where B starts with a register of its own. `L` holds one bundle's multipliers."
@inline function elimination_scratch(arena::Arena, ::Type{T}, n::Int, c::Int) where {T}
    M = carve_rows(arena, T, n, padded_columns(T, n) + c)
    L = transpose(carve(arena, T, STEPS_PER_BUNDLE, n))
    return (; M, L, A=leading(M, n, n), B=trailing(M, 1, padded_columns(T, n) + 1))
end

"The numbers of a row's register, each divided."
@inline divided_register(x::V, by::Divisor{<:Real}) where {V} = x / V(by.length)
@inline divided_register(x::V, (; turn, length)::Divisor{<:Complex}) where {V} =
    (x * V(real(turn)) + times_i(x) * V(imag(turn))) / V(length)

"The row from `k` on with the largest entry in column `k`, and that entry's size."
@inline function find_pivot(A::Tile, k::Int)
    row, largest = k, pivot_size(A[k, k])
    @plain for i in k+1:A.rows
        size = pivot_size(A[i, k])
        row, largest = ifelse(size > largest, i, row), ifelse(size > largest, size, largest)
    end
    return row, largest
end

"Make the A of `M` upper triangular. What is left below its diagonal means nothing."
@inline function eliminate!(M::Tile{T}, L::Tile{T}) where {T}
    n, registers = M.rows, as_registers(M)
    for first in 1:STEPS_PER_BUNDLE:n
        last = min(first + STEPS_PER_BUNDLE - 1, n)
        near = register_holding(T, first):register_holding(T, last)
        far = near.stop+1:registers.cols
        for k in first:last
            step = k - first + 1
            row, size = find_pivot(M, k)
            size == 0 && return SINGULAR
            is_in_range(size) || return OVERFLOW
            k == n && break
            divisor = Divisor(M[row, k])
            swap_rows!(registers, k, row, near.start:registers.cols)
            swap_rows!(L, k, row, 1:step-1)
            @plain for i in k+1:n
                L[i, step] = divided(M[i, k], divisor)
            end
            subtract_rows!(registers, k+1:n, k, Val(1), trailing(L, 1, step), near)
        end
        for k in first:last-1
            subtract_rows!(registers, k+1:last, k, Val(1), trailing(L, 1, k - first + 1), far)
        end
        last < n && subtract_rows!(registers, last+1:n, first, Val(STEPS_PER_BUNDLE), L, far)
    end
    return SUCCESS
end

"`B = U \\ B`, for the upper triangle of `U`."
@inline function substitute_back!(B::Tile{T}, U::Tile{T}) where {T}
    registers = as_registers(B)
    span = 1:registers.cols
    for last in B.rows:-STEPS_PER_BUNDLE:1
        first = max(last - STEPS_PER_BUNDLE + 1, 1)
        for k in last:-1:first
            divisor = Divisor(U[k, k])
            @plain for p in span
                registers[k, p] = divided_register(registers[k, p], divisor)
            end
            subtract_rows!(registers, first:k-1, k, Val(1), trailing(U, 1, k), span)
        end
        first > 1 && subtract_rows!(registers, 1:first-1, first, Val(STEPS_PER_BUNDLE),
            trailing(U, 1, first), span)
    end
end

"Solve the system in the `tiles`, and store its solution if there is one. `OVERFLOW` is any NaN."
@noinline function solve_loaded!(X::View, tiles)
    status = eliminate!(tiles.M, tiles.L)
    status == SUCCESS || return status
    substitute_back!(tiles.B, tiles.A)
    has_finite_rows(tiles.B) || return OVERFLOW
    store_rows!(X, tiles.B)
    return SUCCESS
end

"Solve one block, and return its status."
@noinline function solve_by_elimination!(::Type{T}, X::View, A::View, B::View, scratch) where {T}
    tiles = elimination_scratch(Arena(scratch), T, B.rows, B.cols)
    load_rows!(tiles.A, A)
    load_rows!(tiles.B, B)
    status = solve_loaded!(X, tiles)
    return status == SUCCESS ? status : look_into_failure!(X, A, B, tiles, status)
end

"""
The true status of a block whose first attempt ended in `status`. If it was only a sum on the way
that overflowed, the system is solved with both sides scaled down.
"""
@noinline function look_into_failure!(X::View, A::View, B::View, tiles, status::Status)
    T = eltype(tiles.M)
    largest_in_A, A_is_finite = survey(Tile(T, A))
    largest_in_B, B_is_finite = survey(Tile(T, B))
    A_is_finite && B_is_finite || return NONFINITE_INPUT
    status == SINGULAR && return status
    scale = normalizing_scale(max(largest_in_A, largest_in_B))
    for (tile, given) in ((tiles.A, A), (tiles.B, B))
        load_rows!(tile, given)
        @plain for i in 1:tile.rows, j in 1:tile.cols
            tile[i, j] = scale(tile[i, j])
        end
    end
    status = solve_loaded!(X, tiles)
    # Beside a far larger B, a pivot of zero is one that the scale has made underflow.
    return status == SINGULAR && largest_in_B > largest_in_A ? OVERFLOW : status
end
