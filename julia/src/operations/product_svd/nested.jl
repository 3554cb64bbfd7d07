# The other operations as this one calls them, at the place of the panels. Each call takes all
# blocks at once.

"On a GPU, `AUTO` would send some of the panels to the host."
usual_driver(place::Place) = is_host(place) ? AUTO : DEVICE

"`table(name)` gives the options. A block that fails gets NaN."
function nested_job(table::F, place::Place, memory::Allocations, description::Description,
    inputs::Tuple, outputs::Tuple, groups::Int=1, driver::Int=usual_driver(place)) where {F}
    operands(lists) = tabulate(i -> Operand(lists[i]), memory, Operand, length(lists))
    (; status, ranks, errors) = Results(memory, description, length(inputs[1]), groups, 0)
    options = tabulate(i -> table(description.options[i].name), memory, Table,
        length(description.options))
    (; dtype, platform, ordinal, threads) = place.settings
    return Job(description, Settings(dtype, platform, ordinal, driver, threads, 1, 0, groups),
        options, operands(inputs), Results(operands(outputs), status, ranks, errors), memory)
end

function run_nested(operation::Operation, place::Place, job::Job)
    block_count(job) > 0 && run_job(operation, place.caller, job, plan_job(operation, job))
    return nothing
end

"A factorization with its default options."
factor!(place::Place, operation::Operation, blocks::Span{View}, outputs::Tuple) =
    with_allocations() do memory
        run_nested(operation, place,
            nested_job(Returns(Table()), place, memory, operation.description, (blocks,), outputs))
    end

# Bit 0 of a form transposes, and bit 1 conjugates.
const AS_IS, ADJOINT = 0, 3

"C = op(A) op(B), or with `subtracts` C -= that."
@noinline function multiply!(place::Place, C::Span{View}, A::Span{View}, B::Span{View},
    forms::NTuple{2,Int}=(AS_IS, AS_IS); subtracts::Bool=false)
    isempty(C) || with_allocations() do memory
        scale = tabulate(i -> i == 1 ? -1.0 : 0.0, memory, Float64, 2subtracts)
        is_host(place) || return multiply_pairs(place, memory, C, A, B, forms, scale, subtracts)
        word(x) = repeated(memory, x, 1)
        table(name) = name === :transa ? word(forms[1]) : name === :transb ? word(forms[2]) :
            name === :accumulate ? word(Int(subtracts)) :
            name === :scale ? Table(scale.data, length(scale)) : Table()
        run_nested(MATMUL, place,
            nested_job(table, place, memory, MATMUL.description, (A, B), (C,)))
    end
    return nothing
end

@inline function blocks_where(holds::F, memory::Allocations, blocks::Span{Int}) where {F}
    found = positions_where(i -> holds(blocks[i]), memory, length(blocks))
    return map!(i -> blocks[i], found, found)
end

"`f(block)` for each of the `blocks`."
@inline each_view(f::F, memory::Allocations, blocks::Span{Int}) where {F} =
    tabulate(i -> f(blocks[i]), memory, View, length(blocks))
