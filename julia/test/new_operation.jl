# The runtime names no operation. This one is defined out here, and is unlike all factorizations: it
# has two inputs, blocks of three axes, and a table that is planned once.

using BatchedLinalg, Test
using BatchedLinalg: HOST_DEVICE, Listed, describe!, with_job
using BatchedLinalg.Jobs: Caller, Description, Job, Operand, Operation, Option, Span, INTEGERS,
    block_count, keep, option, plan_job, provide_outputs!, run_job, sides, start_of, steps
using BatchedLinalg.CpuRuntime: Group, Kernel, Schedule, new_scratch, schedule_each, sweep!

"C[a, b, c] = factor * A[a, b, c] * x[c], with a factor for each block."
struct Weigh <: Operation
    description::Description
end

const WEIGH = Weigh(Description(:weigh, "A[a,b,c], x[c] -> C[a,b,c]";
    options=[Option(:factors, INTEGERS)]))

BatchedLinalg.Jobs.plan_on_cpu(::Weigh, job::Job) =
    keep(job.allocations, schedule_each(_ -> (1, 1, 1.0), Kernel("weigh"), job, 0))

struct Weighing
    inputs::Span{Operand}
    output::Operand
    factors::Span{Int}
end

function BatchedLinalg.Jobs.run_on_cpu(::Weigh, caller::Caller, job::Job, planned::Ptr)
    provide_outputs!(caller, job)
    schedule = unsafe_load(Ptr{Schedule}(planned))
    sweep!(Weighing(job.inputs, job.results.outputs[1], option(job, :factors)), caller, schedule,
        job.settings.dtype, new_scratch(schedule, job.allocations))
end

function BatchedLinalg.CpuRuntime.run_group!(task::Weighing, T::Type, group::Group, _, _)
    block = group.members[1]
    at(operand, index...) = Ptr{T}(start_of(operand[block]) +
        sum((index .- 1) .* steps(operand[block])[1:length(index)]))
    for (a, b, c) in Tuple.(CartesianIndices(Tuple(sides(task.output[block]))))
        product = unsafe_load(at(task.inputs[1], a, b, c)) * unsafe_load(at(task.inputs[2], c))
        unsafe_store!(at(task.output, a, b, c), task.factors[block] * product)
    end
end

"Plan once, and run for each of the `lists` of blocks."
function weigh(lists, x, out)
    description, keywords = WEIGH.description, (; factors=[2, 3])
    return with_job(description, Listed(), 2, Float64, HOST_DEVICE, keywords) do job
        describe!(job.inputs[1], lists[1], 3)
        describe!(job.inputs[2], x, 1)
        describe!(job.results.outputs[1], out, 3)
        planned = plan_job(WEIGH, job)
        map(lists) do A
            describe!(job.inputs[1], A, 3)
            run_job(WEIGH, Caller(C_NULL, C_NULL, 0, true, C_NULL), job, planned)
            deepcopy(out)
        end
    end
end

@testset "an operation from outside" begin
    A, x = [reshape(collect(1.0:24), 2, 3, 4), ones(3, 1, 2)], [[1.0, 2, 3, 4], [5.0, 6]]
    expected = [2, 3] .* map((X, v) -> X .* reshape(v, 1, 1, :), A, x)
    @test weigh([A, 2A], x, zero.(A)) == [expected, 2expected]
    @test_throws "out for block 2 overlaps an input" weigh([A], x, [zero(A[1]), A[2]])
    @test_throws "block 1 do not fit" weigh([A], reverse(x), zero.(A))
    @test_throws "does not fit" weigh([A], x, reverse(zero.(A)))
end
