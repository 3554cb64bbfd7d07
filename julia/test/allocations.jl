# A call from Python runs with the collector off, so nothing below the front ends may allocate on
# Julia's heap. What it takes from malloc instead stays within the plan.

using BatchedLinalg, Test
using BatchedLinalg: CONTRACT, FUSE, HOST_DEVICE, RESULT_BLOCKS, Listed, core_options, describe!,
    with_job
using BatchedLinalg.Jobs: Allocations, Caller, Job, Operand, Question, Service, Span, NOBODY,
    PROVIDE_OUTPUTS, bits, block_count, plan_job, run_job, set_shapes!, set_start!, sides, steps,
    summarize_job
using Main.Families, Main.Suite

const ROOM, JOB = zeros(UInt8, 1 << 23), Ref{Job}()

"Lays the outputs into `ROOM`."
function serve(::Ptr{Cvoid}, ::Service, widths::Int)
    job, next = JOB[], pointer(ROOM)
    for (slot, output) in zip(job.description.outputs, job.results.outputs)
        set_shapes!(output, slot, job.settings.dtype, job.inputs,
            Span{Int}(Ptr{Int}(widths), block_count(job)))
        for block in 1:output.count
            set_start!(output[block], next)
            next += sides(output[block])[1] * steps(output[block])[1]
        end
    end
    return 0
end

const CALLER = Caller(@cfunction(serve, Int, (Ptr{Cvoid}, Service, Int)), C_NULL,
    bits(PROVIDE_OUTPUTS), 0, C_NULL)

"What a call takes from Julia's heap, and from malloc for anything but its outputs."
function bytes_used(operation, inputs::Tuple, keywords::NamedTuple)
    (; description), count = operation, length(inputs[1])
    T = mapreduce(blocks -> eltype(blocks[1]), promote_type, inputs)
    return with_job(description, Listed(), count, T, HOST_DEVICE, keywords) do job
        for (operand, blocks) in zip(job.inputs, inputs)
            describe!(operand, blocks, ndims(blocks[1]))
        end
        JOB[] = job
        (; heap=heap_bytes(operation, job), workspace=chain_bytes(job.allocations))
    end
end

@noinline heap_bytes(operation, job::Job) =
    @allocated run_job(operation, CALLER, job, plan_job(operation, job))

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

const SHAPES = [fill((5, 4), 17); (0, 2); (30, 35); (200, 10); (300, 5); (90, 90)]

@testset "$f $T" for (f, operation) in FUNCTIONS, T in TYPES
    blocks = sample_blocks(operation, T, SHAPES)
    push!(blocks, ones(T, 80, 80), ones(T, 80, 80))   # equal blocks share their work
    rule = is_truncating(operation) ? (maxrank=40, maxrelerror=1e-3) : (;)
    for (driver, platforms) in operation.description.drivers
        BatchedLinalg.CPU in platforms || continue
        given = (; driver, threads=1, rule...)
        bytes_used(operation, (blocks,), given)    # binds LAPACK's symbols
        used = bytes_used(operation, (blocks,), given)
        @test used.heap == 0
        @test 0 < used.workspace <= plan(f, size.(blocks), T; given...).workspace_bytes
    end
end

@testset "$f $T" for f in (batched_eig_full, batched_eig_vals), T in TYPES
    # The panel leaves a triangle to LAPACK, as it does a large block.
    blocks = [[randn(T, n, n) for n in [fill(5, 300); 0; 40; 201]]; [T[1 1; 0 1]]]
    run() = bytes_used(BatchedLinalg.FUNCTIONS[f], (blocks,), (; threads=1))
    run()
    (; heap, workspace) = run()
    @test heap == 0 && 0 < workspace <= plan(f, size.(blocks), T; threads=1).workspace_bytes
end

@testset "batched_solve $T" for T in TYPES
    A = [[randn(T, n, n) for n in [fill(5, 300); 0; 40; 300]]; [zeros(T, 2, 2)]]
    run() = bytes_used(BatchedLinalg.SOLVE, (A, A), (threads=1, on_error=:nan))
    run()
    (; heap, workspace), shapes = run(), (size.(A), size.(A))
    @test heap == 0 && 0 < workspace <= plan(batched_solve, shapes, T; threads=1).workspace_bytes
end

@testset "the cut of $f" for (f, operation) in filter(is_truncating ∘ last, FUNCTIONS)
    blocks = sample_blocks(operation, ComplexF32, SHAPES)
    factors = Tuple(BatchedLinalg.factorize(operation.whole, blocks))
    bytes_used(operation.cut, factors, (maxrank=40, padded=true))
    @test bytes_used(operation.cut, factors, (maxrank=40, padded=true)).heap == 0
end

"What planning, summarizing and, unless it is a question, running take from Julia's heap."
function table_bytes(operation, vectors::Vector{Vector{T}}, options::NamedTuple) where {T}
    return with_job(operation.description, Listed(), length(vectors), T, HOST_DEVICE,
        (; options..., threads=1)) do job
        describe!(job.inputs[1], vectors, 1)
        job.results.outputs[1] = Operand(job.allocations, 1, 1)
        result = zeros(T, summarize_job(operation, job, plan_job(operation, job)).widths[1])
        describe!(job.results.outputs[1], (result,), 1)
        GC.@preserve vectors result planned_heap_bytes(operation, job)
    end
end

@noinline planned_heap_bytes(operation, job::Job) = @allocated begin
    planned = plan_job(operation, job)
    summarize_job(operation, job, planned)
    operation isa Question || run_job(operation, NOBODY, job, planned)
end

@testset "$subscripts" for (subscripts, constants, side) in (("aab,b,bc->c", [2], 3),
    ("ab,cd->cadb", [], 3), ("awb,asc,wsux,cxd->bud", [1, 3, 4], 50))

    legs = Dict(letter => [0 => letter in "wsux" ? 2 : side, 1 => 2] for letter in subscripts)
    tensors = map(split(first(split(subscripts, "->")), ',')) do letters
        sides = [sum(last, legs[letter]) for letter in letters]
        array = length(letters) == 4 ? Float64.(rand(sides...) .< 0.1) : rand(sides...)
        BlockTensor(array, [legs[letter] for letter in letters])
    end
    (; network) = Contraction(subscripts, tensors...; constants)
    options = core_options(network.contracting.wiring)
    for operation in (CONTRACT, RESULT_BLOCKS), T in (Float64, ComplexF32)
        run() = table_bytes(operation, [Vector{T}(tensor.data) for tensor in tensors], options)
        run()
        @test run() == 0
    end
end

@testset "fuse" for square in (false, true)
    blocks = [0, 0, 1, 2, 3, 6, 1, 0, 3, 2, 12, 2, 2, 1, 1]
    run() = table_bytes(FUSE, [Float64[]], (; blocks, rows=[0], columns=[1], square))
    run()
    @test run() == 0
end
