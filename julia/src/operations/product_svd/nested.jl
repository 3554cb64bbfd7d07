# The other operations, on the host, as this one calls them. Each call takes all blocks at once, on
# the job's threads.

struct Host
    caller::Caller
    dtype::DType
    threads::Int
end

Host(caller::Caller, job::Job) =
    Host(without_outputs(caller), job.settings.dtype, job.settings.threads)

"`table(name)` gives the options. A block that fails gets NaN."
function nested_job(table::F, memory::Allocations, host::Host, description::Description,
    inputs::Tuple, outputs::Tuple, groups::Int=1) where {F}
    operands(lists) = tabulate(i -> Operand(lists[i]), memory, Operand, length(lists))
    (; status, ranks, errors) = Results(memory, description, length(inputs[1]), groups, 0)
    options = tabulate(i -> table(description.options[i].name), memory, Table,
        length(description.options))
    return Job(description, Settings(host.dtype, CPU, 0, AUTO, host.threads, 1, 0, groups), options,
        operands(inputs), Results(operands(outputs), status, ranks, errors), memory)
end

function run_nested(operation::Operation, host::Host, job::Job)
    block_count(job) > 0 && run_job(operation, host.caller, job, plan_job(operation, job))
    return nothing
end

"A factorization with its default options."
factor!(host::Host, operation::Operation, blocks::Span{View}, outputs::Tuple) =
    with_allocations() do memory
        run_nested(operation, host,
            nested_job(Returns(Table()), memory, host, operation.description, (blocks,), outputs))
    end

# Bit 0 of a form transposes, and bit 1 conjugates.
const AS_IS, ADJOINT = 0, 3

"C = op(A) op(B), or with `subtracts` C -= that."
@noinline function multiply!(host::Host, C::Span{View}, A::Span{View}, B::Span{View},
    forms::NTuple{2,Int}=(AS_IS, AS_IS); subtracts::Bool=false)
    with_allocations() do memory
        word(x) = repeated(memory, x, 1)
        minus_one = tabulate(i -> reinterpret(Int, i == 1 ? -1.0 : 0.0), memory, Int, 2)
        table(name) = name === :transa ? word(forms[1]) : name === :transb ? word(forms[2]) :
            name === :accumulate ? word(Int(subtracts)) :
            name === :scale && subtracts ? minus_one : Table()
        run_nested(MATMUL, host, nested_job(table, memory, host, MATMUL.description, (A, B), (C,)))
    end
end

@inline function blocks_where(holds::F, memory::Allocations, blocks::Span{Int}) where {F}
    found = positions_where(i -> holds(blocks[i]), memory, length(blocks))
    return map!(i -> blocks[i], found, found)
end

"`f(block)` for each of the `blocks`."
@inline each_view(f::F, memory::Allocations, blocks::Span{Int}) where {F} =
    tabulate(i -> f(blocks[i]), memory, View, length(blocks))
