# One group of the plan from start to end: pack, solve, unpack, and retry what did not converge.

"The tiles that every solver shares. The solver's own scratch follows them."
@inline function group_layout(arena::Arena, ::Type{V}, operation::Operation, m::Int,
    n::Int) where {V}
    R, k = real(V), min(m, n)
    u_cols = !has_vectors(operation) ? 0 : operation == SVD_FULL ? m : k
    w_cols = has_vectors(operation) && is_svd(operation) ? n : 0
    pivoted = !is_qr(operation) && n > 1
    return (A=carve(arena, V, m, n), U=carve(arena, V, m, u_cols), W=carve(arena, V, n, w_cols),
        values=carve(arena, R, k), places=carve(arena, R, k), keys=carve(arena, R, k),
        pivots=carve_pivots(arena, pivoted ? n : 0, lane_count(V)),
        sizes=carve_sizes(arena, R, pivoted * m, pivoted * n), rest=remainder(arena))
end

function solver_bytes(::Type{V}, kernel::Kernel, operation::Operation, m::Int, n::Int) where {V}
    vectors = has_vectors(operation)
    return layout_bytes() do arena
        group_layout(arena, V, operation, m, n)
        if kernel == LANES_KERNEL
            lanes_scratch(arena, V, min(m, n), vectors && !is_qr(operation))
        elseif kernel == JACOBI_KERNEL
            jacobi_scratch(arena, V, n, vectors)
        elseif kernel == GESVD_KERNEL
            gesvd_scratch(arena, V, m, n, vectors)
        elseif is_svd(operation)
            gesdd_scratch(arena, V, m, n, vectors)
        elseif is_eigh(operation)
            syevd_scratch(arena, V, n, vectors)
        else
            geqrf_scratch(arena, V, m, n)
        end
    end
end

"The scratch that a group needs, for its own kernel and for a retry."
function group_bytes(options::Options, tuning::Tuning, kernel::Kernel, m::Int, n::Int)
    kernel == EMPTY_KERNEL && return 0
    operation = options.operation
    return with_eltype(options.dtype) do T
        own = if kernel == LANES_KERNEL
            solver_bytes(lanes_type(T, tuning), kernel, operation, m, n)
        elseif has_two_steps(kernel)
            # A truncation has other room for what the first step keeps.
            kept, scratch = two_step_bytes(T, kernel, operation, m, n, tuning)
            is_truncating(operation) ? scratch : kept + scratch
        else
            solver_bytes(T, kernel, operation, m, n)
        end
        first, last = retry_kernels(kernel, operation)
        max(own, solver_bytes(T, first, operation, m, n), solver_bytes(T, last, operation, m, n))
    end
end

"What a block tries next, in turn. Both of LAPACK's SVDs end in bdsqr, which can fail to converge."
function retry_kernels(kernel::Kernel, operation::Operation)
    is_qr(operation) && return GEQRF_KERNEL, GEQRF_KERNEL
    is_eigh(operation) && return SYEV_KERNEL, SYEV_KERNEL
    return kernel == GESVD_KERNEL ? GESDD_KERNEL : GESVD_KERNEL,
        kernel == JACOBI_KERNEL ? GESVD_KERNEL : JACOBI_KERNEL
end

function factor_group!(::Type{T}, job::Job, group::Group, tuning::Tuning,
    scratch::Ptr{UInt8}) where {T}
    (; kernel, members) = group
    if kernel == EMPTY_KERNEL
        has_vectors(job.options.operation) &&
            foreach(block -> unpack_empty!(T, job, block), members)
    elseif kernel == LANES_KERNEL
        factor_members!(lanes_type(T, tuning), job, members, kernel, group.rows, group.cols, tuning,
            scratch)
    elseif has_two_steps(kernel)
        rest = scratch +
            two_step_bytes(T, kernel, job.options.operation, group.rows, group.cols, tuning)[1]
        values_first!(T, job, group, scratch, tuning, rest)
        has_vectors(job.options.operation) && vectors_later!(T, job, group, scratch, tuning, rest)
    else
        factor_block!(T, job, members, kernel, group, tuning, scratch)
    end
    for i in eachindex(members)
        retry_if_unconverged!(T, job, slice(members, i:i), group, tuning, scratch)
    end
end

# The first attempt worked on a copy, so the retry starts from the caller's block again.
function retry_if_unconverged!(::Type{T}, job::Job, member::Span{Int}, group::Group, tuning,
    scratch) where {T}
    tried = group.kernel
    for kernel in retry_kernels(group.kernel, job.options.operation)
        job.status[member[1]] == NOT_CONVERGED && kernel != tried || continue
        job.status[member[1]], tried = SUCCESS, kernel
        factor_block!(T, job, member, kernel, group, tuning, scratch)
    end
end

function factor_block!(::Type{T}, job::Job, member::Span{Int}, kernel::Kernel, group::Group, tuning,
    scratch) where {T}
    m, n = size(oriented_input(job, member[1]))
    with_blas_threads(group.blas_threads) do
        factor_members!(T, job, member, kernel, m, n, tuning, scratch)
    end
end

function factor_members!(::Type{V}, job::Job, members::Span{Int}, kernel::Kernel, m::Int, n::Int,
    tuning::Tuning, scratch::Ptr{UInt8}) where {V}
    operation = job.options.operation
    tiles = group_layout(Arena(scratch), V, operation, m, n)
    unscale = pack!(tiles.A, job, members; rescale=kernel != JACOBI_KERNEL)
    any(block -> job.status[block] == SUCCESS, members) || return
    # Jacobi pivots by itself.
    pivots, noise = !isempty(tiles.sizes.rows) && kernel != JACOBI_KERNEL, zero(real(V))
    if pivots
        shape(l) = size(oriented_input(job, members[min(l, length(members))]))
        noise = noise_share(shape, tiles.A, measure_lines!(tiles.sizes, tiles.A))
        pivot!(shape, tiles.A, tiles.sizes, tiles.pivots, is_eigh(operation))
    end
    converged = solve!(tiles.A, tiles, kernel, operation, tuning, noise)
    flag!(job, members, not(converged), NOT_CONVERGED)
    is_qr(operation) && return unpack_qr!(job, members, tiles.U, tiles.A, unscale)
    unpack_values!(job, members, tiles.values, tiles.places, tiles.keys, unscale)
    has_vectors(operation) || return
    pivots && unpivot!(tiles.U, tiles.W, tiles.pivots)
    unpack_vectors!(job, members, tiles.U, tiles.W, tiles.places)
    return
end

function solve!(A::Tile{V}, tiles, ::Kernel, operation::Operation, tuning::Tuning, noise) where {
    V<:Union{Lanes,Complex{<:Lanes}}}
    (; values, U, W, rest) = tiles
    limit = tuning.sweeps_per_value * A.cols
    is_svd(operation) && return lanes_svd!(A, values, U, W, rest, limit, noise)
    is_eigh(operation) && return lanes_eigh!(A, values, U, rest, limit, noise)
    lanes_qr!(A, U, rest)
    return uniform_mask(V, true)
end

function solve!(A::Tile{T}, tiles, kernel::Kernel, operation::Operation, tuning::Tuning,
    _) where {T}
    (; values, U, W, rest) = tiles
    kernel == GESDD_KERNEL && return lapack_gesdd!(A, values, U, W, rest)
    kernel == GESVD_KERNEL && return lapack_gesvd!(A, values, U, W, rest)
    kernel == JACOBI_KERNEL && return jacobi_svd!(A, values, U, W, rest, tuning.jacobi_sweeps)
    is_eigh(operation) && return lapack_eigh!(A, values, U, rest, kernel == SYEVD_KERNEL)
    lapack_qr!(A, U, rest)
    return true
end
