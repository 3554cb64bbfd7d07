# Holds each entry of a square matrix against its mirror image, the entry of the adjoint.

"The largest |A - Aᴴ|² and the largest |A|², per lane."
function asymmetry_squares(A::Tile{V}) where {V}
    defect² = largest² = zero(real(V))
    @plain for j in 1:A.cols, i in j:A.cols
        defect² = larger(defect², abs2(A[i, j] - conj(A[j, i])))
        largest² = larger(largest², larger(abs2(A[i, j]), abs2(A[j, i])))
    end
    return defect², largest²
end

"A = (A + Aᴴ) / 2."
function average_with_adjoint!(A::Tile{V}) where {V}
    @plain for j in 1:A.cols, i in j:A.cols
        mean = (A[i, j] + conj(A[j, i])) * real(V)(0.5)
        A[j, i], A[i, j] = conj(mean), mean
    end
end

"Where the mirror images of register `p` start, from column `j` on. Padding meets a zero column."
@inline mirror_addresses(A::Panel, p::Int, j::Int, plane::Int) =
    lane_addresses(column_range(A, 1:A.cols+1), j, p, plane)

"Register `p` of the bundle of columns of Aᴴ that starts at `j`."
@inline function adjoint_registers(A::Panel{T,V}, p::Int, j::Int) where {T,V}
    transposed(plane) = (@inline; load_runs(mirror_addresses(A, p, j, plane), real(V), Val(BUNDLE)))
    V <: Real && return transposed(0)
    return map((re, im) -> (@inline; Complex(re, -im)), transposed(0), transposed(1))
end

function asymmetry_squares(A::Panel{T,V}) where {T,V}
    zero_columns!(A, A.cols + 1, BUNDLE - 1)
    defect² = largest² = zero(real(V))
    for j in 1:BUNDLE:A.cols
        a = columns_from(A, j, Val(BUNDLE))
        @plain for p in covering(V, j, A.rows)
            entries, images = registers_at(a, p), adjoint_registers(A, p, j)
            defect² = larger(defect², largest_square(map(-, entries, images)))
            largest² = larger(largest², larger(largest_square(entries), largest_square(images)))
        end
    end
    return reduce_lanes(larger, defect²), reduce_lanes(larger, largest²)
end

@inline largest_square((a, b, c, d)::NTuple{BUNDLE}) =
    larger(larger(abs2(a), abs2(b)), larger(abs2(c), abs2(d)))

# Entries near the diagonal are met twice, and the second time changes nothing.
function average_with_adjoint!(A::Panel{T,V}) where {T,V}
    zero_columns!(A, A.cols + 1, BUNDLE - 1)
    for j in 1:BUNDLE:A.cols
        a = columns_from(A, j, Val(BUNDLE))
        @plain for p in covering(V, j, A.rows)
            means = map((x, y) -> (@inline; (x + y) * real(V)(0.5)), registers_at(a, p),
                adjoint_registers(A, p, j))
            store_runs!(mirror_addresses(A, p, j, 0), map(real, means))
            V <: Complex && store_runs!(mirror_addresses(A, p, j, 1), map(x -> -imag(x), means))
            ntuple(c -> (@inline; a[c][p] = means[c]), Val(BUNDLE))
        end
    end
end
