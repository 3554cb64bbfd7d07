# Makes a packed block Hermitian.

"Overwrite the rest of `A` with the mirror image of one triangle, whatever it held."
function mirror_triangle!(A::Scratch{V}, triangle::Triangle) where {V}
    triangle == BOTH_TRIANGLES && return
    for j in 1:A.cols
        @plain for i in j+1:A.rows
            triangle == LOWER_TRIANGLE ? (A[j, i] = conj(A[i, j])) : (A[i, j] = conj(A[j, i]))
        end
        A[j, j] = embed(V, real(A[j, j]))
    end
end

"If the batch asks for it, replace A by (A + Aᴴ)/2 and record each member's `Asymmetry`."
function take_hermitian_part!(A::Scratch{V}, batch::Batch, members::Span{Int}, unscale) where {V}
    isempty(batch.asymmetries) && return
    R, n = real(V), A.cols
    defect², largest² = asymmetry_squares(A)
    # The scaled block has ‖A‖₁ ≥ 1, so this settles all that are not close to the limit.
    hermitian = at_most(defect² * R(n * n), epsilon(V))
    any_lane(not(hermitian)) && (hermitian = is_hermitian(A))
    defect, rounding = select(hermitian, zero(R), sqrt(defect²)), sqrt(largest²) * epsilon(V)
    for (l, block) in enumerate(members)
        unscaled(x) = Float64(lane(x, l)) * lane(unscale.first, l) * lane(unscale.second, l)
        batch.asymmetries[block] = Asymmetry(unscaled(defect), unscaled(rounding))
    end
    average_with_adjoint!(A)
end

"The lanes where ‖A - Aᴴ‖₁ ≤ √ε ‖A‖₁."
function is_hermitian(A::Scratch{V}) where {V}
    norm = defect = zero(real(V))
    for j in 1:A.cols
        column_norm = column_defect = zero(real(V))
        @plain for i in 1:A.rows
            column_norm += modulus(A[i, j])
            column_defect += modulus(A[i, j] - conj(A[j, i]))
        end
        norm, defect = larger(norm, column_norm), larger(defect, column_defect)
    end
    return at_most(defect, sqrt(epsilon(V)) * norm)
end
