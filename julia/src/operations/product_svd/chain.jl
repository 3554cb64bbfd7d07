# The factors of all blocks, wherever they lie, as something that multiplies panels on the host.
#
# A panel that nears the ends of the range is scaled by a power of two. So only a product that is
# itself out of range overflows, whatever the scales of its factors.

struct Chain
    host::Host
    job::Job
    factors::Span{View}
    forms::Table
    reluctance::Float64
end

function Chain(operation::TruncatingProduct, caller::Caller, job::Job)
    chain = Chain(Host(caller, job), job, views(job.inputs[2]), option(job, :forms),
        operation.reluctance)
    require(length(chain.forms) > 0 && all(in(0:3), chain.forms) &&
        length(chain.factors) == length(chain.forms) * block_count(job), "the forms do not fit")
    for (block, product) in enumerate(views(job.inputs[1]))
        side = product.rows
        for position in 1:length(chain.forms)
            rows, cols = factor_size(chain, block, position)
            rows == side || fail(SIDES_DIFFER; index=block)
            side = cols
        end
        side == product.cols || fail(SIDES_DIFFER; index=block)
    end
    return chain
end

factor_of(chain::Chain, block::Int, position::Int) =
    chain.factors[(position-1)*block_count(chain.job)+block]

function factor_size(chain::Chain, block::Int, position::Int)
    sides = size(factor_of(chain, block, position))
    return isodd(chain.forms[position]) ? reverse(sides) : sides
end

product_size(chain::Chain, block::Int) = size(views(chain.job.inputs[1])[block])
is_wide(chain::Chain, block::Int) = <(product_size(chain, block)...)

"The multiplications that it takes to apply a block to one vector."
column_cost(chain::Chain, block::Int) =
    sum(position -> prod(Float64, factor_size(chain, block, position)), 1:length(chain.forms))

is_on_host(chain::Chain) = chain.job.settings.platform == CPU

"For each block the first that has the same factors, bit for bit. On a GPU that is itself."
function find_leaders(memory::Allocations, chain::Chain)
    count, element = block_count(chain.job), element_bytes(chain.host.dtype)
    leaders, order, spare = ntuple(_ -> tabulate(identity, memory, Int, count), Val(3))
    is_on_host(chain) || return leaders
    function precedes(a, b)
        for position in 1:length(chain.forms)
            A, B = factor_of(chain, a, position), factor_of(chain, b, position)
            bits_precede(A, B, element) && return true
            bits_precede(B, A, element) && return false
        end
        return false
    end
    stable_sort!(order, spare, precedes)
    for i in 2:count
        precedes(order[i-1], order[i]) || (leaders[order[i]] = leaders[order[i-1]])
    end
    return leaders
end

"In place of the power of a panel that has met NaN or Inf."
const NOT_FINITE = typemax(Int)

"""
For each of the `blocks`, Y = 2^-power × M X, or the same with Mᴴ. Return the powers, which keep
the largest entry of each Y well within range, as that of X has to be. The first `skipped`
factors that X would meet are left out.
"""
function apply!(memory::Allocations, chain::Chain, blocks::Span{Int}, Y::Span{View}, X::Span{View},
    is_adjoint::Bool, skipped::Int=0)
    count, dtype = length(chain.forms), chain.host.dtype
    powers = repeated(memory, 0, length(blocks))
    with_allocations() do scratch
        longest(i) = maximum(k -> maximum(factor_size(chain, blocks[i], k)), 1:count)
        room(i) = new_panel(scratch, longest(i), X[i].cols, dtype)
        spares = ntuple(Val(2)) do spare
            is_needed = count - skipped > spare
            tabulate(i -> is_needed ? room(i) : NO_VIEW, scratch, View, length(blocks))
        end
        sources = keep(scratch, X)
        for step in skipped+1:count
            position = is_adjoint ? step : count + 1 - step
            height(i) = factor_size(chain, blocks[i], position)[1+is_adjoint]
            spare = spares[2-(step-skipped)%2]
            target = step == count ? Y : tabulate(scratch, View, length(blocks)) do i
                window(spare[i], 1:height(i), 1:X[i].cols)
            end
            factors = each_view(block -> factor_of(chain, block, position), scratch, blocks)
            form = chain.forms[position] ⊻ (is_adjoint ? ADJOINT : AS_IS)
            apply_in_range!(scratch, chain, target, factors, form, sources, powers)
            copyto!(sources, target)
        end
    end
    return powers
end

half_range(dtype::DType) = real_dtype(dtype) == FLOAT32 ? 64 : 512

"The power of two to take out of a panel with this `largest` entry. Well within range that is 0."
function excess_power(largest::Float64, dtype::DType)
    isnan(largest) && return NOT_FINITE
    return largest > 0 && abs(exponent(largest)) > half_range(dtype) ÷ 8 ? exponent(largest) : 0
end

function apply_in_range!(memory::Allocations, chain::Chain, Y::Span{View}, A::Span{View}, form::Int,
    X::Span{View}, powers::Span{Int})
    dtype = chain.host.dtype
    half = half_range(dtype)
    multiply_anywhere!(chain, Y, A, form, X)
    largest = tabulate(i -> largest_entry(Y[i], dtype), memory, Float64, length(Y))
    # A factor near the ends of the range overflows, or loses digits, even on entries near 1.
    is_extreme(i) = !(largest[i] > ldexp(1.0, -3half ÷ 2)) && powers[i] != NOT_FINITE
    again = positions_where(is_extreme, memory, length(Y))
    shift(i) = isnan(largest[i]) ? -half : half
    shifted = each_view(memory, again) do i
        copy = new_panel(memory, size(X[i])..., dtype)
        copy_scaled!(copy, X[i], shift(i), dtype)
        powers[i] -= shift(i)
        copy
    end
    multiply_anywhere!(chain, each_view(i -> Y[i], memory, again),
        each_view(i -> A[i], memory, again), form, shifted)
    foreach(i -> largest[i] = largest_entry(Y[i], dtype), again)
    for i in 1:length(Y)
        excess = excess_power(largest[i], dtype)
        if NOT_FINITE in (excess, powers[i])
            powers[i] = NOT_FINITE
        else
            copy_scaled!(Y[i], Y[i], -excess, dtype)
            powers[i] += excess
        end
    end
end

"Y = op(A) X, for factors `A` where the caller has them."
function multiply_anywhere!(chain::Chain, Y::Span{View}, A::Span{View}, form::Int, X::Span{View})
    isempty(Y) && return
    is_on_host(chain) && return multiply!(chain.host, Y, A, X, (form, AS_IS))
    return with_allocations(memory -> multiply_on_device!(memory, chain, Y, A, form, X))
end

"The `panels` back to back from `start` on."
function end_to_end(memory::Allocations, panels::Span{View}, start::Ptr{UInt8}, element::Int)
    placed = allocate(memory, View, length(panels))
    for (i, (; rows, cols)) in enumerate(panels)
        placed[i] = View(start, rows, cols, cols * element, element)
        start += rows * cols * element
    end
    return placed
end

"The panels go there and back, and the factors stay."
@noinline function multiply_on_device!(memory::Allocations, chain::Chain, Y::Span{View},
    A::Span{View}, form::Int, X::Span{View})
    queue, dtype = Queue(chain.host.caller, chain.job), chain.host.dtype
    element, count = element_bytes(dtype), length(Y)
    bytes(panels) = aligned(sum(panel -> prod(size(panel)) * element, panels))
    sent, fetched = allocate(memory, UInt8, bytes(X)), allocate(memory, UInt8, bytes(Y))
    remote = require_on_device(queue, length(sent) + length(fetched))
    laid_out(panels, start) = end_to_end(memory, panels, start, element)
    foreach((copy, panel) -> copy_scaled!(copy, panel, 0, dtype), laid_out(X, sent.data), X)
    sums = Sums(tabulate(i -> Term(i, i, i), memory, Term, count),
        tabulate(i -> i - 1, memory, Int, count + 1), Table())
    inputs = ProductInputs(A, laid_out(X, remote), (form, AS_IS), Span{Float64}())
    blas_workspace = repeated(memory, Ptr{UInt8}(0), 1)
    run_and_wait(queue) do
        upload(queue, remote, sent)
        multiply_on_gpu(memory, queue, inputs, sums, laid_out(Y, remote + length(sent)), false,
            blas_workspace)
        download(queue, fetched, remote + length(sent))
    end
    foreach((panel, copy) -> copy_scaled!(panel, copy, 0, dtype), Y, laid_out(Y, fetched.data))
    ask(queue.caller, FREE, remote)
    blas_workspace[1] == C_NULL || ask(queue.caller, FREE, blas_workspace[1])
    return nothing
end

"The multiplications that it takes to form a block, starting at its narrower end."
function forming_cost(chain::Chain, block::Int)
    m, n = product_size(chain, block)
    start = factor_size(chain, block, m < n ? 1 : length(chain.forms))
    return (column_cost(chain, block) - prod(Float64, start)) * min(m, n)
end

"Form these `blocks` into `products`, and note in `faults` those that fail."
function form!(memory::Allocations, chain::Chain, blocks::Span{Int}, products::Span{View},
    faults::Span{Status})
    dtype = chain.host.dtype
    for is_adjoint in (false, true)
        chosen = blocks_where(block -> is_wide(chain, block) == is_adjoint, memory, blocks)
        tall = each_view(memory, chosen) do block
            m, n = product_size(chain, block)
            new_panel(memory, max(m, n), min(m, n), dtype)
        end
        with_allocations() do scratch
            powers = form_tall!(scratch, chain, chosen, tall, is_adjoint)
            for (block, product, power) in zip(chosen, tall, powers)
                power == NOT_FINITE || copy_scaled!(product, product, power, dtype, is_adjoint)
                products[block] = is_adjoint ? transpose(product) : product
                faults[block] = power == NOT_FINITE ? NONFINITE_INPUT :
                    power > 0 && isnan(largest_entry(product, dtype)) ? OVERFLOW : SUCCESS
            end
        end
    end
end

"The host starts from the factor at the narrow end, and a GPU from the identity."
function form_tall!(memory::Allocations, chain::Chain, blocks::Span{Int}, tall::Span{View},
    is_adjoint::Bool)
    dtype, count = chain.host.dtype, length(chain.forms)
    if !is_on_host(chain)
        identities = tabulate(memory, View, length(blocks)) do i
            identity = new_panel(memory, tall[i].cols, tall[i].cols, dtype)
            with_eltype(T -> fill_view!(T, identity, 0.0, 1.0), dtype)
            identity
        end
        return apply!(memory, chain, blocks, tall, identities, is_adjoint)
    end
    position, powers = is_adjoint ? 1 : count, repeated(memory, 0, length(blocks))
    form = chain.forms[position] ⊻ (is_adjoint ? ADJOINT : AS_IS)
    starts = tabulate(memory, View, length(blocks)) do i
        given = factor_of(chain, blocks[i], position)
        factor = isodd(form) ? transpose(given) : given
        powers[i] = excess_power(largest_entry(factor, dtype), dtype)
        conjugates = form >= 2 && is_complex(dtype)
        count > 1 && powers[i] == 0 && !conjugates && return factor
        copy = count == 1 ? tall[i] : new_panel(memory, size(factor)..., dtype)
        copy_scaled!(copy, factor, powers[i] == NOT_FINITE ? 0 : -powers[i], dtype, conjugates)
        copy
    end
    further = apply!(memory, chain, blocks, tall, starts, is_adjoint, 1)
    return map!((a, b) -> NOT_FINITE in (a, b) ? NOT_FINITE : a + b, powers, powers, further)
end
