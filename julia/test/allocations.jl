# A call from Python runs with the collector off, so nothing below the front ends may allocate on
# Julia's heap. What it takes from malloc instead stays within the plan.

using BatchedLinalg, Test
using BatchedLinalg: Allocations, Caller, HOST_DEVICE, HostTuning, Job, Listed, Options, OwnedRule,
    Span, View
using Main.Suite

"Takes its outputs from malloc, and works alone."
struct BareCaller <: Caller
    outputs::Allocations
end

function BatchedLinalg.provide_outputs!(caller::BareCaller, job::Job, ranks::Span{Int})
    BatchedLinalg.stage_outputs!(job,
        BatchedLinalg.allocate(caller.outputs, UInt8, BatchedLinalg.staging_bytes(job)).data)
    for factor in BatchedLinalg.returned_factors(job.options.operation)
        views = job.outputs[factor]
        for block in eachindex(views)
            (; data, row_stride, col_stride) = views[block]
            rows, cols = BatchedLinalg.output_shape(job, factor, block, ranks)
            views[block] = View(data, rows, cols, row_stride, col_stride)
        end
    end
end

BatchedLinalg.run_workers(caller::BareCaller, sweep, ::Int) = BatchedLinalg.work(sweep, caller, 1)

"What a call takes from Julia's heap, and from malloc for anything but its outputs."
function bytes_used(options::Options, blocks::Vector, owned::OwnedRule)
    return GC.@preserve blocks owned BatchedLinalg.with_allocations() do allocations
        views = BatchedLinalg.allocate(allocations, View, length(blocks))
        BatchedLinalg.describe!(views, blocks, 2)
        heap = BatchedLinalg.with_allocations() do outputs
            heap_bytes(BareCaller(outputs), options, views, owned.rule, allocations)
        end
        (; heap, workspace=chain_bytes(allocations))
    end
end

@noinline heap_bytes(caller::BareCaller, options::Options, views::Span{View}, rule, allocations) =
    @allocated BatchedLinalg.execute(
        caller, Job(options, views, allocations), rule, HOST_DEVICE, HostTuning())

"The sizes that were asked for, at least: malloc rounds up, large ones to whole pages."
function chain_bytes(allocations::Allocations)
    total, link = 0, unsafe_load(allocations.head)
    while link != C_NULL
        size = @static Sys.isapple() ? ccall(:malloc_size, Int, (Ptr{Cvoid},), link) :
            ccall(:malloc_usable_size, Int, (Ptr{Cvoid},), link)
        total += size - (size >= 128 * 1024 ? 4096 : 32)
        link = unsafe_load(Ptr{Ptr{Cvoid}}(link))
    end
    return total
end

const SHAPES = [fill((5, 4), 9); (0, 2); (30, 35); (200, 10); (90, 90)]

@testset "$f $T" for (f, operation) in FUNCTIONS, T in TYPES
    blocks = sample_blocks(operation, T, SHAPES)
    push!(blocks, ones(T, 80, 80))
    owned = OwnedRule(Listed(), length(blocks); maxrank=40, maxrelerror=1e-3, normalize=true)
    drivers = BatchedLinalg.is_svd(operation) ? (:auto, :gesvdj, :gesvdx, :gesvd, :gesdd) :
        BatchedLinalg.is_eigh(operation) ? (:auto, :syevd) : (:auto,)
    for driver in drivers
        options = Options(operation, T, driver, true, 3)
        bytes_used(options, blocks, owned)    # binds LAPACK's symbols
        used = bytes_used(options, blocks, owned)
        @test used.heap == 0
        @test 0 < used.workspace <= plan(f, size.(blocks), T; driver, threads=3).workspace_bytes
    end
end
