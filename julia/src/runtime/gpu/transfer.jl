# Copies between strided matrices on the device. transfer.cu is the other side, and explains them.

const TRANSFERS = Program(joinpath(@__DIR__, "transfer.cu"))

struct Transfer
    source::View
    target::View
    is_real::Int
    values::DevicePointer
    scale::Float64
    norm::Float64
    power::Float64
    filler::Float64
end

Transfer(source::View, target::View, is_real::Bool; filler=0.0) =
    Transfer(source, target, is_real, C_NULL, 1, 1, 0, filler)

"Queue the copies in `transfers`. `table` is room for them on the device."
function transfer(queue::Queue, transfers::Span{Transfer}, table::Ptr)
    isempty(transfers) && return
    entries_per_thread, entries = 4, maximum(own -> prod(size(own.target)), transfers)
    upload(queue, table, transfers)
    launch(queue, TRANSFERS, "transfer",
        Geometry(length(transfers), cld(entries, entries_per_thread * TEAM)), table)
end
