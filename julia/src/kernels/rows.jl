# Between a caller's matrix and registers that each hold consecutive rows of one column. Whole
# vectors are moved in Fortran order, and in C order four columns at a time. Other strides go entry
# by entry.

"Consecutive numbers as a register."
@inline load_consecutive(::Type{V}, start::Ptr) where {V<:Real} = unsafe_load(Ptr{V}(start))
@inline function load_consecutive(::Type{Complex{R}}, start::Ptr) where {R}
    a, b, count = unsafe_load(Ptr{R}(start)), unsafe_load(Ptr{R}(start), 2), Val(lane_count(R))
    return Complex(shuffle(a, b, count, Val(0), Val(2)), shuffle(a, b, count, Val(1), Val(2)))
end

@inline store_consecutive!(start::Ptr, x::Lanes) = unsafe_store!(Ptr{typeof(x)}(start), x)
@inline function store_consecutive!(start::Ptr, x::Complex{R}) where {R}
    unsafe_store!(Ptr{R}(start), interleave(x.re, x.im, Val(0)))
    unsafe_store!(Ptr{R}(start), interleave(x.re, x.im, Val(1)), 2)
end

"The rows from `i` on of column `j`, with zeros past the last."
@inline function load_register(::Type{V}, source::View, i::Int, j::Int) where {V}
    T, count, step = scalar_type(V), source.rows - i + 1, source.row_stride
    start = address(real(T), source, i, j)
    count < lane_count(V) && return load_some(V, start, step, count)
    step == sizeof(T) || return gather(l -> (l - 1) * step, V, start)
    return load_consecutive(V, start)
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

"Store `x` in the rows from `i` on of column `j`, of which there are enough."
@inline function store_register!(target::View, x::V, i::Int, j::Int) where {V}
    start, step = address(scalar_type(V), target, i, j), target.row_stride
    step == sizeof(scalar_type(V)) ? store_consecutive!(start, x) :
        ntuple(l -> (@inline; unsafe_store!(start + (l - 1) * step, lane(x, l))),
            Val(lane_count(V)))
    return nothing
end

"The same for the last rows, which are too few."
@inline function store_last_rows!(target::View, x::V, i::Int, j::Int) where {V}
    @plain for row in i:target.rows
        unsafe_store!(address(scalar_type(V), target, row, j), lane(x, row - i + 1))
    end
end

"So many registers of each column can be moved by rows, a bundle of columns at a time."
whole_bundles(::Type{V}, X::View) where {V} =
    X.col_stride == sizeof(scalar_type(V)) && X.cols >= BUNDLE ? X.rows ÷ lane_count(V) : 0

"The address of lane `l` of register `p` in column `j`."
@inline lane_address(::Type{V}, X::View, p::Int, l::Int, j::Int) where {V} =
    address(scalar_type(V), X, (p - 1) * lane_count(V) + l, j)

"Load these `registers` of each column. A last bundle overlaps the one before."
@inline function load_registers!(A::Panel{T,V}, source::View, registers::UnitRange{Int}) where {T,V}
    whole = min(whole_bundles(V, source), last(registers))
    for start in 1:BUNDLE:source.cols
        left = min(start, source.cols - BUNDLE + 1)
        @plain for p in first(registers):whole
            xs = load_runs(l -> lane_address(V, source, p, l, left), V, Val(BUNDLE))
            ntuple(c -> (@inline; column(A, left + c - 1)[p] = xs[c]), Val(BUNDLE))
        end
    end
    for j in 1:source.cols
        @plain for p in max(whole + 1, first(registers)):last(registers)
            column(A, j)[p] = load_register(V, source, (p - 1) * lane_count(V) + 1, j)
        end
    end
end

"So many registers of each column are loaded before the next, whose rows L1 then still holds."
const LOADED_REGISTERS = 16

@noinline function load_columns!(A::Panel{T,V}, source::View) where {T,V}
    height = register_of(V, A.rows)
    step = source.row_stride == sizeof(T) ? height : LOADED_REGISTERS
    for top in 1:step:height
        load_registers!(A, source, top:min(top + step - 1, height))
    end
    foreach(j -> zero_tail!(column(A, j), A.rows), 1:A.cols)
end

"Any strides will do. The rows that pad the columns become zero."
function load_block!(A::Panel, source::View, crew::Union{Crew,Nothing})
    parts = part_count(A.rows * A.cols)
    in_parts(crew, parts) do part
        from, to = columns_of_part(A, 0, part, parts)
        load_columns!(column_range(A, from:to), window(source, 1:A.rows, from:to))
    end
end

"Store the leading columns of `A`, each times `factor(j)`."
@inline function store_block!(factor::F, target::View, A::Panel{T,V}) where {F,T,V}
    whole, (full, rest) = whole_bundles(V, target), divrem(target.rows, lane_count(V))
    for start in 1:BUNDLE:(whole > 0 ? target.cols : 0)
        left = min(start, target.cols - BUNDLE + 1)
        factors = ntuple(c -> (@inline; splat(V, factor(left + c - 1))), Val(BUNDLE))
        @plain for p in 1:whole
            store_runs!(l -> lane_address(V, target, p, l, left),
                map(*, registers_at(columns_from(A, left, Val(BUNDLE)), p), factors))
        end
    end
    for j in 1:target.cols
        x, multiplier = column(A, j), splat(V, factor(j))
        @plain for p in whole+1:full
            store_register!(target, register(x, p) * multiplier, (p - 1) * lane_count(V) + 1, j)
        end
        rest > 0 &&
            store_last_rows!(target, register(x, full + 1) * multiplier, target.rows - rest + 1, j)
    end
end

"Store the lanes of `x` in the columns of `target`, which has one for each."
function store_lanes!(target::View, x::Span{V}) where {V}
    runs = target.row_stride == sizeof(scalar_type(V)) ? target.rows ÷ BUNDLE : 0
    @plain for before in 0:BUNDLE:BUNDLE*runs-1
        store_runs!(l -> address(scalar_type(V), target, before + 1, l),
            ntuple(k -> (@inline; x[before+k]), Val(BUNDLE)))
    end
    @plain for i in BUNDLE*runs+1:target.rows
        store_register!(transpose(target), x[i], 1, i)
    end
end
