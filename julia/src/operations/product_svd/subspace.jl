# Subspace iteration on one block M, and why it misses no value.
#
# Each *step* applies M or Mᴴ in turn to p orthonormal columns, and a QR of the result gives the
# next ones. Call the last two bases U and V, and the operator between them N, so that N U = V R.
# The SVD R = W Θ Xᴴ gives Ritz triplets (V w, θ, U x), for which N U x = θ V w holds exactly. The
# next step gives Nᴴ V, and with it each triplet's other residual, (I - U Uᴴ) Nᴴ V w. A triplet has
# converged once that is down to rounding. Then it is exact for a matrix as near to M as its formed
# product would be.
#
# No value is missed. With E = N (I - U Uᴴ) we have N Nᴴ = V R Rᴴ Vᴴ + E Eᴴ, and the l leading
# triplets that have converged are eigenvectors of both terms. So every other singular value of M is
# at most the *ceiling* √(θₗ₊₁² + ‖E‖²), and it remains to bound ‖E‖.
#
# The iteration starts from Gaussian columns, of which the last `PROBES` are Ω. Say that U came
# from j steps, whose operators multiply to Mⱼ, and let P project on its other columns, which do not
# depend on Ω. Then ‖E‖ʲ ≤ ‖(I - P) Mⱼ‖, by Proposition 8.6 of Halko, Martinsson and Tropp (SIAM
# Review 53, 217). And ‖(I - P) Mⱼ Ω‖ ≥ ‖(I - P) Mⱼ‖ ‖Ωᴴ z‖, for z that matrix's top right vector.
# The left side is known: it is the norm of the product of the trailing blocks of the j triangles R.
# The square of ‖Ωᴴ z‖ has a χ² distribution with 16 degrees of freedom, or is twice as concentrated
# if complex, and so lies below 0.2² with a probability under 1e-18. That leaves room for a million
# such bounds in one call. Columns that are added later bring new probes, and j starts again.
#
# A block is done when its ceiling lies below the level from which a value could change the cut.

const PROBES, LEAST_PROBE_NORM = 16, 0.2

"So many further columns go through the first step only. They estimate what no basis holds."
const TAIL_COLUMNS = 8

Base.@kwdef struct Subspace
    steps::Int = 0          # so far; M itself goes with the odd ones
    age::Int = 0            # the steps since the probes joined
    U::View = NO_VIEW
    V::View = NO_VIEW
    image::View = NO_VIEW   # of V, by the last step
    R::View = NO_VIEW
    W::View = NO_VIEW
    values::View = NO_VIEW  # θ, or those of a narrower basis. They are never above the true ones
    tail::View = NO_VIEW    # M times the tail's columns
    trailing::View = NO_VIEW    # the product of the trailing blocks, scaled to a norm of 1
    log_norms::NTuple{2,Float64} = (0.0, 0.0)   # of that product, up to U and up to V
    ceiling::Float64 = Inf
    residual::Float64 = 0.0     # the Frobenius norm over all triplets
    nearly::Int = 0             # how many triplets came near the rounding in the last check
    spent::Float64 = 0.0        # columns that have gone through the factors
end

"The `subspace` with other values of some fields."
@inline changed(subspace::Subspace; fields...) = Subspace(ntuple(Val(fieldcount(Subspace))) do i
    get(values(fields), fieldname(Subspace, i), getfield(subspace, i))
end...)

width(subspace::Subspace) = subspace.V.cols

"Whether both bases are orthonormal, so that there are Ritz triplets."
has_triplets(subspace::Subspace) = subspace.age >= 2

ritz_value(subspace::Subspace, i::Int, dtype::DType) =
    i > subspace.values.rows ? 0.0 : value_in(subspace.values, i, dtype)

epsilon(dtype::DType) = real_dtype(dtype) == FLOAT32 ? Float64(eps(Float32)) : eps(Float64)

"The rounding in one application of a block with these `sides`, at its worst."
noise_floor(subspace::Subspace, sides::NTuple{2,Int}, dtype::DType) =
    4sqrt(max(sides...)) * epsilon(dtype) * ritz_value(subspace, 1, dtype)

"With Gaussian columns up to this `width`. `side` is the length of those that the next step takes."
function widened(memory::Allocations, subspace::Subspace, side::Int, width::Int, dtype::DType)
    V, old = new_panel(memory, side, width + TAIL_COLUMNS, dtype), subspace.V.cols
    old > 0 && copy_scaled!(first_columns(V, old), subspace.V, 0, dtype)
    # The tail's columns differ from all that may join later.
    old == 0 && fill_gaussian!(columns_of(V, width+1:V.cols), -TAIL_COLUMNS, dtype)
    fill_gaussian!(columns_of(V, old+1:width), old, dtype)
    trailing = new_panel(memory, PROBES, PROBES, dtype)
    with_eltype(T -> fill_view!(T, trailing, 0.0, 1.0), dtype)
    return changed(subspace; age=0, V=first_columns(V, width), U=NO_VIEW, image=NO_VIEW, trailing,
        log_norms=(0.0, 0.0), ceiling=Inf, nearly=0)
end

"""
Apply the next operator to V, for these `blocks`. Return those whose products are not finite or lie
near the ends of the range, and so have to be formed.
"""
function take_step!(memory::Allocations, chain::Chain, subspaces::Span{Subspace}, blocks::Span{Int})
    dtype, extreme = chain.host.dtype, repeated(memory, false, length(subspaces))
    most_power = real_dtype(dtype) == FLOAT32 ? 64 : 900
    directions = map((false, true)) do is_adjoint
        blocks_where(block -> isodd(subspaces[block].steps) == is_adjoint, memory, blocks)
    end
    for (chosen, is_adjoint) in zip(directions, (false, true))
        X = each_view(memory, chosen) do block
            (; V, steps) = subspaces[block]
            first_columns(V, V.cols + (steps == 0) * TAIL_COLUMNS)
        end
        Y = tabulate(memory, View, length(chosen)) do i
            rows = product_size(chain, chosen[i])[1+is_adjoint]
            image_room(chain, subspaces[chosen[i]], rows, X[i].cols)
        end
        for (block, image, power) in zip(chosen, Y, apply!(memory, chain, chosen, Y, X, is_adjoint))
            extreme[block] = power == NOT_FINITE || abs(power) > most_power
            extreme[block] || copy_scaled!(image, image, power, dtype)
            old = subspaces[block]
            subspaces[block] = changed(old; steps=old.steps + 1, spent=old.spent + image.cols,
                image=first_columns(image, width(old)),
                tail=old.steps == 0 ? columns_of(image, width(old)+1:image.cols) : old.tail)
        end
    end
    return positions_where(block -> extreme[block], memory, length(subspaces))
end

"The last image is used up by then. Its memory serves again if it fits, and does not hold the tail."
function image_room(chain::Chain, (; image, steps)::Subspace, rows::Int, cols::Int)
    fits = steps > 1 && image.rows >= rows && image.cols == cols
    fits && return window(image, 1:rows, 1:cols)
    return new_panel(chain.job.allocations, rows, cols, chain.host.dtype)
end

"Make the image the new V, and find the Ritz values."
function advance!(memory::Allocations, chain::Chain, subspaces::Span{Subspace}, blocks::Span{Int})
    (; host), kept, dtype = chain, chain.job.allocations, chain.host.dtype
    square(block) = new_panel(kept, width(subspaces[block]), width(subspaces[block]), dtype)
    images = each_view(block -> subspaces[block].image, memory, blocks)
    # The new V takes the place of U, which has the image's shape.
    bases = each_view(memory, blocks) do block
        (; U, image) = subspaces[block]
        size(U) == size(image) ? U : new_panel(kept, size(image)..., dtype)
    end
    triangles = each_view(square, memory, blocks)
    factor!(host, QR_COMPACT, images, (bases, triangles))
    corner(R) = window(R, R.rows-PROBES+1:R.rows, R.cols-PROBES+1:R.cols)
    trailing = each_view(_ -> new_panel(kept, PROBES, PROBES, dtype), memory, blocks)
    multiply!(host, trailing, map!(corner, allocate(memory, View, length(blocks)), triangles),
        each_view(block -> subspaces[block].trailing, memory, blocks))
    for (i, block) in enumerate(blocks)
        old, norm = subspaces[block], frobenius_norm(memory, trailing[i], dtype)
        power = norm > 0 ? exponent(norm) : 0
        copy_scaled!(trailing[i], trailing[i], -power, dtype)
        # The scale that earlier blocks had is in the last logarithm, but for their own norm.
        before = old.age == 0 ? 0.0 :
            old.log_norms[2] - log2(frobenius_norm(memory, old.trailing, dtype))
        subspaces[block] = changed(old; age=old.age + 1, U=old.V, V=bases[i], R=triangles[i],
            trailing=trailing[i], ceiling=Inf,
            log_norms=(old.log_norms[2], norm > 0 ? before + log2(norm) : -Inf))
    end
    ready = blocks_where(block -> has_triplets(subspaces[block]), memory, blocks)
    W = each_view(square, memory, ready)
    values = each_view(block -> new_values(kept, width(subspaces[block]), dtype), memory, ready)
    unused = each_view(b -> new_panel(memory, size(subspaces[b].R)..., dtype), memory, ready)
    factor!(host, SVD_COMPACT, each_view(block -> subspaces[block].R, memory, ready),
        (W, values, unused))
    for (i, block) in enumerate(ready)
        subspaces[block] = changed(subspaces[block]; W=W[i], values=values[i])
    end
end

"Take from each of the `panels` its part in the span of the orthonormal `bases`."
function project_out!(memory::Allocations, host::Host, panels::Span{View}, bases::Span{View})
    parts = tabulate(memory, View, length(panels)) do i
        new_panel(memory, bases[i].cols, panels[i].cols, host.dtype)
    end
    multiply!(host, parts, bases, panels, (ADJOINT, AS_IS))
    multiply!(host, panels, bases, parts; subtracts=true)
end

"Find the residuals and the ceilings of these `blocks`, which have triplets and their image."
function check!(memory::Allocations, chain::Chain, subspaces::Span{Subspace}, blocks::Span{Int})
    dtype = chain.host.dtype
    field(f) = each_view(block -> f(subspaces[block]), memory, blocks)
    residuals = field(x -> new_panel(memory, size(x.image)..., dtype))
    multiply!(chain.host, residuals, field(x -> x.image), field(x -> x.W))
    project_out!(memory, chain.host, residuals, field(x -> x.U))
    for (block, residual) in zip(blocks, residuals)
        sides = product_size(chain, block)
        subspaces[block] = checked(memory, subspaces[block], residual, sides, dtype)
    end
end

function checked(memory::Allocations, subspace::Subspace, residuals::View, sides::NTuple{2,Int},
    dtype::DType)
    value(i) = ritz_value(subspace, i, dtype)
    largest, floor = max(value(1), floatmin(Float64)), noise_floor(subspace, sides, dtype)
    norms = column_norms(memory, residuals, largest, dtype)
    leading(holds) = something(findfirst(!holds, 1:length(norms)), length(norms) + 1) - 1
    # A small value's residual mostly falls far below the floor. Where it does not, one more step
    # has shown that it is rounding.
    converged = leading() do i
        norms[i] <= (i <= subspace.nearly ? floor :
            epsilon(dtype) * largest + floor * (value(i) / largest))
    end
    outside = exp2((subspace.log_norms[1] - log2(LEAST_PROBE_NORM)) / (subspace.age - 1))
    residual = total_norm(norms, largest)
    return changed(subspace; ceiling=hypot(value(converged + 1), outside), residual,
        nearly=leading(i -> norms[i] <= floor))
end
