# Blocks that are equal bit for bit get equal factors, so that sectors q and -q stay tied.
#
# They have one shape, and so one kernel. But in a kernel of two steps the bits also depend on where
# the reduction pauses and on how many vectors are wanted, and their limits or the cut may differ.
# So such *twins* pause together, and all get their vectors from the one that keeps most.

"Each set of twins, as indices of `groups`."
function find_twins(batch::Batch, groups::Span{Group})
    candidates, spare = ntuple(_ -> allocate(batch.allocations, Int, length(groups)), Val(2))
    count = 0
    for (index, group) in enumerate(groups)
        group.kernel.has_two_steps && (candidates[count+=1] = index)
    end
    input(index) = batch.inputs[groups[index].members[1]]
    precedes(a, b) = bits_precede(input(a), input(b), element_bytes(batch.options.dtype))
    sorted = stable_sort!(slice(candidates, 1:count), spare, precedes)
    twins, sets, start = allocate(batch.allocations, Span{Int}, count ÷ 2), 0, 1
    for last in eachindex(sorted)
        last < length(sorted) && !precedes(sorted[last], sorted[last+1]) && continue
        last > start && (twins[sets+=1] = slice(sorted, start:last))
        start = last + 1
    end
    return slice(twins, 1:sets)
end

"An order of matrices in which only those tie that are equal bit for bit."
function bits_precede(A::View, B::View, element::Int)
    size(A) == size(B) || return size(A) < size(B)
    for i in 1:A.rows, j in 1:A.cols, word in 1:element÷sizeof(UInt32)
        a, b = map(X -> unsafe_load(address(UInt32, X, i, j), word), (A, B))
        a == b || return a < b
    end
    return false
end

"For each block, the twin that finds its vectors, which may be itself. Without twins that is 0."
function vector_sources(twins::Span{Span{Int}}, groups::Span{Group}, job::Job)
    isempty(twins) && return Span{Int}()
    (; ranks, status) = job.results
    sources = allocate(job.allocations, Int, block_count(job); zeroed=true)
    rank(block) = status[block] == SUCCESS ? ranks[block] : -1
    for set in twins
        widest = groups[set[1]].members[1]
        for index in set
            block = groups[index].members[1]
            rank(block) > rank(widest) && (widest = block)
        end
        for index in set
            sources[groups[index].members[1]] = widest
        end
    end
    return sources
end

"What these tables take."
const TWIN_BYTES_PER_BLOCK = 4sizeof(Int)
