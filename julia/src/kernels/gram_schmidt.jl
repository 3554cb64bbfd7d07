# Gram–Schmidt among the nearly orthonormal vectors of twisted.jl, one per lane. Only those whose
# values are within a factor `NEAR` need it, and outside a cluster they overlap by rounding only.

const NEAR = 1.25

@inline are_near(a::F, b::F) where {F} = below(a, b * F(NEAR)) & below(b, a * F(NEAR))

"""
Orthonormalize the first `count` unit vectors, and return whether they were far from dependent. The
product of the squared norms that a cluster's vectors keep is their Gram determinant. Holding it
above 1/4 bounds their condition number, and so the growth of their errors, at any size of cluster.
"""
function orthogonalize_near!(X::Tile{F}, values::Span{F}, count::Int) where {F}
    value(j) = F(unsafe_load(Ptr{Float64}(values.data), j))
    determinant, previous = 1.0, Inf
    for p in 1:register_of(F, count)
        y, before = column(X, p), (p - 1) * lane_count(F)
        for j in 1:BUNDLE:before
            near = mapreduce(c -> are_near(value(j + c), values[p]), |, (0, 1, 2, 3))
            any_lane(near) && project_out_bundle!(y, entry_pointer(X, 1, j))
        end
        numbers = lane_numbers(F, p)
        for j in before+1:min(before + lane_count(F), count)-1
            near = below(F(j), numbers) & at_most(numbers, F(count)) & are_near(value(j), values[p])
            any_lane(near) && project_out_lane!(y, lane_of(F, j), near)
        end
        squares = column_abs2(X, p)
        for l in 1:min(lane_count(F), count - before)
            own = lane(values[p], l)
            abs(own - previous) > CLUSTER_GAP * own && (determinant = 1.0)
            determinant, previous = determinant * lane(squares, l), own
            determinant > 0.25 || return false
        end
        scale_column!(X, p, one(F) / sqrt(squares))
    end
    return true
end

"Project a bundle of orthonormal vectors, in the lanes from `x` on, out of all those in `y`."
@inline function project_out_bundle!(y::Span{F}, x::Ptr{Float64}) where {F}
    row(i) = ntuple(c -> (@inline; F(unsafe_load(x + (i - 1) * sizeof(F), c))), Val(BUNDLE))
    sums = ntuple(Returns(zero(F)), Val(BUNDLE))
    @plain for i in eachindex(y)
        sums = add_products(sums, row(i), y[i])
    end
    steps = map(-, sums)
    @plain for i in eachindex(y)
        y[i] = chain(row(i), steps, y[i])
    end
end

"Project the vector in lane `l` of `y` out of those in the lanes `targets`."
@inline function project_out_lane!(y::Span{F}, l::Int, targets) where {F}
    x(i) = F(load_lane(pointer(y, i), l))
    odd = even = zero(F)
    @plain for i in eachindex(y)
        odd, even = even, muladd(x(i), y[i], odd)
    end
    overlaps = odd + even
    step = select(targets, overlaps * F(-1 / lane(overlaps, l)), zero(F))
    @plain for i in eachindex(y)
        y[i] = muladd(x(i), step, y[i])
    end
end
