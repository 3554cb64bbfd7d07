# Keeps the values of a block apart where they are only noise.
#
# A reduction that stops at the noise leaves the rest as exact zeros, and cancellation can do so in
# any kernel. LAPACK gives distinct values of the size of rounding there, and callers depend on
# that: gradients divide by the gaps, and a cut that keeps ties would keep them all. So such zeros
# are spread evenly below ε‖A‖ and below all other values, which is as true as zero. Those stay that
# the block's empty rows or columns prove. gpu/kernels/store.cuh has the same rule.
#
# All calls with vectors do this, since gradients may be taken of a call that did not know of them,
# as in activation checkpointing.

"The spread values stay below this share of ε times the largest."
const SPREAD_SHARE = 1.0f0 / 4

"""
If the block `is_noisy`, nothing below ε‖A‖ is resolved. Cancellation can then leave ε², ε³ and so
on, by which no gradient could divide, so what lies far below counts as zero too.
"""
function spread_zeros!(::Type{T}, batch::Batch, block::Int, is_noisy::Bool) where {T}
    batch.status[block] == SUCCESS || return
    form, R = batch.options.form, real(T)
    values = Tile(R, batch.outputs.values[block])
    n = values.rows
    largest = larger(abs(values[1, 1]), abs(values[n, 1]))
    vanishes(j) = abs(values[j, 1]) <= is_noisy * eps(R) * sqrt(eps(R)) * largest
    form.by_magnitude && !vanishes(n) && return
    # One eigenvalue of zero is apart from all others. A singular value is a divisor itself.
    zeros, harmless = count(vanishes, 1:n), Int(form.is_hermitian)
    zeros > harmless || return
    remaining = zeros - max(proven_zeros(T, batch, block), harmless)
    least = minimum(j -> vanishes(j) ? largest : abs(values[j, 1]), 1:n)
    top, steps = min(SPREAD_SHARE * eps(R) * largest, least), max(remaining, 0) + 1
    for position in 1:n
        j = form.by_magnitude ? position : n + 1 - position
        vanishes(j) || continue
        values[j, 1], remaining = top * (R(max(remaining, 0)) / steps), remaining - 1
    end
end

"How many values vanish because rows or columns are empty."
function proven_zeros(::Type{T}, batch::Batch, block::Int) where {T}
    A, triangle = Tile(T, batch.inputs[block]), batch.options.triangle
    is_mirrored(i, j) = triangle != BOTH_TRIANGLES && (i < j) == (triangle == LOWER_TRIANGLE)
    is_set(i, j) = !iszero(is_mirrored(i, j) ? A[j, i] : A[i, j])
    rows = count(i -> any(j -> is_set(i, j), 1:A.cols), 1:A.rows)
    cols = count(j -> any(i -> is_set(i, j), 1:A.rows), 1:A.cols)
    return min(A.rows, A.cols) - min(rows, cols)
end
