const SYEVD_KERNEL, SYEV_KERNEL = Kernel("syevd"; can_thread=true), Kernel("syev"; can_thread=true)

const COST_MODELS = NTuple{2,CostModel}[
    ((510, 72, 36, 25, 25, 3), (63, 140, 72, 16, 16, 0.12)),
    ((530, 65, 33, 36, 36, 4.9), (130, 130, 65, 20, 20, 0.39)),
    ((390, 59, 30, 22, 22, 0.4), (0, 92, 46, 14, 14, 0.0024)),
    ((410, 56, 28, 27, 27, 1), (0, 95, 48, 16, 16, 0.13))]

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

"Order the vectors by descending magnitude of their values, which are at either end of B's."
function store_eigenvalues!(batch::Batch, block::Int, B::Bidiagonal, places::Span{Int}, unscale,
    scratch)
    shift = B.shift[1] = factor_shifted!(B, scratch)
    found = isinf(shift) ? tridiagonal_values!(B, scratch) : find_values!(B, scratch)
    found || return give_up!(batch, block)
    eigenvalue(j) = isinf(shift) ? B.values[j] : singular_value(B, j)^2 - shift
    top, bottom, low, high = 1, side(B), 0, length(places) + 1
    for j in eachindex(places)
        value = 0.0
        if top <= bottom
            from_top = eigenvalue(top) >= -eigenvalue(bottom)
            B.order[j] = from_top ? top : bottom
            top, bottom, value = top + from_top, bottom - !from_top, eigenvalue(B.order[j])
        end
        places[j] = batch.options.form.by_magnitude ? j : value < 0 ? (low += 1) : (high -= 1)
        store_value!(batch, block, places[j], value, unscale)
    end
end
