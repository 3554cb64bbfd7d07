# The gauge: a vector is determined only up to a sign or phase. It is fixed by making one entry, the
# pivot, real and positive. Entries within √ε of the largest count as tied, so that rounding noise
# does not move the pivot from one step of a simulation to the next.

@inline function largest_square(X::Tile{V}, j::Int) where {V}
    odd = even = zero(real(V))
    @plain for i in 1:X.rows
        odd, even = even, larger(odd, abs2(X[i, j]))
    end
    return larger(odd, even)
end

"The least square that ties with the `largest`."
@inline least_tied(largest::R) where {R} = largest * abs2(one(R) - sqrt(epsilon(R)))

"The row and the phase of the first entry of column `j` within √ε of the largest magnitude."
@inline function gauge_entry(X::Tile{V}, j::Int) where {V}
    R = real(V)
    largest = largest_square(X, j)
    tied = least_tied(largest)
    row, entry = one(R), zero(V)
    @plain for i in X.rows:-1:1
        hit = at_most(tied, abs2(X[i, j]))
        row, entry = select(hit, R(i), row), select(hit, X[i, j], entry)
    end
    # A strip may have lanes without a vector.
    return row, select(same(largest, zero(R)), embed(V, one(R)), entry / modulus(entry))
end

"Multiply column `j` by `phase`, and remove the imaginary rounding error from `row`."
@inline function turn_column!(X::Tile{V}, j::Int, phase::V, row) where {V}
    if V <: Real
        any_lane(below(phase, zero(V))) && scale_column!(X, j, phase)
        return
    end
    @plain for i in 1:X.rows
        x = X[i, j] * phase
        X[i, j] = select(same(real(V)(i), row), embed(V, real(x)), x)
    end
end

"""
Fix the gauge on the caller's left factor. In the first `led_by_W` columns of each lane that is `W`,
since the block came transposed.
"""
function fix_gauge!(U::Tile{V}, W::Tile{V}, led_by_W) where {V}
    no_row = zero(real(V))
    for j in 1:U.cols
        row, phase = gauge_entry(U, j)
        if j <= W.cols
            w_row, transposed = no_row, at_most(real(V)(j), led_by_W)
            if any_lane(transposed)
                w_row, w_phase = gauge_entry(W, j)
                row, w_row = select(transposed, no_row, row), select(transposed, w_row, no_row)
                phase = select(transposed, conj(w_phase), phase)
            end
            turn_column!(W, j, phase, w_row)
        end
        turn_column!(U, j, conj(phase), row)
    end
end

"The derivative of the loss by the phase of column `j`, whose cotangent is in `gX`."
phase_cotangent(X::Tile{T}, gX::Tile{T}, j::Int) where {T} =
    T <: Real ? zero(T) : sum(i -> imag(conj(X[i, j]) * gX[i, j]), 1:X.rows)

"""
Add to `gU` what reaches column `j` through the turn that keeps its pivot real, by the angle
-imag(dU[pivot]) / U[pivot]. A partner that turns with it adds its phase cotangent, `other`.
"""
function add_phase_cotangent!(gU::Tile{T}, U::Tile{T}, j::Int, other) where {T}
    T <: Real && return
    # The turn has rounded the entries, which can change a tie. But only the pivot has become real.
    tied = least_tied(largest_square(U, j)) * (1 - 16eps(real(T)))
    row = findfirst(x -> isreal(x) && real(x) > 0 && abs2(x) >= tied, column(U, j))
    row === nothing || (gU[row, j] -= im * (phase_cotangent(U, gU, j) + other) / real(U[row, j]))
    return
end
