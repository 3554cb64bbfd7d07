# Refuses given outputs that share memory with an input or with each other. The test is exact, so
# interleaved views of one buffer pass: sorting by address clears nearly all blocks, and the rest
# are marked element by element in a bitmap. No array is read, so it serves devices too.

"The bytes from a block's first to its last."
struct Extent
    start::UInt
    stop::UInt
    record::Record
    element::Int
    block::Int
    is_output::Bool
end

function Extent(record::Record, element::Int, block::Int, is_output::Bool)
    start = stop = start_of(record)
    for (side, step) in zip(sides(record), steps(record))
        start, stop = start + min((side - 1) * step, 0), stop + max((side - 1) * step, 0)
    end
    return Extent(UInt(start), UInt(stop + element), record, element, block, is_output)
end

"Whether each axis steps over all that the finer ones reach, so that no two entries share memory."
function is_plainly_disjoint((; record, element)::Extent)
    fineness(axis) = (abs(steps(record)[axis]), axis)
    reach(axis) = (sides(record)[axis] - 1) * abs(steps(record)[axis])
    return all(1:record.ndim) do axis
        finer = sum(other -> (fineness(other) < fineness(axis)) * reach(other), 1:record.ndim)
        sides(record)[axis] == 1 || abs(steps(record)[axis]) >= finer + element
    end
end

check_overlap(job::Job) = with_allocations(allocations -> check_overlap(job, allocations))

function check_overlap(job::Job, allocations::Allocations)
    (; description, inputs), outputs, count = job, job.results.outputs, 0
    blocks(operands) = sum(operand -> operand.count, operands; init=0)
    extents = allocate(allocations, Extent, blocks(inputs) + blocks(outputs))
    low, high = typemax(UInt), UInt(0)      # around all outputs; inputs beyond that need no look
    for (slots, operands, is_output) in
        ((description.outputs, outputs, true), (description.inputs, inputs, false))

        for (slot, operand) in zip(slots, operands), block in 1:operand.count
            element = element_bytes(slot_dtype(slot, job.settings.dtype))
            extent = Extent(operand[block], element, block, is_output)
            0 in sides(extent.record) && continue
            is_output && ((low, high) = (min(low, extent.start), max(high, extent.stop)))
            extent.start < high && extent.stop > low && (extents[count+=1] = extent)
        end
    end
    spare = allocate(allocations, Extent, count)
    stable_sort!(slice(extents, 1:count), spare, (a, b) -> a.start < b.start)
    first = 1
    while first <= count
        last, stop = first, extents[first].stop
        while last < count && extents[last+1].start < stop
            stop = max(stop, extents[last+=1].stop)
        end
        check_cluster(slice(extents, first:last), stop)
        first = last + 1
    end
end

function check_cluster(cluster::Span{Extent}, stop::UInt)
    any(extent -> extent.is_output, cluster) || return
    length(cluster) == 1 && is_plainly_disjoint(cluster[1]) && return
    start = cluster[1].start
    shift = minimum(cluster) do member
        offset = Int(member.start - start)
        trailing_zeros(reduce(|, steps(member.record); init=offset | member.element))
    end
    with_allocations() do allocations
        marks = allocate(allocations, UInt8, Int(stop - start) >> (shift + 2) + 1; zeroed=true)
        for outputs in (false, true), member in cluster
            member.is_output == outputs &&
                mark!(marks, member, Int(UInt(start_of(member.record)) - start), shift, 1)
        end
    end
    return
end

# Two bits stand for each 2^shift bytes: one for inputs, one for outputs.
function mark!(marks::Span{UInt8}, extent::Extent, offset::Int, shift::Int, axis::Int)
    (; record, is_output) = extent
    if axis <= record.ndim
        for i in 0:sides(record)[axis]-1
            mark!(marks, extent, offset + i * steps(record)[axis], shift, axis + 1)
        end
        return
    end
    for cell in (offset >> shift) .+ (0:(extent.element>>shift)-1)
        byte, bit = cell >> 2 + 1, 2(cell & 3)
        seen = (marks[byte] >> bit) & 0x3
        is_output && seen != 0 &&
            fail(seen == 1 ? OUTPUT_OVERLAPS_INPUT : OUTPUTS_OVERLAP; index=extent.block)
        marks[byte] |= (is_output ? 0x2 : 0x1) << bit
    end
end
