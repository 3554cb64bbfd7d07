# The pullback of the compact SVD, as an operation for torch and JAX, and on arrays for Julia.
# Cotangents may cover only the first vectors and values, and an empty one stands for zeros. JAX's
# are the conjugates of the others', which comes to the same as factors that are: the option `conj`.

struct SvdPullback <: Operation
    description::Description
end

function SvdPullback(svd::Factorization)
    signature = "left U[m,l], real values S[l], right Vh[l,n], " *
        "left gU[a,b], real values gS[c], right gVh[d,e] -> gA[m,n]"
    options = [FIX_GAUGE, Option(:broadening, NUMBER), Option(:conj, (false, true))]
    name = Symbol(svd.description.name, :_pullback)
    return SvdPullback(Description(name, signature; options, last_driver=HOST))
end

"The three factors of a block, and then their cotangents."
const Given = NTuple{6,View}

given_for(inputs::Span{Operand}, block::Int) = ntuple(i -> views(inputs[i])[block], Val(6))

"The block's sides, and how many vectors and values have a cotangent."
pullback_sizes((U, _, Vh, gU, gS, gVh)::Given) =
    (U.rows, Vh.cols, min(max(gU.cols, gS.rows, gVh.rows), U.rows, Vh.cols))

pullback_bytes(::Type{T}, given::Given) where {T} =
    layout_bytes(arena -> pullback_scratch(arena, T, pullback_sizes(given)...))

function plan_on_cpu(::SvdPullback, job::Job)
    bytes = maximum(1:block_count(job); init=0) do block
        with_eltype(T -> pullback_bytes(T, given_for(job.inputs, block)), job.settings.dtype)
    end
    return keep(job.allocations, schedule_each(PULLBACK_KERNEL, job, bytes) do block
        m, n, r = pullback_sizes(given_for(job.inputs, block))
        (m, n, 500 + Float64(m) * n * (5 + r / 3))  # a call, the copies and the products
    end)
end

const PULLBACK_KERNEL = Kernel("pullback"; can_share=true)

function summarize_on_cpu(::SvdPullback, job::Job, planned::Ptr)
    flops = sum(block -> 12.0 * prod(pullback_sizes(given_for(job.inputs, block))),
        1:block_count(job); init=0.0)
    return Summary(unsafe_load(Ptr{Schedule}(planned)), block_count(job), flops, job.allocations)
end

struct PullingBack
    inputs::Span{Operand}
    gradients::Span{View}
    options::PullbackOptions
    conjugates::Bool
end

function run_on_cpu(::SvdPullback, caller::Caller, job::Job, planned::Ptr)
    provide_outputs!(caller, job)
    schedule = unsafe_load(Ptr{Schedule}(planned))
    options =
        PullbackOptions(chosen(job, :fix_gauge) == 0, entry(numbers(job, :broadening), 1, UNSET))
    task = PullingBack(job.inputs, views(job.results.outputs[1]), options, chosen(job, :conj) == 1)
    sweep!(task, caller, schedule, job.settings.dtype, new_scratch(schedule, job.allocations))
end

run_group!(task::PullingBack, ::Type{T}, (; members, crew)::Group, _, scratch) where {T} =
    pull_back_block!(T, task.gradients[members[1]], given_for(task.inputs, members[1]),
        task.options, crew, scratch, task.conjugates)

function pull_back_block!(::Type{T}, target::View, given::Given, options::PullbackOptions,
    crew::Crew, scratch::Ptr{UInt8}, conjugates=false) where {T}
    tiles = pullback_scratch(Arena(scratch), T, pullback_sizes(given)...)
    isempty(tiles.gs) && return fill_view!(T, target, 0.0)
    for (U, s, V, before) in ((tiles.U, tiles.s, tiles.V, 0), (tiles.gU, tiles.gs, tiles.gV, 3))
        flips = conjugates && before == 0
        load_padded!(U, given[before+1], flips)
        load_padded!(as_column(s), given[before+2], false)
        load_padded!(V, transpose(given[before+3]), !flips)
    end
    with_products(product! -> svd_pullback!(product!, tiles, options), crew, maximum(size(target)))
    store_columns!(transpose(target), transpose(tiles.gA), 1, Span{real(T)}())
end

as_column(x::Span{R}) where {R} = Tile{R}(x.data, length(x), 1, sizeof(R), 0)

function load_padded!(X::Tile{T}, source::View, conjugates::Bool) where {T}
    size(source) == size(X) || set_zero!(X)
    for j in 1:min(X.cols, source.cols)
        @plain for i in 1:min(X.rows, source.rows)
            x = unsafe_load(address(T, source, i, j))
            X[i, j] = conjugates ? conj(x) : x
        end
    end
end

"The extra vectors of a full SVD only follow the others, so as to stay orthogonal to them."
function pull_back((; form)::Factorization{<:SvdFamily}, (U, S, Vh), (gU, gS, gVh), options)
    T, kept, extra = eltype(U), eachindex(S), length(S)+1:size(U, 2)
    if form.is_full
        options.fix_gauge && (gU[:, extra] = through_gauge(U[:, extra], gU[:, extra]))
        gU, gVh = fold_extra(U, gU, length(S)), Matrix(fold_extra(Vh', gVh', length(S))')
    end
    arrays, gradient = (U[:, kept], S, Vh[kept, :], gU, gS, gVh), zeros(T, size(U, 1), size(Vh, 2))
    GC.@preserve arrays gradient with_allocations() do allocations
        given = map(View, arrays)
        pull_back_block!(T, View(gradient), given, options, ALONE,
            allocate(allocations, UInt8, pullback_bytes(T, given)).data)
    end
    return gradient
end
