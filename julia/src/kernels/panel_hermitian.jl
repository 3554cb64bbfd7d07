# panel_reductions.jl's method for a Hermitian matrix, of which a pass touches only half: the
# squares along the diagonal, each of which is kept whole, and all below them.

"The rows of the square that holds column `j`. They are whole registers, and whole bundles."
@inline function diagonal_square(::Type{V}, j::Int) where {V}
    side = max(lane_count(V), BUNDLE)
    return (j-1)&-side+1:(j-1)&-side+side
end

"What column `c` adds to the squared norm of the trailing matrix that starts at row `top`."
function hermitian_squares(A::Panel{T,V}, c::Int, top::Int) where {T,V}
    x, square = column(A, c), diagonal_square(V, c)
    on_diagonal = sum_abs2(x, max(top, first(square)), last(square))
    last(square) < A.rows || return on_diagonal
    return on_diagonal + 2sum_abs2(x, last(square) + 1, A.rows)
end

"""
Subtract u wᴴ + w uᴴ from the few columns from `first` on, and add their share of A x to `image`.
The `spare` column of zeros stands in for those up to `j`, which hold reflectors.
"""
@inline function update_and_multiply!(image::Column{V}, A::Panel{T,V}, first::Int, j::Int,
    (u, w, x, spare)::NTuple{4,Column{V}}) where {T,V}
    count, square = Val(columns_at_once(V)), diagonal_square(V, first)
    a = ntuple(c -> (@inline; first + c - 1 > j ? column(A, first + c - 1) : spare), count)
    entries(f, y) = (@inline;
        ntuple(c -> (@inline; splat(V, first + c - 1 > j ? f(y[first+c-1]) : zero(T))), count))
    us, ws, xs = entries(y -> -conj(y), u), entries(y -> -conj(y), w), entries(identity, x)
    @inline function update!(p, sums)
        up, wp, xp = register(u, p), register(w, p), conj(register(x, p))
        updated = ntuple(count) do c
            @inline
            a[c][p] = madd(up, ws[c], madd(wp, us[c], register(a[c], p)))
        end
        return updated, ntuple(c -> (@inline; madd(xp, updated[c], sums[c])), count)
    end
    sums = ntuple(Returns(zero(V)), count)
    @plain for p in covering(V, Base.first(square), last(square))
        _, sums = update!(p, sums)
    end
    @plain for p in covering(V, last(square) + 1, A.rows)
        updated, sums = update!(p, sums)
        image[p] = chain(updated, xs, register(image, p))
    end
    let sums = sums
        ntuple(c -> (@inline; image[first+c-1] += conj(sum_lanes(sums[c]))), count)
    end
    return nothing
end

"The columns `1:count` of a triangle that fall to a `part`, such that all have equal shares."
function triangle_part(count::Int, part::Int, parts::Int)
    upto(k) = count - unsafe_trunc(Int, count * sqrt(1 - k / parts))
    return parts == 1 ? (1:count) : upto(part - 1)+1:upto(part)
end

"That for all columns after `j`. The image is column `IMAGE` of `work`, and is junk up to row `j`."
function hermitian_pass!(A::Panel{T,V}, j::Int, u::Column{V}, w::Column{V}, x::Column{V},
    work::Panel{T,V}, crew::Crew) where {T,V}
    width, parts = columns_at_once(V), part_count(planes(V) * (A.cols - j)^2 ÷ 2)
    skipped, backwards = j ÷ width, parts > 1 && iseven(j)
    in_turning_parts(crew, parts, backwards) do part
        image, vectors = column(work, IMAGE + part - 1), (u, w, x, column(work, IMAGE - 1))
        turns = triangle_part(cld(A.cols, width) - skipped, part, parts)
        for turn in turns
            bundle = backwards ? first(turns) + last(turns) - turn : turn
            update_and_multiply!(image, A, (skipped + bundle - 1) * width + 1, j, vectors)
        end
    end
    gather_images!(work, parts, covering(V, j + 1, A.rows))
end

"A = Q T Qᴴ for a Hermitian A, stored whole. Otherwise as `bidiagonalize!`."
function tridiagonalize!(A::Panel{T,V}, τ::Span{T}, partial::PartialReduction, crew::Crew,
    scratch) where {T,V}
    n, (; d, e), work = A.cols, partial, zeroed_work(A, scratch)
    none, w, _, image = columns_from(work, 1, Val(IMAGE))
    pad_to_bundles!(A)
    pending = none
    for j in partial.stage[1].steps+1:n
        u, range = column(A, j), covering(V, j + 1, n)
        accumulate!(u, (pending, w), (-conj(w[j]), -conj(pending[j])), covering(V, j, n))
        d[j] = real(u[j])
        j == n && break
        e[j], τ[j], _ = make_reflector!(u, j + 1, n)
        hermitian_pass!(A, j, pending, w, u, work, crew)
        only_noise_remains(A, j, j + 1, e[j], partial) && return finish!(partial, j)
        # With y = A u: Hᴴ A H = A - u wᴴ - w uᴴ, where w = τ y - |τ|² (uᴴy) u / 2.
        weights = (splat(V, τ[j]), splat(V, T(-abs2(τ[j]) * real(inner(u, image, range)) / 2)))
        @plain for p in range
            w[p] = chain((from_row(image, p, j + 1), register(u, p)), weights, zero(V))
            image[p] = zero(V)
        end
        pending = u
        if j % BUNDLE == 0 && nears_goal(partial, j)
            hermitian_pass!(A, j, u, w, none, work, crew)
            pauses_after!(A, j, partial) && return
            pending = none
        end
    end
    return finish!(partial, n)
end
