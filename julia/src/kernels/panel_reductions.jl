# The reduction of one matrix in a panel to a bidiagonal one.
#
# Its speed is that of the cache, so each step passes over the trailing matrix once: it applies
# the update that the step before left pending, and gathers the products for its own reflectors
# (Howell, Demmel, Fulton, Hammarling and Marmol's fusion).
#
# Like a pivoted QR, it takes the large directions first. It stops once the trailing matrix is
# below `noise`, so a block of numerical rank r costs O(m n r). With a `noise` of zero it goes on to
# the end, unless its `PartialReduction` lets it pause. Called again, it resumes.

"The update A -= u yᵀ + w zᵀ."
struct Pending{V}
    u::Column{V}
    y::Column{V}
    w::Column{V}
    z::Column{V}
end

"With its padding it has three columns, and one more for each part of a pass."
@inline reduction_scratch(arena::Arena, ::Type{V}, m::Int, n::Int) where {V} =
    carve_panel(arena, V, max(m, n), part_count(planes(V) * m * n))

function zeroed_work(A::Panel{T,V}, scratch::Ptr{UInt8}) where {T,V}
    work = reduction_scratch(Arena(scratch), V, size(A)...)
    zero_columns!(work, 1, work.cols + BUNDLE - 1)
    return work
end

"How many parts the pass of step `j` has."
parts_of_pass(A::Panel{T,V}, j::Int) where {T,V} =
    part_count(planes(V) * (A.rows - j + 1) * (A.cols - j))

"The first and the last column of one of those."
@inline function columns_of_part(A::Panel, j::Int, part::Int, parts::Int)
    parts == 1 && return j + 1, A.cols
    bundles = part_range(cld(A.cols - j, BUNDLE), part, parts)
    return j + 1 + (first(bundles) - 1) * BUNDLE, min(j + last(bundles) * BUNDLE, A.cols)
end

"As many columns as keep their sums and coefficients in registers."
columns_at_once(::Type{V}) where {V} = BUNDLE ÷ planes(V)

@inline columns_from(A::Panel, first::Int, ::Val{count}) where {count} =
    ntuple(c -> column(A, first + c - 1), Val(count))

"Update the columns `a`, the first of which has number `first`, and return each xᴴ a."
@inline function update_and_project!(a::NTuple{count,Column{V}}, first::Int, pending::Pending{V},
    x::Column{V}, range::UnitRange{Int}) where {count,V}
    ys = ntuple(c -> (@inline; splat(V, pending.y[first+c-1])), Val(count))
    zs = ntuple(c -> (@inline; splat(V, pending.z[first+c-1])), Val(count))
    sums = ntuple(Returns(zero(V)), Val(count))
    @plain for p in range
        u, w, xp = -register(pending.u, p), -register(pending.w, p), conj(register(x, p))
        sums = let sums = sums
            ntuple(Val(count)) do c
                @inline
                updated = madd(u, ys[c], madd(w, zs[c], register(a[c], p)))
                a[c][p] = updated
                madd(xp, updated, sums[c])
            end
        end
    end
    return map(sum_lanes, sums)
end

"Bring column `j` up to date."
@inline function update_column!(A::Panel{T,V}, j::Int, pending::Pending{V}) where {T,V}
    update_and_project!((column(A, j),), j, pending, pending.u, covering(V, j, A.rows))
    return column(A, j)
end

"`sum += Σ a[c] * factors[c]`."
@inline function accumulate!(sum::Column{V}, a::Tuple, factors, range) where {V}
    splats = map(factor -> splat(V, factor), factors)
    @plain for p in range
        sum[p] = chain(registers_at(a, p), splats, register(sum, p))
    end
end

"`sum + Σ a[c] * b[c]`."
@inline chain(::Tuple{}, ::Tuple{}, sum) = sum
@inline chain(a::Tuple, b::Tuple, sum) = chain(Base.tail(a), Base.tail(b), madd(a[1], b[1], sum))

"""
Clear column `j` below the diagonal, and return β and τ. What that does to the later columns is
left pending in `y`. Their new row `j` goes to `row`. A conj(row) is added to the image,
column `IMAGE` of `work`, times `lift`, so that products of small entries do not underflow.
"""
function eliminate_column!(A::Panel{T,V}, j::Int, pending::Pending{V}, row::Column{V},
    work::Panel{T,V}, crew::Crew) where {T,V}
    u, range, count = update_column!(A, j, pending), covering(V, j, A.rows), Val(columns_at_once(V))
    (β, τ), parts = make_reflector!(u, j, A.rows), parts_of_pass(A, j)
    backwards = parts > 1 && iseven(j)
    in_turning_parts(crew, parts, backwards) do part
        from, to = columns_of_part(A, j, part, parts)
        turns = cld(to - from + 1, columns_at_once(V))
        for turn in 1:turns
            first = from + (backwards ? turns - turn : turn - 1) * columns_at_once(V)
            a = columns_from(A, first, count)
            products = update_and_project!(a, first, pending, u, range)
            entries = ntuple(count) do c
                @inline
                pending.y[first+c-1] = y = conj(τ) * products[c]
                row[first+c-1] = entry = a[c][j] - y
                conj(entry) * lift(T)
            end
            accumulate!(column(work, IMAGE + part - 1), a, entries, range)
        end
    end
    gather_images!(work, parts, range)
    return β, τ
end

const IMAGE = 4

"Each part of a pass has an image of its own. Move them all into the first."
@inline function gather_images!(work::Panel{T,V}, parts::Int, range::UnitRange{Int}) where {T,V}
    for part in 2:parts
        image, part_image = column(work, IMAGE), column(work, IMAGE + part - 1)
        @plain for p in range
            image[p], part_image[p] = register(image, p) + register(part_image, p), zero(V)
        end
    end
end

"Bring the columns after `j` up to date."
function apply_pending!(A::Panel{T,V}, j::Int, pending::Pending{V}, crew::Crew) where {T,V}
    parts = parts_of_pass(A, j)
    in_parts(crew, parts) do part
        first, last = columns_of_part(A, j, part, parts)
        for c in first:last
            accumulate!(column(A, c), (pending.u, pending.w), (-pending.y[c], -pending.z[c]),
                covering(V, j + 1, A.rows))
        end
    end
end

"What column `c` adds to the squared norm of the trailing matrix that starts at row `top`."
trailing_squares(A::Panel, c::Int, top::Int, partial::PartialReduction) =
    partial.terms[1].is_hermitian ?
    hermitian_squares(A, c, top) : sum_abs2(column(A, c), top, A.rows)

"Whether the reduction pauses after step `j`, which has left nothing pending."
@noinline function pauses_after!(A::Panel, j::Int, partial::PartialReduction)
    squares = sum(c -> Float64(trailing_squares(A, c, j + 1, partial)), j+1:A.cols; init=0.0)
    return pauses!(partial, j, sqrt(squares))
end

"""
Whether to stop after step `j`, which gave the off-diagonal `e` and left the rows from `top` on.
What is dropped has a norm of √2 `noise` at most, and `noise` stems from the block as it came.
"""
function only_noise_remains(A::Panel, j::Int, top::Int, e::Real, partial::PartialReduction)
    noise, squares = partial.terms[1].noise, 0.0
    j % BUNDLE == 0 && abs(e) < noise || return false
    for c in j+1:A.cols
        (squares += trailing_squares(A, c, top, partial)) <= noise^2 || return false
    end
    return true
end

"""
A = Q B Pᵀ for a tall A. Leaves the reflectors of Q in `A`, those of P in `P`, and B in `partial`.
Outside its steps, B is taken as zero.
"""
function bidiagonalize!(A::Panel{T,V}, P::Panel{T,V}, τq::Span{T}, τp::Span{T},
    partial::PartialReduction, crew::Crew, scratch) where {T,V}
    (m, n), (; d, e), work = size(A), partial, zeroed_work(A, scratch)
    zero_columns!(A, n + 1, BUNDLE - 1)
    none, y, w, image = columns_from(work, 1, Val(IMAGE))
    pending = Pending(none, y, w, none)
    for j in partial.stage[1].steps+1:n
        j % BUNDLE == 1 && zero_columns!(P, j, BUNDLE)
        u, v = column(A, j), column(P, j)
        d[j], τq[j] = eliminate_column!(A, j, pending, v, work, crew)
        j == n && break
        β, τ, of_row, of_first = make_reflector!(v, j + 1, n)
        e[j], τp[j] = β, τ
        only_noise_remains(A, j, j, β, partial) && return finish!(partial, j)
        # w = conj(τ) (A - u yᵀ) conj(v), where v = factor (row - β e₁).
        weights = map(x -> splat(V, x),
            (conj(of_row), -conj(of_first), -conj(τ) * inner(v, y, covering(V, j + 1, n))))
        @plain for p in covering(V, j, m)
            terms = (register(image, p), register(column(A, j + 1), p), register(u, p))
            w[p], image[p] = chain(terms, weights, zero(V)), zero(V)
        end
        pending = Pending(u, y, w, v)
        if j % BUNDLE == 0 && nears_goal(partial, j)
            apply_pending!(A, j, pending, crew)
            pauses_after!(A, j, partial) && return
            pending = Pending(none, y, w, none)
        end
    end
    return finish!(partial, n)
end

"""
Move the first `count` vectors of P to the rows of `A` that they have cleared, or `back` from there.
So parked, a large reduction keeps no more than its block.
"""
function park!(A::Panel{T}, P::Panel{T}, count::Int; back::Bool=false) where {T}
    back && zero_columns!(P, 1, aligned(count, BUNDLE))
    for first in 1:2BUNDLE:count, i in first+1:A.cols
        @plain for j in first:min(first + 2BUNDLE - 1, count, i - 1)
            A[j, i], P[i, j] = back ? (zero(T), A[j, i]) : (P[i, j], zero(T))
        end
    end
end
