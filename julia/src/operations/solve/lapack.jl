# Large blocks, on LAPACK's getrf and getrs.

@inline lapack_scratch(arena::Arena, ::Type{T}, n::Int, c::Int) where {T} =
    (LU=carve(arena, T, n, n), solution=carve(arena, T, n, c), pivots=carve(arena, BlasInt, n))

"""
Solve one block, and return whether all went plainly. OpenBLAS multiplies by the reciprocals of its
pivots, so it serves only where those are normal numbers.
"""
function solve_by_lapack!(::Type{T}, X::View, A::View, B::View, scratch) where {T}
    n, c = size(B)
    (; LU, solution, pivots) = lapack_scratch(Arena(scratch), T, n, c)
    copy_in_strips!(LU, Tile(T, A))
    copy_in_strips!(solution, Tile(T, B))
    is_plain(k) = pivot_size(LU[k, k]) >= 2floatmin(real(T)) && is_in_range(pivot_size(LU[k, k]))
    lapack(Val(:getrf), T, n, n, LU, leading_dimension(LU), pivots)
    all_finite(LU) && all(is_plain, 1:n) || return false
    lapack(Val(:getrs), T, 'N', n, c, LU, leading_dimension(LU), pivots, solution,
        leading_dimension(solution))
    all_finite(solution) || return false
    copy_in_strips!(Tile(T, X), solution)
    return true
end

"So many columns at a time use whole cache lines, whichever way the two matrices lie."
const COPIED_COLUMNS = 16

function copy_in_strips!(target::Tile{T}, source::Tile{T}) where {T}
    for first in 1:COPIED_COLUMNS:target.cols
        width = min(COPIED_COLUMNS, target.cols - first + 1)
        copy_entries!(leading(trailing(target, 1, first), target.rows, width),
            trailing(source, 1, first))
    end
end
