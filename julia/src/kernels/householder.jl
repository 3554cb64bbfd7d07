# Householder's H = I - τ v vᴴ with v[1] = 1 is unitary, and clears a column below its top.
# Column by column, reflectors reduce a tile to a triangle, a bidiagonal or a tridiagonal matrix.
#
# A reflector is zero wherever its column was, and a zero column gives τ = 0. So the zeros that
# pad a lane's matrix to its group's shape stay exact zeros, and never mix with the matrix.

"""
A column whose squares underflow is multiplied by this first. That brings even the least subnormal
number into range, so only a column of zeros is left without a reflector.
"""
lift(::Type{V}) where {V} = real(V)(float_type(V) === Float32 ? 2.0^100 : 2.0^960)

"`copysign`, but -0.0 counts as positive: padding and other lanes can change the sign of a zero."
@inline with_sign_of(size, x) = copysign(size, x + zero(x))

"For x with x[1] = α and ‖x‖² = `squares`: the real β of Hᴴ x = β e₁, τ, and v[i] / x[i]."
@inline function reflector(α::V, squares) where {V}
    vanishes = same(squares, zero(squares))
    β = select(vanishes, one(real(V)), -with_sign_of(sqrt(squares), real(α)))
    gap = α - embed(V, β)
    return select(vanishes, zero(β), β), select(vanishes, zero(V), -gap / β),
        select(vanishes, zero(V), reciprocal(gap))
end

"Turn column 1 of `X` into its reflector's v. Return β and τ."
@inline function make_reflector!(X::Tile{V}) where {V}
    squares, unlift = column_abs2(X, 1), one(real(V))
    faint = below(squares, safe_square(V))
    if any_lane(faint)
        scale_column!(X, 1, select(faint, lift(V), unlift))
        squares, unlift = column_abs2(X, 1), select(faint, unlift / lift(V), unlift)
    end
    β, τ, factor = reflector(X[1, 1], squares)
    scale_column!(trailing(X, 2, 1), 1, factor)
    return β * unlift, τ
end

@inline reciprocal(x::Real) = one(x) / x
@inline reciprocal(x::Complex) = conj(x) / abs2(x)

"`C = (I - τ v vᴴ) C` for the `width` columns from `first` on, with v in column 1 of `X`."
@inline function reflect_strip!(C::Tile{V}, first::Int, ::Val{width}, X::Tile{V},
    τ::V) where {V,width}
    sums = ntuple(c -> C[1, first+c-1], Val(width))
    @plain for i in 2:C.rows
        sums = add_row(sums, conj(X[i, 1]), C, i, first)
    end
    steps = map(sum -> -τ * sum, sums)
    ntuple(c -> (C[1, first+c-1] += steps[c]), Val(width))
    @plain for i in 2:C.rows
        v = X[i, 1]
        ntuple(c -> (@inline; C[i, first+c-1] = madd(v, steps[c], C[i, first+c-1])), Val(width))
    end
end

@inline add_row(sums::NTuple{width}, x, C::Tile, i::Int, first::Int) where {width} =
    ntuple(c -> (@inline; madd(x, C[i, first+c-1], sums[c])), Val(width))

# Several columns at a time hide the latency of the sums and share the loads of v. Their sums
# have to fit eight registers.
columns_per_pass(::Type{V}) where {V} = sizeof(V) > 2REGISTER_BYTES ? 2 : 4

function reflect!(C::Tile{V}, X::Tile{V}, τ::V) where {V}
    first, width = 1, columns_per_pass(V)
    while first + width - 1 <= C.cols
        reflect_strip!(C, first, Val(width), X, τ)
        first += width
    end
    if width > 2 && first < C.cols
        reflect_strip!(C, first, Val(2), X, τ)
        first += 2
    end
    first == C.cols && reflect_strip!(C, first, Val(1), X, τ)
    return nothing
end

"Clear column 1 of `X` below its top, and apply that reflector to the other columns."
@inline function eliminate_column!(X::Tile)
    β, τ = make_reflector!(X)
    reflect!(trailing(X, 1, 2), X, conj(τ))
    return β, τ
end

"""
`C = H₁ H₂ ⋯ C`, with reflector j in `X[j:end, j]`. If `C` starts as the identity, reflectors
beyond a column's own leave it alone. Each strip of `C` stays in L1 while the reflectors pass.
"""
function apply_reflectors!(C::Tile{V}, X::Tile{V}, τ::Span{V}; from_identity=false) where {V}
    for first in 1:columns_per_pass(V):C.cols
        last = min(first + columns_per_pass(V) - 1, C.cols)
        for j in (from_identity ? min(last, length(τ)) : length(τ)):-1:1
            reflect!(trailing(leading(C, C.rows, last), j, first), trailing(X, j, j), τ[j])
        end
    end
end

"A = Q R. Leaves R, whose diagonal is real, above the reflectors of Q."
function triangularize!(A::Tile{V}, τ::Span{V}) where {V}
    for j in eachindex(τ)
        β, τ[j] = eliminate_column!(trailing(A, j, j))
        A[j, j] = embed(V, β)
    end
end

"""
A = Q B Pᵀ for a tall A, with B real, `d` on its diagonal and `e` above. Leaves the reflectors of
Q in the columns of A and those of P in its rows.
"""
function bidiagonalize!(A::Tile{V}, d::Span, e::Span, τq::Span{V}, τp::Span{V}) where {V}
    for j in 1:A.cols
        d[j], τq[j] = eliminate_column!(trailing(A, j, j))
        j == A.cols && break
        e[j], τp[j] = eliminate_column!(transpose(trailing(A, j, j + 1)))
    end
    e[A.cols] = zero(real(V))
end

"A = Q T Qᴴ for a Hermitian A, of which the lower triangle is read. `w` is scratch."
function tridiagonalize!(A::Tile{V}, d::Span, e::Span, τ::Span{V}, w::Span{V}) where {V}
    n = A.cols
    for j in 1:n-1
        X = trailing(A, j + 1, j)
        d[j] = real(A[j, j])
        e[j], τ[j] = make_reflector!(X)
        X[1, 1] = embed(V, one(real(V)))
        reflect_both_sides!(trailing(A, j + 1, j + 1), column(X, 1), τ[j], slice(w, 1:n-j))
    end
    d[n], e[n] = real(A[n, n]), zero(real(V))
end

"Hᴴ A H = A - v wᴴ - w vᴴ, where w = p - τ (pᴴv) v / 2 and p = τ A v."
function reflect_both_sides!(A::Tile{V}, v::Span{V}, τ::V, w::Span{V}) where {V}
    n = A.cols
    fill!(w, zero(V))
    overlap = zero(V)
    for j in 1:n
        vj = v[j]
        sum = madd(real(A[j, j]), vj, w[j])
        @plain for i in j+1:n
            a = A[i, j]
            w[i] = madd(a, vj, w[i])
            sum = madd(conj(a), v[i], sum)
        end
        w[j] = τ * sum
        overlap = madd(conj(w[j]), vj, overlap)
    end
    correction = real(τ * overlap) * real(V)(-0.5)
    @plain for i in 1:n
        w[i] = madd(correction, v[i], w[i])
    end
    for j in 1:n
        vj, wj = -conj(v[j]), -conj(w[j])
        @plain for i in j:n
            A[i, j] = madd(v[i], wj, madd(w[i], vj, A[i, j]))
        end
    end
end
