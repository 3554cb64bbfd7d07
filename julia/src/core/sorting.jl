# Stable sorts. Base's take their scratch from the heap.

"Merge sort, quick on runs that are in order."
function stable_sort!(items::Span{T}, spare::Span{T}, precedes::F) where {T,F}
    count = length(items)
    count <= 16 && return insertion_sort!(items, precedes)
    ordered = 1
    while ordered < count && !precedes(items[ordered+1], items[ordered])
        ordered += 1
    end
    ordered >= count && return items
    middle = max(count ÷ 2, ordered)
    ordered < middle && stable_sort!(slice(items, 1:middle), spare, precedes)
    stable_sort!(slice(items, middle+1:count), spare, precedes)
    next = 1
    while next <= middle && !precedes(items[middle+1], items[next])
        next += 1
    end
    left, right = next, middle + 1
    unsafe_copyto!(pointer(spare, left), pointer(items, left), middle - left + 1)
    while left <= middle && right <= count
        take_right = precedes(items[right], spare[left])
        items[next] = unsafe_load(ifelse(take_right, pointer(items, right), pointer(spare, left)))
        left, right, next = left + !take_right, right + take_right, next + 1
    end
    unsafe_copyto!(pointer(items, next), pointer(spare, left), middle - left + 1)
    return items
end

@inline function insertion_sort!(items::Span, precedes::F) where {F}
    for next in 2:length(items)
        item, place = items[next], next
        while place > 1 && precedes(item, items[place-1])
            items[place], place = items[place-1], place - 1
        end
        items[place] = item
    end
    return items
end

"""
Copy `source` to `target` by ascending `bucket(item)`, an index of the scratch `starts`. A rough
order from this leaves `stable_sort!` little to do.
"""
function distribute!(target::Span{T}, source::Span{T}, starts::Span{Int}, bucket::F) where {T,F}
    fill!(starts, 0)
    foreach(item -> starts[bucket(item)] += 1, source)
    total = 0
    for i in eachindex(starts)
        starts[i], total = total, total + starts[i]
    end
    foreach(item -> target[starts[bucket(item)]+=1] = item, source)
end
