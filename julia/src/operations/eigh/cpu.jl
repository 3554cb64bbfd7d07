const SYEVD_KERNEL, SYEV_KERNEL = Kernel("syevd"; can_thread=true), Kernel("syev"; can_thread=true)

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
    (; course, Q, B, places) = reduction = kept_reduction(family, T, batch, group, kept)
    load_panel!(reduction, batch, group, scratch) || return
    tridiagonalize!(Q.vectors, Q.τ, course, group.crew, scratch)
    take_over!(B, course)
    store_eigenvalues!(batch, group.members[1], B, places, unscale_of(real(T), course), scratch)
end

vectors_later!(own::EighFamily, ::Type{T}, batch::Batch, group::Group, kept, scratch) where {T} =
    panel_vectors!(kept_reduction(own, T, batch, group, kept), batch, group, own.tuning, scratch)

"""
Store the values, and order B's vectors as the outputs will be. The zeros that the reduction has not
reached follow those, wherever their `places` are.
"""
function store_eigenvalues!(batch::Batch, block::Int, B::Bidiagonal, places::Span{Int}, unscale,
    scratch)
    shift = B.shift[1] = factor_shifted!(B, scratch)
    found = isinf(shift) ? tridiagonal_values!(B, scratch) : find_values!(B, scratch)
    found || return give_up!(batch, block)
    eigenvalue(j) = isinf(shift) ? B.values[j] : singular_value(B, j)^2 - shift
    (; by_magnitude), zeros = batch.options.form, length(places) - side(B)
    top, bottom, negatives = 1, side(B), 0
    for j in 1:side(B)
        from_top = by_magnitude && eigenvalue(top) >= -eigenvalue(bottom)
        B.order[j] = from_top ? top : bottom
        top, bottom, value = top + from_top, bottom - !from_top, eigenvalue(B.order[j])
        places[j], negatives = by_magnitude || value < 0 ? j : j + zeros, negatives + (value < 0)
        store_value!(batch, block, places[j], value, unscale)
    end
    for j in 1:zeros
        places[side(B)+j] = (by_magnitude ? side(B) : negatives) + j
        store_value!(batch, block, places[side(B)+j], 0.0, unscale)
    end
end
