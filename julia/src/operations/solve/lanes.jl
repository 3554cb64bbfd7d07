# Tiny systems side by side, one in each lane. Alone, each would wait for its pivots and quotients.
#
# Rows are exchanged by `select`. A smaller system is padded with the identity, which changes none
# of its bits. A lane that meets anything but a plain solution only says so, and elimination.jl
# finds out why.

lanes_for(::Type{T}) where {T} = lanes_type(T, Val(REGISTER_BYTES))

@inline function lanes_scratch(arena::Arena, ::Type{V}, n::Int, c::Int) where {V}
    return (M=carve(arena, V, n, n + c), turns=carve(arena, V, n), lengths=carve(arena, real(V), n))
end

"Solve the systems of the `members`, and store the solutions. Return the lanes that have one."
function solve_on_lanes!(::Type{V}, X::Span{View}, A::Span{View}, B::Span{View}, members::Span{Int},
    scratch::Ptr{UInt8}) where {V}
    n, c = maximum(block -> B[block].rows, members), maximum(block -> B[block].cols, members)
    (; M, turns, lengths) = lanes_scratch(Arena(scratch), V, n, c)
    right_side, T = trailing(M, 1, n + 1), scalar_type(V)
    set_identity!(M)
    for (l, block) in enumerate(members)
        load_lane!(M, l, A[block])
        load_lane!(right_side, l, B[block])
    end
    is_solved = eliminate_lanes!(M, turns, lengths)
    is_solved &= substitute_lanes!(M, turns, lengths)
    for (l, block) in enumerate(members)
        target = Tile(T, X[block])
        lane(is_solved, l) || continue
        @plain for j in 1:target.cols, i in 1:target.rows
            # Never -0.0: the sign of a zero depends on the padding.
            target[i, j] = load_lane(pointer(right_side, i, j), l) + zero(T)
        end
    end
    return is_solved
end

"Make the A of `M` = [A B] triangular, keep each pivot's `Divisor`, and return where all are sound."
@inline function eliminate_lanes!(M::Tile{V}, turns::Span{V}, lengths::Span) where {V}
    R = real(V)
    is_sound = same(zero(R), zero(R))
    for k in 1:M.rows
        for i in k+1:M.rows
            is_larger = below(pivot_size(M[k, k]), pivot_size(M[i, k]))
            @plain for j in k:M.cols
                upper, lower = M[k, j], M[i, j]
                M[k, j], M[i, j] = select(is_larger, lower, upper), select(is_larger, upper, lower)
            end
        end
        size = pivot_size(M[k, k])
        is_sound &= below(zero(R), size) & is_in_range(size)
        divisor = Divisor(select(is_sound, M[k, k], embed(V, one(R))))
        turns[k], lengths[k] = divisor.turn, divisor.length
        for i in k+1:M.rows
            factor = -divided(M[i, k], divisor)
            @plain for j in k+1:M.cols
                M[i, j] = madd(factor, M[k, j], M[i, j])
            end
        end
    end
    return is_sound
end

"Replace the B of `M` by the solution, and return where that is finite."
@inline function substitute_lanes!(M::Tile{V}, turns::Span{V}, lengths::Span) where {V}
    n, poison = M.rows, zero(V)
    for k in n:-1:1, j in n+1:M.cols
        M[k, j] = x = divided(M[k, j], Divisor(turns[k], lengths[k]))
        poison += x - x
        @plain for i in 1:k-1
            M[i, j] = madd(-x, M[i, k], M[i, j])
        end
    end
    return same(real(poison) + imag(poison), zero(real(V)))
end
