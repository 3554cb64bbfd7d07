const JACOBI_KERNEL = Kernel("gesvdj")
const GESDD_KERNEL, GESVD_KERNEL = Kernel.(("gesdd", "gesvd"); can_thread=true)
const GEBRD_KERNEL = Kernel("gebrd"; can_thread=true, has_two_steps=true)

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
    fits_panel(tuning, dtype, m, n) && return PANEL_KERNEL
    # gesdd takes a QR first.
    return driver == GESVDX || !is_tall(m, n) ? GEBRD_KERNEL : GESDD_KERNEL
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
        noise isa Lanes &&
            return lanes_svd!(A, values, U, W, rest, tuning.sweeps_per_value * A.cols, noise)
        kernel == JACOBI_KERNEL && return jacobi_svd!(A, values, U, W, rest, tuning.jacobi_sweeps)
        return lapack_svd!(A, values, U, W, rest, kernel == GESDD_KERNEL)
    end
end

"Two strips keep LAPACK's products large, at half the memory of one."
@inline function blocked_strips(arena::Arena, ::Type{T}, m::Int, n::Int) where {T}
    width = max(cld(n, 2), min(n, 64))
    return (carve(arena, T, m, width), carve(arena, T, n, width))
end

function two_step_bytes((; tuning)::SvdFamily, ::Type{T}, kernel::Kernel, form::Form, m::Int,
    n::Int) where {T}
    kernel == PANEL_KERNEL && return panel_bytes(register_type(T, tuning), form, m, n, tuning)
    reducing = layout_bytes(arena -> gebrd_scratch(arena, T, m, n))
    strips = layout_bytes(arena -> blocked_strips(arena, T, m, n)) + reducing
    return layout_bytes(arena -> carve_blocked(arena, T, m, n)),
        max(reducing, solving_bytes(T, form, n, strips, tuning))
end

function reduce_panel!(reduction::PanelReduction, form::Form, crew::Crew, scratch::Ptr{UInt8})
    (; course, Q), (P, rest) = reduction, right_reflectors(Arena(scratch), reduction, form)
    parks = form.has_vectors && is_parked(reduction, form)
    parks && park!(Q.vectors, P.vectors, course.stage[1].steps; back=true)
    bidiagonalize!(Q.vectors, P.vectors, Q.τ, P.τ, course, crew, rest)
    parks && park!(Q.vectors, P.vectors, course.stage[1].steps)
    return nothing
end

function values_first!(family::SvdFamily, ::Type{T}, batch::Batch, group::Group, kept,
    scratch) where {T}
    block = group.members[1]
    if group.kernel == PANEL_KERNEL
        (; course, B) = reduction = kept_reduction(family, T, batch, group, kept)
        load_panel!(reduction, batch, group, scratch) || return
        reduce_panel!(reduction, batch.options.form, group.crew, scratch)
        take_over!(B, course)
        unscale = unscale_of(real(T), course)
    else
        (; A, B) = blocked = carve_blocked(Arena(kept), T, group.rows, group.cols)
        unscale = pack!(A, batch, group.members)
        batch.status[block] == SUCCESS || return
        with_blas_threads(() -> lapack_gebrd!(blocked, scratch), group.blas_threads)
    end
    find_values!(B, scratch) || return give_up!(batch, block)
    for j in eachindex(B.values)
        store_value!(batch, block, j, singular_value(B, j), unscale)
    end
end

function vectors_later!(family::SvdFamily, ::Type{T}, batch::Batch, group::Group, kept,
    scratch) where {T}
    (; kernel, rows, cols), tuning = group, family.tuning
    kernel == PANEL_KERNEL && return panel_vectors!(kept_reduction(family, T, batch, group, kept),
        batch, group, tuning, scratch)
    blocked = carve_blocked(Arena(kept), T, rows, cols)
    arena = Arena(scratch + inner_bytes(T, batch.options.form, cols, tuning))
    strips, rest = blocked_strips(arena, T, rows, cols), remainder(arena)
    inner = inner_vectors!(real(T), batch, group, blocked.B, tuning, scratch)
    by_strips(batch, group.members[1], inner, strips, Span{Int}()) do U, W, _
        with_blas_threads(() -> lapack_ormbr!(U, W, blocked, rest), group.blas_threads)
    end
end
