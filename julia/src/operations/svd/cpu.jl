const JACOBI_KERNEL = Kernel("gesvdj")
const GESDD_KERNEL, GESVD_KERNEL = Kernel("gesdd"), Kernel("gesvd")

const COST_MODELS = NTuple{2,CostModel}[
    ((600, 0, 130, 9.2, 70, 3.7), (470, 0, 310, 2.9, 24, 0.14)),
    ((470, 0, 250, 20, 64, 7.6), (500, 0, 330, 4.5, 27, 0.52)),
    ((210, 0, 360, 4.5, 11, 1.4), (31, 2, 240, 1.1, 18, 0.045)),
    ((170, 0, 410, 7.9, 0, 3.1), (38, 2.6, 260, 1.5, 21, 0.19))]

cost_models(::SvdFamily, options::Options) = pick_models(COST_MODELS, options)

function single_kernel((; tuning)::SvdFamily, options::Options, m::Int, n::Int)
    (; driver, dtype) = options
    (driver == GESVDJ || driver == JACOBI) && return JACOBI_KERNEL
    (driver == GESVD || driver == GESDD) && return driver == GESVD ? GESVD_KERNEL : GESDD_KERNEL
    is_thin(tuning, options, m, n) && return FOLD_KERNEL
    return fits_panel(tuning, dtype, m, n) ? PANEL_KERNEL : GESDD_KERNEL
end

# Both of LAPACK's drivers end in bdsqr, which can fail to converge. So Jacobi comes last.
retry_kernels(::SvdFamily, kernel::Kernel) = (kernel == GESVD_KERNEL ? GESDD_KERNEL : GESVD_KERNEL,
    kernel == JACOBI_KERNEL ? GESVD_KERNEL : JACOBI_KERNEL)

function solver_scratch(::SvdFamily, arena::Arena, ::Type{V}, kernel, form::Form, m, n) where {V}
    kernel == LANES_KERNEL ? lanes_scratch(arena, V, n, form.has_vectors) :
    kernel == JACOBI_KERNEL ? jacobi_scratch(arena, V, n, form.has_vectors) :
        lapack_svd_scratch(arena, V, m, n, form.has_vectors, kernel == GESDD_KERNEL)
    return nothing
end

function factor_tiles!((; tuning)::SvdFamily, tiles, kernel::Kernel, batch::Batch, members)
    (; A, values, U, W, rest) = tiles
    factor_with_values!(tiles, batch, members; as_given=kernel == JACOBI_KERNEL) do noise
        noise isa Lanes && return lanes_svd!(A, values, U, W, rest,
            tuning.sweeps_per_value * A.cols, noise, value_counts(typeof(noise), batch, members))
        kernel == JACOBI_KERNEL && return jacobi_svd!(A, values, U, W, rest, tuning.jacobi_sweeps)
        return lapack_svd!(A, values, U, W, rest, kernel == GESDD_KERNEL)
    end
end

function reduce_panel!(reduction::PanelReduction, form::Form, crew::Crew, scratch::Ptr{UInt8})
    (; partial, Q), (P, rest) = reduction, right_reflectors(Arena(scratch), reduction, form)
    parks = form.has_vectors && is_parked(reduction, form)
    parks && park!(Q.vectors, P.vectors, partial.stage[1].steps; back=true)
    bidiagonalize!(Q.vectors, P.vectors, Q.τ, P.τ, partial, crew, rest)
    parks && park!(Q.vectors, P.vectors, partial.stage[1].steps)
    return nothing
end

function values_first!(family::SvdFamily, ::Type{T}, batch::Batch, group::Group, kept,
    scratch) where {T}
    (; partial, B) = reduction = kept_reduction(family, T, batch, group, kept)
    load_panel!(reduction, batch, group, scratch) || return
    reduce_panel!(reduction, batch.options.form, group.crew, scratch)
    take_over!(B, partial)
    block, unscale = group.members[1], unscale_of(real(T), partial)
    find_values!(B, family.tuning.sliced_side, group.crew, scratch) || return give_up!(batch, block)
    for j in eachindex(B.values)
        store_value!(batch, block, j, singular_value(B, j), unscale)
    end
end

vectors_later!(family::SvdFamily, ::Type{T}, batch::Batch, group::Group, kept, scratch) where {T} =
    panel_vectors!(kept_reduction(family, T, batch, group, kept), batch, group, family.tuning,
        scratch)
