# The self-checks of our kernel and of the vendor's gemm, and the host's way that both are held to.

@noinline function multiply_by_host(queue::Queue, inputs::ProductInputs, sums::Sums,
    outputs::Span{View}, accumulates::Bool, by_gemm::Span{Bool})
    for (k, C) in enumerate(outputs)
        by_gemm[k] || isempty(C) || with_allocations() do memory
            sum_by_host(memory, queue, inputs, terms_of(sums, k), C, accumulates)
        end
    end
end

function sum_by_host(memory::Allocations, queue::Queue, inputs::ProductInputs, terms::Span{Term},
    C::View, accumulates::Bool)
    dtype, count = queue.dtype, length(terms)
    fetched(X) = fetch_matrix(memory, queue, X, dtype)
    A = tabulate(t -> fetched(inputs.A[terms[t].i]), memory, View, count)
    B = tabulate(t -> fetched(inputs.B[terms[t].j]), memory, View, count)
    one_sum = Sums(tabulate(t -> Term(t, t, terms[t].row), memory, Term, count),
        tabulate(k -> (k - 1) * count, memory, Int, 2), Table())
    task = Multiplying(ProductInputs(A, B, inputs.forms, inputs.scales),
        repeated(memory, fetched(C), 1), one_sum, accumulates)
    group = Group(PRODUCTS_KERNEL, repeated(memory, 1, 1), 1, 1, 0)
    scratch = allocate(memory, UInt8, PRODUCT_SCRATCH_BYTES).data
    with_eltype(T -> sum_products!(task, T, group, scratch, false), dtype)
    store_matrix(memory, queue, C, task.outputs[1], dtype)
end

"""
Call `multiply(inputs, sums, outputs, accumulates)` on a scaled sum of two products that spans
several tiles: once as the factors lie, and once with both turned, into what is there.
"""
@inline function each_probe_sum(multiply::F, memory::Allocations, probes::Probes) where {F}
    rows, cols, depths = TILE + 2, TILE + 1, (2TILE + 3, 3)
    scales = tabulate(i -> (2.0, 1.0, -1.0, 0.0)[i], memory, Float64, 4)
    sums = Sums(tabulate(t -> Term(t, t, t), memory, Term, 2),
        tabulate(k -> 2(k - 1), memory, Int, 2), Table())
    for is_turned in (false, true)
        factor(number, m, n) = is_turned ? probe(probes, number, n, m) : probe(probes, number, m, n)
        A = tabulate(t -> factor(t, rows, depths[t]), memory, View, 2)
        B = tabulate(t -> factor(2 + t, depths[t], cols), memory, View, 2)
        outputs = repeated(memory, probe(probes, 5 + is_turned, rows, cols), 1)
        multiply(ProductInputs(A, B, is_turned ? (3, 1) : (0, 0), scales), sums, outputs, is_turned)
    end
end

function multiply_probes(memory::Allocations, queue::Queue, probes::Probes, on_device::Bool)
    by_gemm = repeated(memory, false, 1)
    each_probe_sum(memory, probes) do inputs, sums, outputs, accumulates
        on_device ? multiply_small(memory, queue, inputs, sums, outputs, accumulates, by_gemm) :
            multiply_by_host(queue, inputs, sums, outputs, accumulates, by_gemm)
    end
end

function can_call_gemm(queue::Queue, workspace::Ptr{UInt8})
    function gemm_probes(memory, _, probes, on_device)
        by_gemm = repeated(memory, on_device, 1)
        each_probe_sum(memory, probes) do inputs, sums, outputs, adds
            on_device ? multiply_large(queue, inputs, sums, outputs, adds, by_gemm, workspace) :
                multiply_by_host(queue, inputs, sums, outputs, adds, by_gemm)
        end
    end
    return is_sound(() -> agrees_with_host(gemm_probes, queue), queue, "gemm",
        "our kernel takes its place")
end
