# One small block on a panel: Hessenberg form, Schur form and vectors. These are the steps of
# LAPACK's geev, without its calls for every reflector.
#
# geev first balances a block: it permutes isolated eigenvalues out, which then are exact, and
# scales rows against columns. This kernel leaves the blocks that would gain from that to LAPACK.

"A row may outweigh its column by this factor, or the column its row."
const MOST_IMBALANCE = 8

@inline function panel_scratch(arena::Arena, ::Type{T}, n::Int, has_vectors::Bool) where {T}
    V, W = lanes_type(T, Val(REGISTER_BYTES)), lanes_type(complex(T), Val(REGISTER_BYTES))
    return (H=carve_panel(arena, V, n, n), Z=carve_panel(arena, V, n, has_vectors ? n : 0),
        v=column(carve_panel(arena, V, n, 1), 1), work=column(carve_panel(arena, W, n, 1), 1),
        y=carve(arena, complex(T), n))
end

"Fill `found` for the block `A`, and return whether this kernel has served it."
function eig_on_panel!(found::Eigenpairs{R}, ::Type{T}, A::View, scratch::Ptr{UInt8},
    sweeps_per_value::Int) where {R,T}
    n, (; values, vectors) = A.rows, found
    (; H, Z, v, work, y) = panel_scratch(Arena(scratch), T, n, vectors.cols > 0)
    load_columns!(H, A)
    zero_columns!(H, n + 1, 1)
    size = balanced_size(H)
    isfinite(size) || return false
    scale = normalizing_scale(size)
    scale_panel!(H, scale)
    if Z.cols > 0
        zero_columns!(Z, 1, n + 1)
        foreach(j -> Z[j, j] = one(T), 1:n)
    end
    reduce_to_hessenberg!(H, Z, v)
    iterate_to_schur!(values, H, Z, sweeps_per_value) && all_finite(values) || return false
    Z.cols == 0 || schur_vectors!(vectors, values, H, Z, y, work) || return false
    map!(inv(scale), values, values)
    return true
end

"The largest sum of a row and its column. It is Inf unless `A` is finite and needs no balancing."
function balanced_size(A::Panel{T}) where {T}
    R = real(T)
    largest, least_coupling = zero(R), R(Inf)
    for k in 1:A.cols
        row = col = zero(R)
        @plain for i in 1:A.rows
            row += ifelse(i == k, zero(R), rough_size(A[k, i]))
            col += ifelse(i == k, zero(R), rough_size(A[i, k]))
        end
        diagonal = rough_size(A[k, k])
        isfinite(row + col + diagonal) || return R(Inf)
        lighter, heavier = smaller(row, col), larger(row, col)
        heavier + diagonal <= MOST_IMBALANCE * (lighter + diagonal) || return R(Inf)
        largest = larger(largest, row + col + diagonal)
        least_coupling = smaller(least_coupling, lighter)
    end
    return A.cols == 1 || least_coupling > largest * sqrt(safe_square(T)) ? largest : R(Inf)
end

function scale_panel!(A::Panel{T,V}, scale::Scale) where {T,V}
    parts, wide = registers(A), Scale(splat(V, scale.first), splat(V, scale.second))
    @plain for j in 1:parts.cols, p in 1:parts.rows
        parts[p, j] = wide(parts[p, j])
    end
end
