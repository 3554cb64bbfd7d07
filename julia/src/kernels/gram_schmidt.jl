# Gram–Schmidt among the nearly orthonormal vectors of twisted.jl, one per lane. Only those whose
# values are within a factor `near` need it, and outside a cluster they overlap by rounding only.

"That factor for a block in precision `R`. Vectors overlap by ε of Float64 over their values' gap."
near_factor(::Type{R}) where {R} = R === Float64 ? 1.25 : 1 + 2.0^-10

@inline are_near(a::F, b::F, near::Float64) where {F} =
    below(a, b * F(near)) & below(b, a * F(near))

@inline value_in_lanes(values::Span{F}, j::Int) where {F} =
    F(unsafe_load(Ptr{Float64}(values.data), j))

"As many as keep their sums in eight registers."
projected_at_once(::Type{F}) where {F} = sizeof(F) == REGISTER_BYTES ? lane_count(F) : BUNDLE

"Project the near vectors in the registers `earlier` out of those in register `p`."
function project_out_earlier!(X::Tile{F}, p::Int, earlier::UnitRange{Int}, values::Span{F},
    near::Float64) where {F}
    for j in (first(earlier)-1)*lane_count(F)+1:projected_at_once(F):last(earlier)*lane_count(F)
        meets(k) = any_lane(are_near(value_in_lanes(values, k), values[p], near))
        any(meets, j:j+projected_at_once(F)-1) &&
            project_out_few!(column(X, p), entry_pointer(X, 1, j))
    end
end

"""
Orthonormalize the first `count` unit vectors, and return whether they were far from dependent. The
product of the squared norms that a cluster's vectors keep is their Gram determinant. Holding it
above 1/4 bounds their condition number, and so the growth of their errors, at any size of cluster.
"""
function orthogonalize_near!(X::Tile{F}, values::Span{F}, count::Int, near::Float64,
    crew::Crew) where {F}
    determinant, previous, registers = 1.0, Inf, register_of(F, count)
    together = part_count(X.rows * count ÷ 4)
    for p in 1:registers
        # A few registers at a time meet all that came before them, which a crew can share.
        done, before = (p - 1) ÷ together * together, (p - 1) * lane_count(F)
        done == p - 1 > 0 && in_parts(crew, min(together, registers - done)) do part
            project_out_earlier!(X, done + part, 1:done, values, near)
        end
        done < p - 1 && project_out_earlier!(X, p, done+1:p-1, values, near)
        numbers = lane_numbers(F, p)
        for j in before+1:min(before + lane_count(F), count)-1
            later = below(F(j), numbers) & at_most(numbers, F(count))
            targets = later & are_near(value_in_lanes(values, j), values[p], near)
            any_lane(targets) && project_out_lane!(column(X, p), lane_of(F, j), targets)
        end
        squares = column_abs2(X, p)
        for l in 1:min(lane_count(F), count - before)
            value = lane(values[p], l)
            abs(value - previous) > CLUSTER_GAP * value && (determinant = 1.0)
            determinant, previous = determinant * lane(squares, l), value
            determinant > 0.25 || return false
        end
        scale_column!(X, p, one(F) / sqrt(squares))
    end
    return true
end

"Project a few orthonormal vectors, in the lanes from `x` on, out of all those in `y`."
@inline function project_out_few!(y::Span{F}, x::Ptr{Float64}) where {F}
    count = Val(projected_at_once(F))
    row(i) = (@inline; ntuple(c -> (@inline; F(unsafe_load(x + (i - 1) * sizeof(F), c))), count))
    sums = ntuple(Returns(zero(F)), count)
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
