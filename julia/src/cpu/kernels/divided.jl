# LAPACK on a `Bidiagonal`, where twisted.jl would be inaccurate or fails its check.

"The negated tridiagonal matrix that `B` stands for. LAPACK orders its values as `B` does."
function negated_tridiagonal!(d::Span, e::Span, B::Bidiagonal)
    shift = B.shift[1]
    for j in 1:side(B)
        above = j > 1 ? B.e[j-1] : 0.0
        d[j] = isinf(shift) ? -B.d[j] : muladd(-B.d[j], B.d[j], shift) - above^2
        e[j] = isinf(shift) ? -B.e[j] : -B.d[j] * B.e[j]
    end
end

function tridiagonal_values!(B::Bidiagonal, scratch::Ptr{UInt8})
    values, e = slice(B.values, 1:side(B)), values_scratch(Arena(scratch), side(B))
    negated_tridiagonal!(values, e, B)
    info = lapack(Val(:sterf), Float64, length(values), values, e)
    foreach(j -> values[j] = -values[j], eachindex(values))
    return info == 0 && all_finite(values)
end

@inline divided_scratch(arena::Arena, n::Int) =
    (d=carve(arena, Float64, n), e=carve(arena, Float64, n), U=carve(arena, Float64, n, n),
        Wᵀ=carve(arena, Float64, n, n), work=carve(arena, Float64, 3n * n + 4n + 1),
        iwork=carve(arena, BlasInt, 8n))

"As `twisted_vectors!`."
function divided_vectors!(B::Bidiagonal, count::Int, both::Bool, buffers)
    n = side(B)
    (; d, e, U, Wᵀ, work, iwork) = divided_scratch(Arena(buffers.rest), n)
    if both
        unsafe_copyto!(d.data, B.d.data, n)
        unsafe_copyto!(e.data, B.e.data, n)
        info = lapack(Val(:bdsdc), Float64, 'U', 'I', n, d, e, U, leading_dimension(U),
            Wᵀ, leading_dimension(Wᵀ), C_NULL, C_NULL, work, iwork)
        spread!(buffers.U, U, B.order, count)
        spread!(buffers.W, transpose(Wᵀ), B.order, count)
        return info == 0 && all_finite(U, Wᵀ)
    end
    # bdsdc would stop at 100 ε of the shifted values.
    negated_tridiagonal!(d, e, B)
    info = lapack(Val(:stedc), Float64, 'I', n, d, e, U, leading_dimension(U), work, length(work),
        iwork, length(iwork))
    spread!(buffers.W, U, B.order, count)
    return info == 0 && all_finite(U)
end

"Put column `order[j]` of `source` into the `j`th lane of `target`."
function spread!(target::Tile, source::Tile{Float64}, order::Span{Int}, count::Int)
    for j in 1:count
        @plain for i in 1:source.rows
            unsafe_store!(entry_pointer(target, i, j), source[i, order[j]])
        end
    end
end
