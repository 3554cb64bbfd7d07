# Copies between strided matrices on the device. transfer.cu is the other side, and explains them.

const TRANSFERS = Program(joinpath(@__DIR__, "transfer.cu"))

struct Transfer
    source::Placed
    target::Placed
    is_real::Int
end

"For a thread block per item, of which the largest has so many `entries`."
by_items(items::Int, slices::Int, entries::Int) =
    Geometry(items, slices, cld(entries, 4TEAM), REDUCTION_BYTES)

function transfer(queue::Queue, transfers::Span{Transfer}, origins::Origins)
    isempty(transfers) && return
    can_launch(queue, "transfer", transfer_probes) ? launch_transfers(queue, transfers, origins) :
        transfer_by_host(queue, transfers, origins)
end

function launch_transfers(queue::Queue, transfers::Span{Transfer}, origins::Origins)
    entries = maximum(item -> prod(size(item.target.relative)), transfers)
    with_table(queue, transfers) do table
        launch(queue, TRANSFERS, "transfer", by_items(length(transfers), 1, entries), table,
            origins)
    end
end

@noinline function transfer_by_host(queue::Queue, transfers::Span{Transfer}, origins::Origins)
    for (; source, target, is_real) in transfers
        dtype = is_real == 0 ? queue.dtype : real_dtype(queue.dtype)
        with_allocations() do memory
            copy = fetch_matrix(memory, queue, located(source, origins), dtype)
            store_matrix(memory, queue, located(target, origins), copy, dtype)
        end
    end
end

"A transposition, real values, and a target that is larger than its source."
function transfer_probes(memory::Allocations, queue::Queue, probes::Probes, on_device::Bool)
    origins = ntuple(i -> probe(probes, i, 1, 1).data, Val(4))
    between(source, target, is_real) =
        Transfer(Placed(source, origins, 1), Placed(target, origins, 4), is_real)
    transfers = allocate(memory, Transfer, 3)
    transfers[1] = between(probe(probes, 1, 19, 35), transpose(probe(probes, 2, 35, 19)), false)
    transfers[2] = between(probe(probes, 3, 7, 1), probe(probes, 4, 8, 1), true)
    transfers[3] = between(probe(probes, 5, 2, 3), probe(probes, 6, 3, 4), false)
    on_device ? launch_transfers(queue, transfers, origins) :
        transfer_by_host(queue, transfers, origins)
end
