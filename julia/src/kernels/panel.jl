# A panel is one matrix spread over SIMD registers: each holds consecutive rows of one column. It
# serves a block that is too large for lanes, or has no neighbours of its shape.
#
# A column is a plane of real parts, then one of imaginary parts. Zeros pad it to whole registers,
# and zero columns follow the last, so that no loop needs a remainder.

struct Column{V}
    data::Ptr{UInt8}
    plane::Int      # bytes
end

"A matrix of `T`, read in registers of type `V`."
struct Panel{T,V} <: Scratch{T}
    data::Ptr{UInt8}
    rows::Int
    cols::Int
    plane::Int
end

# Columns and reflectors are taken four at a time.
const BUNDLE = 4

planes(::Type{V}) where {V} = V <: Complex ? 2 : 1

@inline function carve_panel(arena::Arena, ::Type{V}, rows::Int, cols::Int) where {V}
    # An odd number of cache lines spreads a row over the cache's sets.
    plane = aligned((rows + BUNDLE - 1) * sizeof(float_type(V))) | ALIGNMENT
    memory = carve(arena, UInt8, plane * planes(V) * (cols + BUNDLE - 1))
    return Panel{scalar_type(V),V}(memory.data, rows, cols, plane)
end

@inline column(A::Panel{T,V}, j::Int) where {T,V} =
    Column{V}(A.data + (j - 1) * planes(V) * A.plane, A.plane)

@inline column_range(A::Panel{T,V}, columns::UnitRange{Int}) where {T,V} =
    Panel{T,V}(column(A, first(columns)).data, A.rows, length(columns), A.plane)

"All registers of `A`, real and imaginary parts alike."
function registers(A::Panel{T,V}) where {T,V}
    R = real(V)
    return Tile{R}(A.data, register_of(V, A.rows), planes(V) * A.cols, sizeof(R), A.plane)
end

zero_columns!(A::Panel{T,V}, first::Int, count::Int) where {T,V} =
    fill!(Span{UInt8}(column(A, first).data, A.plane * planes(V) * count), 0x00)

"Zero the columns that complete the last bundle."
pad_to_bundles!(A::Panel) = zero_columns!(A, A.cols + 1, aligned(A.cols, BUNDLE) - A.cols)

"Zero the registers after the one that holds row `last`."
@inline function zero_tail!(x::Column{V}, last::Int) where {V}
    @plain for p in register_of(V, last)+1:x.plane÷sizeof(real(V))
        x[p] = zero(V)
    end
end

@inline function part(::Type{R}, x::Column, i::Int) where {R}
    CHECK_BOUNDS && checkbounds(1:x.plane÷sizeof(R), i)
    return Ptr{R}(x.data) + (i - 1) * sizeof(R)
end

@inline load(::Type{R}, x::Column, i::Int) where {R<:Real} = unsafe_load(part(R, x, i))
@inline load(::Type{Complex{R}}, x::Column, i::Int) where {R} =
    Complex(load(R, x, i), unsafe_load(part(R, x, i) + x.plane))

"Set entry `i`, or register `i` if `value` is one."
@inline Base.setindex!(x::Column, value::R, i::Int) where {R<:Real} =
    unsafe_store!(part(R, x, i), value)
@inline function Base.setindex!(x::Column, value::Complex{R}, i::Int) where {R}
    x[i] = value.re
    unsafe_store!(part(R, x, i) + x.plane, value.im)
end

@inline Base.getindex(x::Column{V}, i::Int) where {V} = load(scalar_type(V), x, i)
@inline register(x::Column{V}, p::Int) where {V} = load(V, x, p)

@inline registers_at(columns::Tuple, p::Int) = map(x -> (@inline; register(x, p)), columns)

@inline Base.getindex(A::Panel, i::Int, j::Int) = column(A, j)[i]
@inline Base.setindex!(A::Panel{T}, value::T, i::Int, j::Int) where {T} = column(A, j)[i] = value

"""
For `load_runs`: from a lane to row `i` of its column, with a column for each lane of the `p`th
register. Lanes beyond the last column repeat it.
"""
@inline lane_addresses(A::Panel{T,V}, i::Int, p::Int, plane::Int) where {T,V} = l -> (@inline;
    part(real(T), column(A, min((p - 1) * lane_count(V) + l, A.cols)), i) + plane * A.plane)

"The registers that hold the rows `first:last`."
@inline covering(::Type{V}, first::Int, last::Int) where {V} =
    register_of(V, first):register_of(V, last)

"Register `p` of `x`, with zeros above row `first`."
@inline from_row(x::Column{V}, p::Int, first::Int) where {V} =
    select(below(lane_numbers(V, p), real(V)(first)), zero(V), register(x, p))

"‖x[first:last]‖², where only zeros follow `last`."
@inline function sum_abs2(x::Column{V}, first::Int, last::Int) where {V}
    odd, even = zero(real(V)), abs2(from_row(x, register_of(V, first), first))
    @plain for p in register_of(V, first)+1:register_of(V, last)
        odd, even = even, add_abs2(register(x, p), odd)
    end
    return sum_lanes(odd + even)
end

"xᴴ y over the registers `range`."
@inline function inner(x::Column{V}, y::Column{V}, range::UnitRange{Int}) where {V}
    odd = even = zero(V)
    @plain for p in range
        odd, even = even, madd(conj(register(x, p)), register(y, p), odd)
    end
    return sum_lanes(odd + even)
end

"""
Turn `x[first:last]` into its reflector's v, with its 1 and zeros above. Return β and τ, and with
the `factor` v[i] / x[i], which may overflow, τ factor / `lift` and τ factor β, which cannot.
"""
@inline function make_reflector!(x::Column{V}, first::Int, last::Int) where {V}
    T, top, squares = scalar_type(V), register_of(V, first), sum_abs2(x, first, last)
    faint = squares < safe_square(T)
    if faint
        @plain for p in covering(V, first, last)
            x[p] = from_row(x, p, first) * lift(V)
        end
        squares = sum_abs2(x, first, last)
    end
    β, τ, factor = reflector(x[first], squares)
    scale = splat(V, factor)
    @plain for p in 1:top-1
        x[p] = zero(V)
    end
    x[top] = select(same(lane_numbers(V, top), real(V)(first)), embed(V, one(real(V))),
        from_row(x, top, first) * scale)
    @plain for p in top+1:register_of(V, last)
        x[p] = register(x, p) * scale
    end
    return faint ? β / lift(T) : β, τ, faint ? τ * factor : τ * factor / lift(T), τ * factor * β
end
