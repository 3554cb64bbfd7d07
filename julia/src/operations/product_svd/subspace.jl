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

"`values` and `trailing` lie on the host, and the other matrices at the factors' place."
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
    diagonal_ends::NTuple{2,Float64} = (0.0, 0.0)   # of R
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

"Give each subspace that is narrower Gaussian columns, up to its entry of `widths`."
function widen!(memory::Allocations, chain::Chain, subspaces::Span{Subspace}, widths::Span{Int})
    (; place), kept = chain, chain.job.allocations
    blocks = positions_where(b -> widths[b] > width(subspaces[b]), memory, length(subspaces))
    old = each_view(block -> subspaces[block].V, memory, blocks)
    wide = tabulate(memory, View, length(blocks)) do i
        side = old[i].cols == 0 ? product_size(chain, blocks[i])[2] : old[i].rows
        new_panel(place, kept, side, widths[blocks[i]] + TAIL_COLUMNS)
    end
    perform_each!(i -> scaling(first_columns(wide[i], old[i].cols), old[i], 0), place, memory,
        Scaling, length(blocks))
    perform_each!(place, memory, Gaussian, 2length(blocks)) do j
        i = cld(j, 2)
        V, before, after = wide[i], old[i].cols, widths[blocks[i]]
        # The tail's columns differ from all that may join later.
        isodd(j) ? gaussian(columns_of(V, before+1:after), before) :
            gaussian(before == 0 ? columns_of(V, after+1:V.cols) : NO_VIEW, -TAIL_COLUMNS)
    end
    for (block, V) in zip(blocks, wide)
        trailing = new_panel(the_host(place), kept, PROBES, PROBES)
        with_eltype(T -> fill_view!(T, trailing, 0.0, 1.0), dtype_of(place))
        subspaces[block] = changed(subspaces[block]; age=0, V=first_columns(V, widths[block]),
            U=NO_VIEW, image=NO_VIEW, trailing, log_norms=(0.0, 0.0), ceiling=Inf, nearly=0)
    end
end

"""
Apply the next operator to V, for these `blocks`. Return those whose products are not finite or lie
near the ends of the range, and so have to be formed.
"""
function take_step!(memory::Allocations, chain::Chain, subspaces::Span{Subspace}, blocks::Span{Int})
    extreme = repeated(memory, false, length(subspaces))
    most_power = real_dtype(dtype_of(chain)) == FLOAT32 ? 64 : 900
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
        powers = apply!(memory, chain, chosen, Y, X, is_adjoint)
        restore!(chain.place, memory, Y, powers)
        for (block, image, power) in zip(chosen, Y, powers)
            extreme[block] = power == NOT_FINITE || abs(power) > most_power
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
    return new_panel(chain.place, chain.job.allocations, rows, cols)
end

"""
Make the image the new V, and find the Ritz values. Return the blocks for which that failed, as a
GPU's kernel may where nobody waits to give it a second try.
"""
function advance!(memory::Allocations, chain::Chain, subspaces::Span{Subspace}, blocks::Span{Int})
    (; place), kept, dtype, count = chain, chain.job.allocations, dtype_of(chain), length(blocks)
    field(f, chosen) = each_view(block -> f(subspaces[block]), memory, chosen)
    square(subspace) = new_panel(place, kept, width(subspace), width(subspace))
    # The new V takes the place of U, which has the image's shape.
    bases = field(blocks) do (; U, image)
        size(U) == size(image) ? U : new_panel(place, kept, size(image)...)
    end
    triangles = field(square, blocks)
    factor!(place, QR_COMPACT, field(x -> x.image, blocks), (bases, triangles))
    for (block, V, R) in zip(blocks, bases, triangles)
        old = subspaces[block]
        subspaces[block] = changed(old; age=old.age + 1, U=old.V, V, R, ceiling=Inf)
    end
    ready = blocks_where(block -> has_triplets(subspaces[block]), memory, blocks)
    cores, W = field(x -> x.R, ready), field(square, ready)
    values = field(x -> new_values(place, kept, width(x)), ready)
    factor!(place, SVD_COMPACT, cores, (W, values, like(place, memory, cores)))

    pieces = tabulate(memory, View, 2count) do i
        R = triangles[mod1(i, count)]
        range = i <= count ? (R.rows-PROBES+1:R.rows) : (1:1)
        window(R, range, range)
    end
    corners, spectra = fetched(place, kept, pieces, values)
    follow_probes!(the_host(place), memory, kept, subspaces, blocks, slice(corners, 1:count),
        slice(corners, count+1:2count))
    failed = positions_where(i -> isnan(value_in(spectra[i], 1, dtype)), memory, length(ready))
    for (i, block) in enumerate(ready)
        i in failed || (subspaces[block] = changed(subspaces[block]; W=W[i], values=spectra[i]))
    end
    return map!(i -> ready[i], failed, failed)
end

"Take in each new triangle's trailing block and its first entry, which are on the `host`."
function follow_probes!(host::Place, memory::Allocations, kept::Allocations,
    subspaces::Span{Subspace}, blocks::Span{Int}, corners::Span{View}, firsts::Span{View})
    earlier = each_view(block -> subspaces[block].trailing, memory, blocks)
    trailing, dtype = like(host, kept, earlier), dtype_of(host)
    multiply!(host, trailing, corners, earlier)
    norms, before = frobenius_norms(host, memory, trailing), frobenius_norms(host, memory, earlier)
    perform_each!(host, memory, Scaling, length(blocks)) do i
        scaling(trailing[i], trailing[i], norms[i] > 0 ? -exponent(norms[i]) : 0)
    end
    for (i, block) in enumerate(blocks)
        old, last = subspaces[block], window(corners[i], PROBES:PROBES, PROBES:PROBES)
        # The scale that earlier blocks had is in the last logarithm, but for their own norm.
        scale = old.age == 1 ? 0.0 : old.log_norms[2] - log2(before[i])
        subspaces[block] = changed(old; trailing=trailing[i],
            diagonal_ends=(largest_entry(firsts[i], dtype), largest_entry(last, dtype)),
            log_norms=(old.log_norms[2], norms[i] > 0 ? scale + log2(norms[i]) : -Inf))
    end
end

"Take from each of the `panels` its part in the span of the orthonormal `bases`."
function project_out!(place::Place, memory::Allocations, panels::Span{View}, bases::Span{View})
    parts = tabulate(memory, View, length(panels)) do i
        new_panel(place, memory, bases[i].cols, panels[i].cols)
    end
    multiply!(place, parts, bases, panels, (ADJOINT, AS_IS))
    multiply!(place, panels, bases, parts; subtracts=true)
end

largest_value(subspace::Subspace, dtype::DType) =
    max(ritz_value(subspace, 1, dtype), floatmin(Float64))

"Find the residuals and the ceilings of these `blocks`, which have triplets and their image."
function check!(memory::Allocations, chain::Chain, subspaces::Span{Subspace}, blocks::Span{Int})
    (; place), dtype = chain, dtype_of(chain)
    field(f) = each_view(block -> f(subspaces[block]), memory, blocks)
    images = field(x -> x.image)
    residuals = like(place, memory, images)
    multiply!(place, residuals, images, field(x -> x.W))
    project_out!(place, memory, residuals, field(x -> x.U))
    units = tabulate(i -> largest_value(subspaces[blocks[i]], dtype), memory, Float64,
        length(blocks))
    for (block, norms) in zip(blocks, column_norms(place, memory, residuals, units))
        subspaces[block] = checked(subspaces[block], norms, product_size(chain, block), dtype)
    end
end

"From the `norms` of the triplets' residuals."
function checked(subspace::Subspace, norms::Span{Float64}, sides::NTuple{2,Int}, dtype::DType)
    value(i) = ritz_value(subspace, i, dtype)
    largest, floor = largest_value(subspace, dtype), noise_floor(subspace, sides, dtype)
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
