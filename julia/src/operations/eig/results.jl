# From what a kernel has found to the caller's arrays: order, norm and gauge.

"In any order and scale. `vectors` has no columns if they are not wanted."
struct Eigenpairs{R}
    values::Span{Complex{R}}
    vectors::Tile{Complex{R}}
end

"What both kernels share. Their own scratch follows it."
@inline function results_scratch(arena::Arena, ::Type{T}, n::Int, has_vectors::Bool) where {T}
    C = complex(T)
    found = Eigenpairs(carve(arena, C, n), carve(arena, C, n, has_vectors ? n : 0))
    return (; found, magnitudes=carve(arena, real(T), n), order=carve(arena, Int, n),
        spare=carve(arena, Int, n), rest=remainder(arena))
end

"Store a block's results, and return its status."
function store_results!(D::View, V::View, (; found, magnitudes, order, spare), fixes_gauge::Bool)
    (; values, vectors), C = found, eltype(found.values)
    for j in eachindex(values)
        # Never -0.0, which would put a negative eigenvalue on the other side of the branch cut.
        values[j] += zero(C)
        magnitudes[j] = isreal(values[j]) ? abs(real(values[j])) : abs(values[j])
        order[j] = j
    end
    all_finite(magnitudes) || return OVERFLOW
    key(j) = (magnitudes[j], real(values[j]), imag(values[j]))
    stable_sort!(order, spare, (a, b) -> key(a) > key(b))
    foreach(j -> scale_column!(vectors, j, inv(sqrt(column_abs2(vectors, j)))), 1:vectors.cols)
    fixes_gauge && fix_gauge!(vectors, leading(vectors, 0, 0), zero(real(C)))
    @plain for j in eachindex(values)
        Tile(C, D)[j, 1] = values[order[j]]
    end
    @plain for j in 1:vectors.cols, i in 1:vectors.rows
        Tile(C, V)[i, j] = vectors[i, order[j]] + zero(C)
    end
    return SUCCESS
end
