# One group from start to end: pack, solve, unpack, and retry what did not converge.

function run_on_cpu((; family, form)::Factorization, caller::Caller, job::Job, planned::Ptr)
    provide_outputs!(caller, job)
    batch = Batch(Options(form, job), job, Factors(job))
    factor_on_cpu!(family, caller, batch, unsafe_load(Ptr{Schedule}(planned)))
    refuse_unhermitian!(batch, job)
    fill_failed_on_cpu!(job)
end

"Factor a batch whose outputs are set."
factor_on_cpu!(family::Family, caller::Caller, batch::Batch, schedule::Schedule) =
    sweep!(Factoring(family, batch), caller, schedule, batch.options.dtype,
        new_scratch(schedule, batch.allocations))

function fill_failed_on_cpu!(job::Job, filler::Float64=NaN)
    job.settings.gives_nan == 0 && return
    for (slot, output) in zip(job.description.outputs, job.results.outputs), block in 1:output.count
        job.results.status[block] == SUCCESS && continue
        with_eltype(T -> fill_view!(T, views(output)[block], filler),
            slot_dtype(slot, job.settings.dtype))
    end
end

struct Factoring{F<:Family}
    family::F
    batch::Batch
end

run_group!((; family, batch)::Factoring, ::Type{T}, group::Group, _, scratch) where {T} =
    factor_group!(family, T, batch, group, scratch)

"The tiles that every solver shares. The solver's own scratch follows them."
@inline function group_layout(arena::Arena, ::Type{V}, form::Form, m::Int, n::Int) where {V}
    R, k, pivoted = real(V), min(m, n), form.has_values && n > 1
    return (A=carve(arena, V, m, n), U=carve(arena, V, m, basis_size(form, m, n)),
        W=carve(arena, V, n, form.has_vectors && has_two_bases(form) ? n : 0),
        values=carve(arena, R, k), places=carve(arena, R, k), keys=carve(arena, R, k),
        pivots=carve_pivots(arena, pivoted ? n : 0, lane_count(V)),
        sizes=carve_sizes(arena, R, pivoted * m, pivoted * n), rest=remainder(arena))
end

function solver_bytes(family::Family, ::Type{V}, kernel::Kernel, form::Form, m, n) where {V}
    return layout_bytes() do arena
        group_layout(arena, V, form, m, n)
        @inline solver_scratch(family, arena, V, kernel, form, m, n)
    end
end

"The scratch that a group needs, for its own kernel and for a retry."
function group_bytes(family::Family, (; form, dtype, is_cut)::Options, kernel::Kernel, m, n)
    kernel == EMPTY_KERNEL && return 0
    return with_eltype(dtype) do T
        first_attempt = if kernel == LANES_KERNEL
            solver_bytes(family, lanes_type(T, family.tuning), kernel, form, m, n)
        elseif kernel.has_two_steps
            # A truncation has other room for what the first step keeps.
            kept, scratch = bytes_of_steps(family, T, kernel, form, m, n)
            is_cut ? scratch : kept + scratch
        else
            solver_bytes(family, T, kernel, form, m, n)
        end
        first, last = retry_kernels(family, kernel)
        max(first_attempt, solver_bytes(family, T, first, form, m, n),
            solver_bytes(family, T, last, form, m, n))
    end
end

@noinline function factor_group!(family::Family, ::Type{T}, batch::Batch, group::Group,
    scratch::Ptr{UInt8}) where {T}
    (; kernel, members, rows, cols), form = group, batch.options.form
    if kernel == EMPTY_KERNEL
        # A block with a zero side has no values, but a square factor of it is not empty.
        foreach(block -> fill_view!(T, oriented_outputs(batch, block)[1], 0.0, 1.0), members)
    elseif kernel == LANES_KERNEL
        tiles = group_layout(Arena(scratch), lanes_type(T, family.tuning), form, rows, cols)
        factor_tiles!(family, tiles, kernel, batch, members)
    elseif kernel.has_two_steps
        rest = scratch + bytes_of_steps(family, T, kernel, form, rows, cols)[1]
        first_step!(family, T, batch, group, scratch, rest)
        wants_vectors(batch, group) && second_step!(family, T, batch, group, scratch, rest)
    else
        factor_block!(family, T, batch, members, kernel, scratch)
    end
    for i in eachindex(members)
        retry_if_unconverged!(family, T, batch, slice(members, i:i), group, scratch)
    end
end

wants_vectors(batch::Batch, (; members)::Group) =
    batch.status[members[1]] == SUCCESS && oriented_outputs(batch, members[1])[1].cols > 0

# The first attempt worked on a copy, so the retry starts from the caller's block again.
function retry_if_unconverged!(family::Family, ::Type{T}, batch::Batch, member::Span{Int},
    group::Group, scratch) where {T}
    batch.status[member[1]] == NOT_CONVERGED || return
    tried = group.kernel
    for kernel in retry_kernels(family, group.kernel)
        batch.status[member[1]] == NOT_CONVERGED && kernel != tried || continue
        batch.status[member[1]], tried = SUCCESS, kernel
        factor_block!(family, T, batch, member, kernel, scratch)
    end
end

function factor_block!(family::Family, ::Type{T}, batch::Batch, member::Span{Int}, kernel::Kernel,
    scratch) where {T}
    m, n = size(oriented_input(batch, member[1]))
    tiles = group_layout(Arena(scratch), T, batch.options.form, m, n)
    with_blas(() -> factor_tiles!(family, tiles, kernel, batch, member))
end

"""
`factor_tiles!` for a family with values. `solve!(noise)` returns the lanes that converged. A solver
that takes its block `as_given` scales and pivots by itself.
"""
function factor_with_values!(solve!::F, tiles, batch::Batch, members::Span{Int};
    as_given=false) where {F}
    form, unscale = batch.options.form, pack!(tiles.A, batch, members; rescale=!as_given)
    any(block -> batch.status[block] == SUCCESS, members) || return
    pivots, noise = !isempty(tiles.sizes.rows) && !as_given, zero(eltype(tiles.values))
    shape = MemberShapes(batch, members)
    if pivots
        noise = noise_share(shape, tiles.A, measure_lines!(tiles.sizes, tiles.A))
        pivot!(shape, tiles.A, tiles.sizes, tiles.pivots, form.is_hermitian)
    elseif !(noise isa Lanes) && !isempty(tiles.sizes.rows)
        sizes = measure_lines!(tiles.sizes, tiles.A)
        noise = noise_share(shape, tiles.A, sizes, normalizing_scale(reduce(larger, sizes.cols)))
    end
    flag!(batch, members, not(solve!(noise)), NOT_CONVERGED)
    unpack_values!(batch, members, tiles.values, tiles.places, tiles.keys, unscale)
    form.has_vectors || return
    for (l, block) in enumerate(members)
        spread_zeros!(scalar_type(eltype(tiles.A)), batch, block, lane(noise, l) > 0)
    end
    pivots && unpivot!(tiles.U, tiles.W, tiles.pivots)
    unpack_vectors!(batch, members, tiles.U, tiles.W, tiles.places)
    return
end

"The shape in each lane. Unlike a closure it is one type, so all families share `pivot!`."
struct MemberShapes
    batch::Batch
    members::Span{Int}
end

@inline (shapes::MemberShapes)(l::Int) =
    size(oriented_input(shapes.batch, shapes.members[min(l, end)]))
