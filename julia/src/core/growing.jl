# A list whose length is not known beforehand, outside Julia's heap.

struct Growing{T}
    state::Span{Int}    # its address, its length and its room
    memory::Allocations
end

function Growing{T}(memory::Allocations, room::Int=16) where {T}
    state = allocate(memory, Int, 3)
    state[1], state[2], state[3] = Int(allocate(memory, T, room).data), 0, room
    return Growing{T}(state, memory)
end

Base.length(list::Growing) = list.state[2]

"The items so far. The span is valid until the list grows."
contents(list::Growing{T}) where {T} = Span{T}(Ptr{T}(list.state[1]), length(list))

Base.getindex(list::Growing, i::Int) = contents(list)[i]
Base.setindex!(list::Growing, item, i::Int) = contents(list)[i] = item

shorten!(list::Growing, count::Int) = list.state[2] = count

"Append so many items, still to be filled in, and return them."
@inline function extend!(list::Growing, count::Int)
    used = length(list)
    used + count <= list.state[3] || make_room!(list, 2 * (used + count))
    list.state[2] = used + count
    return slice(contents(list), used+1:used+count)
end

@noinline function make_room!(list::Growing{T}, room::Int) where {T}
    larger = allocate(list.memory, T, room)
    unsafe_copyto!(larger.data, contents(list).data, length(list))
    list.state[1], list.state[3] = Int(larger.data), room
    return nothing
end

"Append the `item`, and return its position."
@inline function add!(list::Growing, item)
    extend!(list, 1)[1] = item
    return length(list)
end

"`f(i)` for each `i` up to `count`, as a `T`."
@inline function tabulate(f::F, memory::Allocations, ::Type{T}, count::Int) where {F,T}
    table = allocate(memory, T, count)
    for i in 1:count
        table[i] = f(i)
    end
    return table
end

repeated(memory::Allocations, item::T, count::Int) where {T} =
    fill!(allocate(memory, T, count), item)

"Each `i` up to `count` for which `f(i)` holds."
@inline function positions_where(f::F, memory::Allocations, count::Int) where {F}
    positions, found = allocate(memory, Int, count), 0
    for i in 1:count
        f(i) && (positions[found+=1] = i)
    end
    return slice(positions, 1:found)
end
