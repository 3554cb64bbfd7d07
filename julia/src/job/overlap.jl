# Refuses given outputs that share memory with an input or with each other. The test is exact, so
# interleaved views of one buffer pass: sorting by address clears nearly all views, and the rest
# are marked element by element in a bitmap. No array is read, so it serves devices too.

struct Extent
    start::UInt
    stop::UInt
    block::Int
    factor::Int     # 0 for an input
end

function Extent(view::View, element::Int, block::Int, factor::Int)
    down, across = (view.rows - 1) * view.row_stride, (view.cols - 1) * view.col_stride
    start = view.data + min(down, 0) + min(across, 0)
    return Extent(UInt(start), UInt(start + abs(down) + abs(across) + element), block, factor)
end

function view_and_element(job::Job, block::Int, factor::Int)
    factor == 0 && return job.inputs[block], element_bytes(job.options.dtype)
    dtype = factor_dtype(job.options.dtype, Factor(factor))
    return job.outputs[Factor(factor)][block], element_bytes(dtype)
end

"Whether the strides alone show that no two entries of `view` share memory."
function is_plainly_disjoint(view::View, element::Int)
    nests(v) = (v.rows == 1 || abs(v.row_stride) >= element) &&
        (v.cols == 1 || abs(v.col_stride) >= (v.rows - 1) * abs(v.row_stride) + element)
    return nests(view) || nests(transpose(view))
end

check_overlap(job::Job) = with_allocations(allocations -> check_overlap(job, allocations))

function check_overlap(job::Job, allocations::Allocations)
    extents, count = allocate(allocations, Extent, 4length(job.inputs)), 0
    for factor in 0:3
        factor == 0 || !isempty(job.outputs[Factor(factor)]) || continue
        for block in eachindex(job.inputs)
            view, element = view_and_element(job, block, factor)
            isempty(view) || (extents[count+=1] = Extent(view, element, block, factor))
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
        check_cluster(job, slice(extents, first:last), stop)
        first = last + 1
    end
end

function check_cluster(job::Job, cluster::Span{Extent}, stop::UInt)
    all(extent -> extent.factor == 0, cluster) && return
    if length(cluster) == 1
        is_plainly_disjoint(view_and_element(job, cluster[1].block, cluster[1].factor)...) && return
    end
    start = cluster[1].start
    shift = minimum(cluster) do extent
        view, element = view_and_element(job, extent.block, extent.factor)
        trailing_zeros(Int(extent.start - start) | view.row_stride | view.col_stride | element)
    end
    with_allocations() do allocations
        marks = allocate(allocations, UInt8, Int(stop - start) >> (shift + 2) + 1; zeroed=true)
        for outputs in (false, true), extent in cluster
            (extent.factor != 0) == outputs && mark!(marks, job, extent, start, shift)
        end
    end
    return
end

# Two bits stand for each 2^shift bytes: one for inputs, one for outputs.
function mark!(marks::Span{UInt8}, job::Job, extent::Extent, start::UInt, shift::Int)
    view, element = view_and_element(job, extent.block, extent.factor)
    for j in 1:view.cols, i in 1:view.rows, piece in 0:(element>>shift)-1
        cell = Int(UInt(address(UInt8, view, i, j)) - start) >> shift + piece
        byte, bit = cell >> 2 + 1, 2(cell & 3)
        seen = (marks[byte] >> bit) & 0x3
        if extent.factor != 0 && seen != 0
            fail(seen == 1 ? OUTPUT_OVERLAPS_INPUT : OUTPUTS_OVERLAP; index=extent.block)
        end
        marks[byte] |= (extent.factor == 0 ? 0x1 : 0x2) << bit
    end
end
