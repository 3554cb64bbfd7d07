# In: pieces of A, B and C that the caches hold, B and C with contiguous rows. Out: their product.
#
# A tile of C, a few rows of a few registers, stays in registers while k passes: each step loads one
# row of B, and multiplies it by one entry of each row of A. Complex rows are read as real ones of
# twice the length, and meet the real and the imaginary parts of A in separate sums.

using Base.Cartesian: @nexprs, @nif

"So many registers hold sums, which leaves a few for B and A."
const SUM_REGISTERS = REGISTER_BYTES == 64 || Sys.ARCH === :aarch64 ? 24 : 12

"The most registers in a row of a tile, and the most real rows, each of which needs an address."
const WIDEST, TALLEST = 3, 8

tile_rows(::Type{T}, width::Int) where {T} = min(SUM_REGISTERS ÷ width, TALLEST) ÷ planes(T)

per_register(::Type{T}) where {T} = REGISTER_BYTES ÷ sizeof(T)

"C = factor * A * B, or C += that if it `adds`, with either factor conjugated."
struct ProductForm{T}
    factor::T
    conjugates_A::Bool
    conjugates_B::Bool
    adds::Bool
end

"Memory that is needed later. Each step of k asks for the address `next`, and moves it by `step`."
struct Lookahead
    next::Ptr{UInt8}
    step::Int
end

"Cover C with tiles, and return what is left of `ahead`."
@inline function multiply_band!(C::View, A::View, B::View, form::ProductForm{T},
    ahead::Lookahead) where {T}
    registers = cld(C.cols, per_register(T))
    registers == 1 && return multiply_columns!(Val(1), C, A, B, 1:C.cols, form, ahead)
    # What threes leave goes in twos, since a tile of single registers would wait for its loads.
    wide = min(C.cols, (registers - 2 * mod(-registers, WIDEST)) * per_register(T))
    wide > 0 && (ahead = multiply_columns!(Val(WIDEST), C, A, B, 1:wide, form, ahead))
    wide < C.cols && (ahead = multiply_columns!(Val(2), C, A, B, wide+1:C.cols, form, ahead))
    return ahead
end

"These `cols` of C, in tiles that are `width` registers wide."
@inline function multiply_columns!(::Val{width}, C::View, A::View, B::View, cols::UnitRange{Int},
    form::ProductForm{T}, ahead::Lookahead) where {width,T}
    most, done = tile_rows(T, width), 0
    while done < C.rows
        # The last two tiles share their rows evenly, since a low one would wait for its own sums.
        left = C.rows - done
        height = left <= most ? left : left < 2most ? cld(left, 2) : most
        count = left < 2most ? 1 + (left == 2height) : left ÷ most - (0 < left % most < most - 1)
        rows = done+1:done+count*height
        ahead = multiply_tiles!(height, Val(width), C, A, B, rows, cols, form, ahead)
        done = last(rows)
    end
    return ahead
end

"Make `height` a constant."
@generated function multiply_tiles!(height::Int, ::Val{width}, C::View, A::View, B::View, rows,
    cols, form::ProductForm{T}, ahead::Lookahead) where {width,T}
    return quote
        @inline
        @nif $(tile_rows(T, width)) h -> height == h h ->
            multiply_tiles!(Val(h), Val(width), C, A, B, rows, cols, form, ahead)
    end
end

"""
`C[rows, cols]`, in tiles of one size. The last register of a row ends with `cols`, and may overlap
the one before it. So only a row that is a single register has lanes without an entry.
"""
@generated function multiply_tiles!(::Val{height}, ::Val{width}, C::View, A::View, B::View, rows,
    cols, form::ProductForm{T}, ahead::Lookahead) where {height,width,T}
    V = register_for(T)
    each_sum(code) = :(@nexprs $height r -> @nexprs $width c -> $code)
    return quote
        @noinline
        # conj(B) enters as the conjugate of the product with conj(A).
        sign = form.conjugates_A == form.conjugates_B ? 1 : -1
        weight, times_i = Weight(form.factor, form.conjugates_B), by_parts($V, -sign, sign)
        is_weighted = form.factor != 1 || T <: Complex && form.conjugates_B
        (; next, step) = ahead
        i, stop, count = first(rows), last(cols) * sizeof(T), length(cols) * planes(T)
        while i <= last(rows)
            @nexprs $height r -> a_r = address(real(T), A, i + r - 1)
            start = (first(cols) - 1) * sizeof(T)
            while start < stop
                @nexprs $width c -> offset_c = 1 < c == width ?
                    min((c - 1) * sizeof($V), stop - start - sizeof($V)) : (c - 1) * sizeof($V)
                $(each_sum(:(sum_r_c = imaginary_r_c = zero($V))))
                b, along = B.data + start, 0
                @plain for _ in 1:max(A.cols, 1)    # which spares a test for an empty loop
                    prefetch(next)
                    @nexprs $width c -> y_c = load_part($V, Val(width), b + offset_c, count)
                    @nexprs $height r -> begin
                        x = $V(unsafe_load(a_r + along))
                        @nexprs $width c -> sum_r_c = muladd(x, y_c, sum_r_c)
                        if T <: Complex
                            x = $V(unsafe_load(a_r + along, 2))
                            @nexprs $width c -> imaginary_r_c = muladd(x, y_c, imaginary_r_c)
                        end
                    end
                    b, along, next = b + B.row_stride, along + A.col_stride, next + step
                end
                T <: Complex &&
                    $(each_sum(:(sum_r_c = muladd(swap_parts(imaginary_r_c), times_i, sum_r_c))))
                is_weighted && $(each_sum(:(sum_r_c = weight(sum_r_c))))
                @nexprs $height r -> target_r = address(UInt8, C, i + r - 1) + start
                # All loads come before the stores, which may overlap them.
                form.adds &&
                    $(each_sum(:(sum_r_c += load_part($V, Val(width), target_r + offset_c, count))))
                $(each_sum(:(store_part!(Val(width), target_r + offset_c, count, sum_r_c))))
                start += width * sizeof($V)
            end
            i += height
        end
        return Lookahead(next, step)
    end
end

"A register of a row. If it is the only one, just its first `count` lanes exist."
@inline load_part(::Type{V}, ::Val{width}, at::Ptr, count::Int) where {V,width} =
    width > 1 ? unsafe_load(Ptr{V}(at)) : masked_load(V, UInt(at), first_lanes(V, count))

@inline store_part!(::Val{width}, at::Ptr, count::Int, x::V) where {V,width} =
    width > 1 ? unsafe_store!(Ptr{V}(at), x) : store_first!(at, x, count)
