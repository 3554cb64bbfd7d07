const SYEVD_KERNEL, SYEV_KERNEL = Kernel("syevd"), Kernel("syev")

const COST_MODELS = NTuple{2,CostModel}[
    ((480, 72, 36, 19, 19, 2.5), (160, 180, 90, 12, 12, 0.084)),
    ((460, 91, 46, 21, 21, 4.1), (220, 180, 88, 15, 15, 0.26)),
    ((430, 61, 31, 19, 19, 0.32), (0, 140, 68, 11, 11, 0.0056)),
    ((390, 71, 36, 21, 21, 0.82), (0, 140, 72, 12, 12, 0.075))]

cost_models(::EighFamily, options::Options) = pick_models(COST_MODELS, options)

single_kernel(family::EighFamily, (; driver, dtype)::Options, m::Int, n::Int) =
    driver != SYEVD && fits_panel(family.tuning, dtype, m, n) ? PANEL_KERNEL : SYEVD_KERNEL

can_fold(::EighFamily) = false

retry_kernels(::EighFamily, _) = (SYEV_KERNEL, SYEV_KERNEL)

function solver_scratch(::EighFamily, arena::Arena, ::Type{V}, kernel, form::Form, _, n) where {V}
    kernel == LANES_KERNEL ? lanes_scratch(arena, V, n, form.has_vectors) :
        syevd_scratch(arena, V, n, form.has_vectors)
    return nothing
end

function factor_tiles!((; tuning)::EighFamily, tiles, kernel::Kernel, batch::Batch, members)
    (; A, values, U, rest) = tiles
    factor_with_values!(tiles, batch, members) do noise
        noise isa Lanes ? lanes_eigh!(A, values, U, rest, tuning.sweeps_per_value * A.cols, noise) :
            lapack_eigh!(A, values, U, rest, kernel == SYEVD_KERNEL)
    end
end

function values_first!(family::EighFamily, ::Type{T}, batch::Batch, group::Group, kept,
    scratch) where {T}
    (; partial, Q, B, places) = reduction = kept_reduction(family, T, batch, group, kept)
    load_panel!(reduction, batch, group, scratch) || return
    tridiagonalize!(Q.vectors, Q.τ, partial, group.crew, scratch)
    block = group.members[1]
    find_eigenvalues!(B, partial, family.tuning.sliced_side, group.crew, scratch) ||
        return give_up!(batch, block)
    store_eigenvalues!(batch, block, B, places, unscale_of(real(T), partial))
end

"Eigenvalues up to this share of the shift have lost half of their digits to it."
const DROWNED_SHARE = sqrt(eps())

eigenvalue(B::Bidiagonal, j::Int) =
    isinf(B.shift[1]) ? B.values[j] : singular_value(B, j)^2 - B.shift[1]

"Return whether that worked."
function find_eigenvalues!(B::Bidiagonal, partial::PartialReduction, sliced_side::Int, crew::Crew,
    scratch::Ptr{UInt8})
    take_over!(B, partial)
    shift = B.shift[1] = factor_shifted!(B, scratch)
    if isfinite(shift)
        find_values!(B, sliced_side, crew, scratch) || return false
        # The shift can round small values to equal ones, and gradients divide by their gaps.
        is_drowned(j) =
            B.values[j] == B.values[j-1] && abs(eigenvalue(B, j)) < DROWNED_SHARE * shift
        any(is_drowned, 2:side(B)) || return true
        take_over!(B, partial)
        B.shift[1] = Inf
    end
    return tridiagonal_values!(B, scratch)
end

vectors_later!(family::EighFamily, ::Type{T}, batch::Batch, group::Group, kept, scratch) where {T} =
    panel_vectors!(kept_reduction(family, T, batch, group, kept), batch, group, family.tuning,
        scratch)

"""
Store the values, and order B's vectors as the outputs will be. The zeros that the reduction has not
reached follow those, wherever their `places` are.
"""
function store_eigenvalues!(batch::Batch, block::Int, B::Bidiagonal, places::Span{Int}, unscale)
    (; by_magnitude), zeros = batch.options.form, length(places) - side(B)
    top, bottom, negatives = 1, side(B), 0
    for j in 1:side(B)
        from_top = by_magnitude && eigenvalue(B, top) >= -eigenvalue(B, bottom)
        B.order[j] = from_top ? top : bottom
        top, bottom, value = top + from_top, bottom - !from_top, eigenvalue(B, B.order[j])
        places[j], negatives = by_magnitude || value < 0 ? j : j + zeros, negatives + (value < 0)
        store_value!(batch, block, places[j], value, unscale)
    end
    for j in 1:zeros
        places[side(B)+j] = (by_magnitude ? side(B) : negatives) + j
        store_value!(batch, block, places[side(B)+j], 0.0, unscale)
    end
end
