# The self-check of the kernel, and the host's way that it is held to.

@noinline function products_by_host(queue::Queue, items::Span{Item}, origins::Origins,
    status::Span{Status})
    for (item, outcome) in zip(items, status)
        outcome == SUCCESS && with_allocations() do memory
            block_by_host(memory, queue, map(placed -> located(placed, origins), item))
        end
    end
end

"The CPU expects U and Vh in the leading parts of the outputs."
function block_by_host(memory::Allocations, queue::Queue, (U, Vh, S, W, P)::NTuple{5,View})
    dtype, (m, n) = queue.dtype, size(W)
    fetched(X) = fetch_matrix(memory, queue, X, dtype)
    copies = tabulate(i -> fetched((W, P)[i]), memory, View, 2)
    copy_entries!(copies[1], fetched(U), dtype)
    copy_entries!(copies[2], fetched(Vh), dtype)
    task = FormingFactors(tabulate(i -> Operand(pointer(copies, i), 1, 2), memory, Operand, 2),
        repeated(memory, fetch_matrix(memory, queue, S, real_dtype(dtype)), 1),
        repeated(memory, SUCCESS, 1), true)
    group = Group(PRODUCT_KERNEL, repeated(memory, 1, 1), m, n, 0)
    with_eltype(dtype) do T
        scratch = allocate(memory, UInt8, layout_bytes(arena -> product_scratch(arena, T, m, n)))
        run_group!(task, T, group, 1, scratch.data)
        nothing
    end
    store_matrix(memory, queue, W, copies[1], dtype)
    store_matrix(memory, queue, P, copies[2], dtype)
end

function polar_probe(memory::Allocations, queue::Queue, probes::Probes, on_device::Bool)
    origins, shapes = ntuple(_ -> probes.data, Val(4)), ((3, 3), (3, 19), (3, 1), (3, 19), (19, 19))
    item = ntuple(i -> Placed(probe(probes, i, shapes[i]...), origins, 1), Val(5))
    items = repeated(memory, item, 1)
    on_device ? launch_products(queue, items, origins) :
        products_by_host(queue, items, origins, repeated(memory, SUCCESS, 1))
end
