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
    entries = maximum(item -> prod(size(item.target.relative)), transfers)
    with_table(queue, transfers) do table
        launch(queue, TRANSFERS, "transfer", by_items(length(transfers), 1, entries), table,
            origins)
    end
end
