# Between a caller's matrix and registers that each hold consecutive rows of one column. Whole
# vectors are moved in Fortran order, and in C order four columns at a time. Other strides go entry
# by entry.

"`count` consecutive numbers, as their real parts."
@inline load_parts(::Type{T}, ::Val{count}, start::Ptr) where {T,count} =
    unsafe_load(Ptr{Lanes{planes(T) * count,real(T)}}(start))

"The register whose lane `l` is number `place(l)` among the parts `source(l)`."
@inline function picked(source::F, place::G, ::Type{V}) where {F,G,V}
    plane(k) = from_lanes(l -> (@inline; lane(source(l), (place(l) - 1) * planes(V) + k)), real(V))
    return V <: Real ? @inline(plane(1)) : Complex(@inline(plane(1)), @inline(plane(2)))
end

"Store so many numbers `entry(i)`, one after another."
@inline function store_parts!(entry::F, start::Ptr{T}, ::Val{count}) where {F,T,count}
    Parts = Lanes{planes(T) * count,real(T)}
    part(k) = T <: Real ? entry(k) : isodd(k) ? real(entry((k + 1) ÷ 2)) : imag(entry(k ÷ 2))
    unsafe_store!(Ptr{Parts}(start), from_lanes(k -> (@inline; @inline part(k)), Parts))
end

"The rows from `i` on of column `j`, with zeros past the last."
@inline function load_register(::Type{V}, source::View, i::Int, j::Int) where {V}
    T, count, step = scalar_type(V), source.rows - i + 1, source.row_stride
    start = address(real(T), source, i, j)
    count < lane_count(V) && return load_some(V, start, step, count)
    step == sizeof(T) || return gather(l -> (l - 1) * step, V, start)
    return picked(Returns(load_parts(T, Val(lane_count(V)), start)), identity, V)
end

"Lane `l` comes from `offset(l)` bytes after the `start`."
@inline function gather(offset::F, ::Type{V}, start::Ptr{R}) where {F,V,R}
    plane(at) = from_lanes(l -> (@inline; unsafe_load(at + offset(l))), real(V))
    V <: Real && return @inline plane(start)
    return Complex(@inline(plane(start)), @inline(plane(start + sizeof(R))))
end

@noinline load_some(::Type{V}, start::Ptr, step::Int, count::Int) where {V} =
    select(at_most(lane_numbers(V, 1), real(V)(count)),
        gather(l -> (min(l, count) - 1) * step, V, start), zero(V))

"Store the first `count` lanes, `step` bytes apart."
@inline function store_lanes!(start::Ptr, step::Int, x, count::Int)
    @plain for l in 1:count
        unsafe_store!(start + (l - 1) * step, lane(x, l))
    end
end

"So many of `count` registers from row `first` on can be moved by rows, for the bundle at `left`."
whole_bundles(::Type{V}, X::View, first::Int, count::Int, left::Int) where {V} =
    X.col_stride == sizeof(scalar_type(V)) && left + BUNDLE - 1 <= X.cols ?
    min((X.rows - first + 1) ÷ lane_count(V), count) : 0

"The address of lane `l` of register `p`, counted from row `first`, in column `j`."
@inline lane_address(::Type{V}, X::View, first::Int, p::Int, l::Int, j::Int) where {V} =
    address(scalar_type(V), X, first + (p - 1) * lane_count(V) + l - 1, j)

"Call `put!(x, p, j)` with `count` registers from row `first` on, for the bundle at column `left`."
@inline function load_bundle(put!::F, ::Type{V}, source::View, first::Int, count::Int,
    left::Int) where {F,V}
    whole = whole_bundles(V, source, first, count, left)
    @plain for p in 1:whole
        rows = ntuple(Val(lane_count(V))) do l
            @inline
            load_parts(scalar_type(V), Val(BUNDLE), lane_address(V, source, first, p, l, left))
        end
        ntuple(Val(BUNDLE)) do c
            @inline
            put!(picked(l -> (@inline; rows[l]), Returns(c), V), p, left + c - 1)
        end
    end
    for j in left:min(left + BUNDLE - 1, source.cols)
        @plain for p in whole+1:count
            put!(load_register(V, source, first + (p - 1) * lane_count(V), j), p, j)
        end
    end
end

"Store `count` registers `get(p, j)` of each column from row `first` on, as far as `target` goes."
@inline function store_registers!(get::F, ::Type{V}, target::View, first::Int,
    count::Int) where {F,V}
    full, rest = divrem(min(target.rows - first + 1, count * lane_count(V)), lane_count(V))
    at(p, l, j) = (@inline; lane_address(V, target, first, p, l, j))
    for left in 1:BUNDLE:target.cols
        whole = whole_bundles(V, target, first, full, left)
        @plain for p in 1:whole
            xs = ntuple(c -> (@inline; get(p, left + c - 1)), Val(BUNDLE))
            ntuple(Val(lane_count(V))) do l
                @inline
                store_parts!(c -> (@inline; lane(xs[c], l)), at(p, l, left), Val(BUNDLE))
            end
        end
        for j in left:min(left + BUNDLE - 1, target.cols)
            @plain for p in whole+1:full
                x = get(p, j)
                target.row_stride == sizeof(scalar_type(V)) ?
                    store_parts!(l -> (@inline; lane(x, l)), at(p, 1, j), Val(lane_count(V))) :
                    ntuple(l -> (@inline; unsafe_store!(at(p, l, j), lane(x, l))),
                        Val(lane_count(V)))
            end
            rest > 0 && store_lanes!(at(full + 1, 1, j), target.row_stride, get(full + 1, j), rest)
        end
    end
end

"Fill `X` with the rows of `source` from `first` on."
load_rows!(X::Tile{V}, source::View, first::Int) where {V} = foreach(1:BUNDLE:X.cols) do left
    load_bundle((x, p, j) -> (@inline; X[p, j] = x), V, source, first, X.rows, left)
end

store_rows!(target::View, X::Tile{V}, first::Int) where {V} =
    store_registers!((p, j) -> (@inline; X[p, j]), V, target, first, X.rows)
