# The pullback of a batch of SVDs, as a sweep. The job's outputs hold the whole factors, and the
# gradients are written to its inputs.

function pull_back_on_cpu!(caller::Caller, job::Job, cotangents::Cotangents, tuning::Tuning)
    (; options, allocations), count = job, length(job.inputs)
    blocks, buffer = allocate(allocations, Int, count), allocate(allocations, Group, 2count)
    bytes = 0
    for block in 1:count
        (m, n), r = size(job.inputs[block]), covered(cotangents, block)
        blocks[block], nanoseconds = block, 500 + Float64(m) * n * (5 + r / 3)
        buffer[block] = Group(PULLBACK_KERNEL, slice(blocks, block:block), m, n, nanoseconds, 1)
        bytes = max(bytes, pullback_bytes(options.dtype, m, n, r))
    end
    plan = shared_out(costliest_first!(buffer, count, tuning), options.threads, tuning, bytes, 0)
    scratch = allocate(allocations, UInt8, scratch_bytes(plan))
    sweep_groups(caller, job, plan, tuning, NO_STAGING, scratch, cotangents)
end

pullback_bytes(dtype::DType, m::Int, n::Int, r::Int) =
    with_eltype(T -> pullback_bytes(T, m, n, r), dtype)
pullback_bytes(::Type{T}, m::Int, n::Int, r::Int) where {T} =
    layout_bytes(arena -> pullback_scratch(arena, T, m, n, r))

"How many vectors and values have a cotangent."
function covered(cotangents::Cotangents, block::Int)
    (; left, values, right) = cotangents.factors
    return max(left[block].cols, values[block].rows, right[block].rows)
end

function pull_back_block!(::Type{T}, job::Job, cotangents::Cotangents, group::Group,
    scratch::Ptr{UInt8}) where {T}
    block, given = group.members[1], cotangents.factors
    target, r = job.inputs[block], covered(cotangents, block)
    tiles = pullback_scratch(Arena(scratch), T, size(target)..., r)
    if r == 0
        set_zero!(tiles.gA)
    else
        for (U, s, V, factors) in
            ((tiles.U, tiles.s, tiles.V, job.outputs), (tiles.gU, tiles.gs, tiles.gV, given))

            load_or_zero!(identity, U, factors.left[block])
            load_or_zero!(identity, as_column(s), factors.values[block])
            load_or_zero!(conj, V, transpose(factors.right[block]))
        end
        with_blas_threads(group.blas_threads) do
            svd_pullback!(tiles, job.options.fix_gauge, cotangents.broadening)
        end
    end
    store_columns!(transpose(target), transpose(tiles.gA), 1, Span{real(T)}())
    return
end

as_column(x::Span{R}) where {R} = Tile{R}(x.data, length(x), 1, sizeof(R), 0)

function load_or_zero!(f::F, X::Tile{T}, source::View) where {F,T}
    size(source) == size(X) || return set_zero!(X)
    for j in 1:X.cols
        @plain for i in 1:X.rows
            X[i, j] = f(unsafe_load(address(T, source, i, j)))
        end
    end
end
