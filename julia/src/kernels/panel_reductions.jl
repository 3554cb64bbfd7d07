# The reductions of householder.jl for one matrix in a panel.
#
# Their speed is that of the cache, so each step passes over the trailing matrix once: it applies
# the update that the step before left pending, and gathers the products for its own reflectors
# (Howell, Demmel, Fulton, Hammarling and Marmol's fusion).
#
# Like a pivoted QR, the two-sided reductions take the large directions first. They stop once the
# trailing matrix is below `noise`, so a block of numerical rank r costs O(m n r). With a `noise` of
# zero they go on to the end, unless their `Course` lets them pause. Called again, they resume.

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
    set_zero!(work)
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
@inline function accumulate!(sum::Column{V}, a::NTuple{count}, factors, range) where {V,count}
    splats = map(factor -> splat(V, factor), factors)
    @plain for p in range
        sum[p] =
            chain(ntuple(c -> (@inline; register(a[c], p)), Val(count)), splats, register(sum, p))
    end
end

"`sum + Σ a[c] * b[c]`."
@inline chain(::Tuple{}, ::Tuple{}, sum) = sum
@inline chain(a::Tuple, b::Tuple, sum) = chain(Base.tail(a), Base.tail(b), madd(a[1], b[1], sum))

"""
Clear column `j` below the diagonal, and return β and τ. What that does to the later columns is
left pending in `y`. Their new row `j` goes to `row`. If wanted, A conj(row) is added to the image,
column `IMAGE` of `work`, times `lift`, so that products of small entries do not underflow.
"""
function eliminate_column!(A::Panel{T,V}, j::Int, pending::Pending{V}, row::Column{V},
    work::Panel{T,V}, wants_image::Bool, crew::Crew) where {T,V}
    u, range, count = update_column!(A, j, pending), covering(V, j, A.rows), Val(columns_at_once(V))
    (β, τ), parts = make_reflector!(u, j, A.rows), parts_of_pass(A, j)
    in_parts(crew, parts) do part
        first, last = columns_of_part(A, j, part, parts)
        while first <= last
            a = columns_from(A, first, count)
            products = update_and_project!(a, first, pending, u, range)
            entries = let first = first
                ntuple(count) do c
                    @inline
                    pending.y[first+c-1] = y = conj(τ) * products[c]
                    row[first+c-1] = entry = a[c][j] - y
                    conj(entry) * lift(T)
                end
            end
            wants_image && accumulate!(column(work, IMAGE + part - 1), a, entries, range)
            first += columns_at_once(V)
        end
    end
    for part in 2:(wants_image ? parts : 0)
        image, own = column(work, IMAGE), column(work, IMAGE + part - 1)
        @plain for p in range
            image[p], own[p] = register(image, p) + register(own, p), zero(V)
        end
    end
    return β, τ
end

const IMAGE = 4

"Bring the columns after `j` up to date, and leave in `pending.y` each one's aᴴ x."
function project_columns!(A::Panel{T,V}, j::Int, pending::Pending{V}, x::Column{V},
    crew::Crew) where {T,V}
    range, count, parts = covering(V, j + 1, A.rows), Val(columns_at_once(V)), parts_of_pass(A, j)
    in_parts(crew, parts) do part
        start, last = columns_of_part(A, j, part, parts)
        for first in start:columns_at_once(V):last
            products = update_and_project!(columns_from(A, first, count), first, pending, x, range)
            ntuple(c -> (@inline; pending.y[first+c-1] = conj(products[c])), count)
        end
    end
end

"Apply what step `j` has left pending, and return whether the course pauses there."
@noinline function settle!(A::Panel, j::Int, pending::Pending, course::Course, crew::Crew)
    project_columns!(A, j, pending, pending.w, crew)
    squares = sum(c -> Float64(sum_abs2(column(A, c), j + 1, A.rows)), j+1:A.cols; init=0.0)
    return pauses!(course, j, sqrt(squares))
end

"""
Whether to stop after step `j`, which gave the off-diagonal `e` and left the rows from `top` on.
What is dropped has a norm of √2 `noise` at most, and `noise` stems from the block as it came.
"""
function only_noise_remains(A::Panel, j::Int, top::Int, e, noise)
    j % BUNDLE == 0 && abs(e) < noise || return false
    squares = zero(noise)
    for c in j+1:A.cols
        (squares += sum_abs2(column(A, c), top, A.rows)) <= noise^2 || return false
    end
    return true
end

"A = Q R. Leaves the reflectors of Q in `A`, and Rᵀ in `Rᵀ`, which starts as zeros."
function triangularize!(A::Panel{T,V}, Rᵀ::Panel{T,V}, τ::Span{T}, crew::Crew, scratch) where {T,V}
    work = zeroed_work(A, scratch)
    none, y = columns_from(work, 1, Val(2))
    for j in 1:Rᵀ.cols
        pending = Pending(j == 1 ? none : column(A, j - 1), y, none, none)
        β, τ[j] = eliminate_column!(A, j, pending, column(Rᵀ, j), work, false, crew)
        Rᵀ[j, j] = T(β)
    end
end

"Overwrite the first `count` reflectors with the leading columns of their product."
function form_basis!(Q::Panel{T,V}, τ::Span{T}, count::Int) where {T,V}
    for j in count:-1:1
        v, range = column(Q, j), covering(V, j, Q.rows)
        for c in j+1:count
            accumulate!(column(Q, c), (v,), (-τ[j] * inner(v, column(Q, c), range),), range)
        end
        @plain for p in range
            v[p] = splat(V, -τ[j]) * register(v, p)
        end
        v[j] += one(T)
    end
end

"""
A = Q B Pᵀ for a tall A. Leaves the reflectors of Q in `A`, those of P in `P`, and B in `course`.
Outside its steps, B is taken as zero.
"""
function bidiagonalize!(A::Panel{T,V}, P::Panel{T,V}, τq::Span{T}, τp::Span{T}, course::Course,
    crew::Crew, scratch) where {T,V}
    (m, n), (; d, e), noise = size(A), course, real(T)(course.terms[1].noise)
    work = zeroed_work(A, scratch)
    none, y, w, image = columns_from(work, 1, Val(IMAGE))
    pending = Pending(none, y, w, none)
    for j in course.stage[1].steps+1:n
        j % BUNDLE == 1 && zero_bundle!(P, j)
        u, v = column(A, j), column(P, j)
        d[j], τq[j] = eliminate_column!(A, j, pending, v, work, true, crew)
        j == n && break
        β, τ, of_row, of_first = make_reflector!(v, j + 1, n)
        e[j], τp[j] = β, τ
        only_noise_remains(A, j, j, β, noise) && return finish!(course, j)
        # w = conj(τ) (A - u yᵀ) conj(v), where v = factor (row - β e₁).
        weights = map(x -> splat(V, x),
            (conj(of_row), -conj(of_first), -conj(τ) * inner(v, y, covering(V, j + 1, n))))
        @plain for p in covering(V, j, m)
            terms = (register(image, p), register(column(A, j + 1), p), register(u, p))
            w[p], image[p] = chain(terms, weights, zero(V)), zero(V)
        end
        pending = Pending(u, y, w, v)
        if j % BUNDLE == 0 && nears_goal(course, j)
            settle!(A, j, pending, course, crew) && return
            pending = Pending(none, y, w, none)
        end
    end
    return finish!(course, n)
end

"A = Q T Qᴴ for a Hermitian A, stored whole. Otherwise as `bidiagonalize!`."
function tridiagonalize!(A::Panel{T,V}, τ::Span{T}, course::Course, crew::Crew, scratch) where {T,V}
    n, (; d, e), noise = A.cols, course, real(T)(course.terms[1].noise)
    none, y, w, z = columns_from(zeroed_work(A, scratch), 1, Val(4))
    pending = Pending(none, y, w, none)
    for j in course.stage[1].steps+1:n
        u, range = update_column!(A, j, pending), covering(V, j + 1, n)
        d[j] = real(u[j])
        j == n && break
        e[j], τ[j], _ = make_reflector!(u, j + 1, n)
        project_columns!(A, j, pending, u, crew)
        only_noise_remains(A, j, j + 1, e[j], noise) && return finish!(course, j)
        # With y = A u: Hᴴ A H = A - u wᴴ - w uᴴ, where w = τ y - |τ|² (uᴴy) u / 2.
        weights = (splat(V, τ[j]), splat(V, T(-abs2(τ[j]) * real(inner(u, y, range)) / 2)))
        @plain for p in range
            w[p] = wp = chain((from_row(y, p, j + 1), register(u, p)), weights, zero(V))
            y[p], z[p] = conj(wp), conj(register(u, p))
        end
        pending = Pending(u, y, w, z)
        if j % BUNDLE == 0 && nears_goal(course, j)
            settle!(A, j, pending, course, crew) && return
            pending = Pending(none, y, w, none)
        end
    end
    return finish!(course, n)
end
