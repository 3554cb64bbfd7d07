# The factors stay on their GPU. A panel goes there, through all of them, and back in one trip.
#
# Nothing rescales it in between. An overflow there shows in the result, but an underflow need not.
# So a random combination of each panel's rows comes back too, which bounds its entries from below.
# A block that has neared the ends of the range goes again, with a trip for each factor.

"In place of the identity. The first factor is then not multiplied, and nothing is uploaded for it."
const NO_PANELS = Span{View}()

"As `apply!`."
function apply_on_device!(memory::Allocations, chain::Chain, blocks::Span{Int}, Y::Span{View},
    X::Span{View}, is_adjoint::Bool)
    dtype, count, steps = chain.host.dtype, length(blocks), length(chain.forms)
    powers = repeated(memory, 0, count)
    count > 0 && with_allocations() do scratch
        start(i) = isempty(X) ? identity_panel(scratch, Y[i].cols, dtype) : X[i]
        factors = tabulate(scratch, View, steps * count) do j
            factor_of(chain, blocks[mod1(j, count)], position_at(chain, cld(j, count), is_adjoint))
        end
        forms = tabulate(step -> form_at(chain, step, is_adjoint), scratch, Int, steps)
        samples = multiply_on_device!(scratch, chain, Y, factors, forms,
            steps == 1 ? tabulate(start, scratch, View, count) : X)
        is_in_range(panel) = largest_entry(panel, dtype) > ldexp(1.0, -half_range(dtype))
        again = positions_where(scratch, count) do i
            is_safe = isempty(Y[i]) ||
                is_in_range(Y[i]) && all(j -> is_in_range(samples[j]), i:count:length(samples))
            powers[i] = is_safe ? excess_power(largest_entry(Y[i], dtype), dtype) : 0
            copy_scaled!(Y[i], Y[i], -powers[i], dtype)
            !is_safe
        end
        repeated_blocks = tabulate(k -> blocks[again[k]], scratch, Int, length(again))
        further = apply_stepwise!(scratch, chain, repeated_blocks,
            each_view(i -> Y[i], scratch, again), each_view(start, scratch, again), is_adjoint)
        foreach((i, power) -> powers[i] = power, again, further)
    end
    return powers
end

function identity_panel(memory::Allocations, side::Int, dtype::DType)
    identity = new_panel(memory, side, side, dtype)
    with_eltype(T -> fill_view!(T, identity, 0.0, 1.0), dtype)
    return identity
end

panel_bytes(panels::Span{View}, dtype::DType) =
    aligned(sum(panel -> prod(size(panel)) * element_bytes(dtype), panels; init=0))

"Panels like these, back to back from `start` on."
function end_to_end(memory::Allocations, panels::Span{View}, start::Ptr{UInt8}, dtype::DType)
    placed, element = allocate(memory, View, length(panels)), element_bytes(dtype)
    for (i, (; rows, cols)) in enumerate(panels)
        placed[i] = View(start, rows, cols, cols * element, element)
        start += rows * cols * element
    end
    return placed
end

joined(memory::Allocations, a::Span{View}, b::Span{View}) =
    tabulate(i -> i <= length(a) ? a[i] : b[i-length(a)], memory, View, length(a) + length(b))

"""
Take X through the `factors`, which has those of one step after another, into Y. Return a sample of
each panel in between, in the same order.
"""
@noinline function multiply_on_device!(memory::Allocations, chain::Chain, Y::Span{View},
    factors::Span{View}, forms::Table, X::Span{View})
    queue, dtype = Queue(chain.host.caller, chain.job), chain.host.dtype
    count, skipped = length(Y), Int(isempty(X))
    at_step(views, step) = slice(views, (step-1)*count+1:step*count)
    shapes = tabulate(memory, View, (length(forms) - skipped - 1) * count) do j
        rows = size(factors[skipped*count+j])[1+isodd(forms[skipped+cld(j, count)])]
        View(C_NULL, rows, Y[mod1(j, count)].cols, 0, 0)
    end
    weights = new_panel(memory, 1, maximum(shape -> shape.rows, shapes; init=0), dtype)
    fill_gaussian!(weights, 0, dtype)
    samples = map!(shape -> new_panel(memory, 1, shape.cols, dtype), keep(memory, shapes), shapes)

    inputs, outputs = joined(memory, X, repeated(memory, weights, 1)), joined(memory, Y, samples)
    sent = allocate(memory, UInt8, panel_bytes(inputs, dtype))
    fetched = allocate(memory, UInt8, panel_bytes(outputs, dtype))
    remote = require_on_device(queue, length(sent) + length(fetched) + panel_bytes(shapes, dtype))
    laid_out(panels, start) = end_to_end(memory, panels, start, dtype)
    remote_inputs = laid_out(inputs, remote)
    remote_outputs = laid_out(outputs, remote + length(sent))
    between = laid_out(shapes, remote + length(sent) + length(fetched))
    copy!(target, source) = copy_scaled!(target, source, 0, dtype)
    foreach(copy!, laid_out(inputs, sent.data), inputs)

    blas_workspace = repeated(memory, Ptr{UInt8}(0), 1)
    multiply(C, A, B, turns) = multiply_pairs(memory, queue, C, A, B, turns, blas_workspace)
    run_and_wait(queue) do
        upload(queue, remote, sent)
        source, form = isempty(X) ? (at_step(factors, 1), forms[1]) : (remote_inputs, AS_IS)
        for step in skipped+1:length(forms)
            target = step == length(forms) ? at_step(remote_outputs, 1) :
                at_step(between, step - skipped)
            multiply(target, at_step(factors, step), source, (forms[step], form))
            source, form = target, AS_IS
        end
        rows = tabulate(j -> first_columns(remote_inputs[end], shapes[j].rows), memory, View,
            length(shapes))
        multiply(slice(remote_outputs, count+1:length(outputs)), rows, between, (AS_IS, AS_IS))
        download(queue, fetched, remote + length(sent))
    end
    foreach(copy!, outputs, laid_out(outputs, fetched.data))
    ask(queue.caller, FREE, remote)
    blas_workspace[1] == C_NULL || ask(queue.caller, FREE, blas_workspace[1])
    return samples
end

"Queue C = op(A) op(B), block by block."
@noinline function multiply_pairs(memory::Allocations, queue::Queue, C::Span{View}, A::Span{View},
    B::Span{View}, forms::NTuple{2,Int}, blas_workspace::Span{Ptr{UInt8}})
    sums = Sums(tabulate(i -> Term(i, i, i), memory, Term, length(C)),
        tabulate(i -> i - 1, memory, Int, length(C) + 1), Table())
    multiply_on_gpu(memory, queue, ProductInputs(A, B, forms, Span{Float64}()), sums, C, false,
        blas_workspace)
    return nothing
end
