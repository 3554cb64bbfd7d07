# A = Q R for one matrix in a panel. Reflectors act a bundle at a time, on a few columns at a time,
# so that each load feeds several products, as in a product of matrices.

"As many columns as keep their sums with a bundle in half of the registers."
reflected_at_once(::Type{V}) where {V} = (REGISTER_BYTES == 64 ? 4 : 2) ÷ planes(V)

"Apply the bundle at `first`, or its adjoint, to the columns `a`, which are zero after row `last`."
function reflect_by_bundle!(a::NTuple{count,Column{V}}, last::Int, Q::Reflectors{T,V}, first::Int,
    adjoint::Bool) where {count,T,V}
    v = columns_from(Q.vectors, first, Val(BUNDLE))
    sums = ntuple(Returns(ntuple(Returns(zero(V)), Val(BUNDLE))), Val(count))
    @plain for p in covering(V, first, last)
        sums = let sums = sums, row = registers_at(v, p)
            ntuple(c -> (@inline; add_products(sums[c], row, register(a[c], p))), Val(count))
        end
    end
    steps = let sums = sums
        ntuple(Val(count)) do c
            @inline
            totals = ntuple(b -> (@inline; sum_lanes(sums[c][b])), Val(BUNDLE))
            found = adjoint ? adjoint_steps(Q, first, totals) : bundle_steps(Q, first, totals)
            map(x -> splat(V, x), found)
        end
    end
    @plain for p in covering(V, first, Q.vectors.rows)
        row = registers_at(v, p)
        ntuple(c -> (@inline; a[c][p] = chain(row, steps[c], register(a[c], p))), Val(count))
    end
end

"""
Multiply the `columns` of `C`, which are zero after row `last`, by the product of the `reflectors`
or by its adjoint. Those start with a bundle.
"""
function reflect_columns!(C::Panel{T,V}, columns::UnitRange{Int}, last::Int, Q::Reflectors{T,V},
    reflectors::UnitRange{Int}, adjoint::Bool) where {T,V}
    j, bundles = first(columns), cld(length(reflectors), BUNDLE)
    while j in columns && bundles > 0
        is_whole = j + reflected_at_once(V) - 1 in columns
        for b in 1:bundles
            start = first(reflectors) + BUNDLE * (adjoint ? b - 1 : bundles - b)
            given = (b == 1 ? last : C.rows, Q, start, adjoint)
            is_whole ? reflect_by_bundle!(columns_from(C, j, Val(reflected_at_once(V))), given...) :
                reflect_by_bundle!((column(C, j),), given...)
        end
        j += is_whole ? reflected_at_once(V) : 1
    end
end

"Clear the bundle of columns at `first` below the diagonal, and fill in their part of `R`."
function factor_bundle!(Q::Reflectors{T,V}, R::Tile{T}, first::Int) where {T,V}
    A, last = Q.vectors, min(first + BUNDLE - 1, R.cols)
    a = columns_from(A, first, Val(BUNDLE))
    for j in first:last
        v = column(A, j)
        take_column!(R, v, j)
        j <= A.rows || continue
        β, τ, _ = make_reflector!(v, j, A.rows)
        R[j, j], Q.τ[j] = T(β), τ
        first < last || break
        # One pass gives the overlaps with the earlier vectors, and the products with later columns.
        range, sums = covering(V, j, A.rows), ntuple(Returns(zero(V)), Val(BUNDLE))
        @plain for p in range
            sums = add_products(sums, registers_at(a, p), register(v, p))
        end
        products = map(sum_lanes, sums)
        for (b, c) in enumerate(first:last)
            c < j && (Q.overlaps[b, j] = products[b])
            c > j && accumulate!(column(A, c), (v,), (-conj(τ * products[b]),), range)
        end
    end
end

"Make column `j` of `R` the part of `x` that lies in the triangle."
@inline function take_column!(R::Tile{T}, x::Column, j::Int) where {T}
    @plain for i in 1:R.rows
        R[i, j] = i <= j ? x[i] : zero(T)
    end
end

"So many reflectors stay in L2 while all later columns pass."
const REFLECTOR_BLOCK = 32

"""
A matrix is factored a *section* of so many `columns` at a time, which are whole bundles. Before its
turn, a section meets all earlier reflectors as `strips`. Those read half as much from the cache for
each product as columns do.
"""
struct Sections{V}
    columns::Int
    strips::Tile{V}
end

@inline function carve_sections(arena::Arena, ::Type{V}, m::Int, n::Int, columns::Int) where {V}
    count = n > columns ? cld(min(columns, n - columns), strip_vectors(V)) : 0
    return Sections(columns, carve_strips(arena, V, m, count))
end

"Turn the matrix that lies in place of Q's vectors into them, and fill `R`, zeros included."
function triangularize!(Q::Reflectors{T,V}, R::Tile{T}, sections::Sections{V},
    crew::Union{Crew,Nothing}) where {T,V}
    A, (m, n) = Q.vectors, size(Q.vectors)
    pad_to_bundles!(A)
    fill!(Q.τ, zero(T))
    set_zero!(Q.overlaps)
    done = 0
    while done < n
        section = done+1:min(done + sections.columns, n)
        done > 0 && catch_up!(Q, section, sections.strips, crew)
        factor_section!(Q, R, section, crew)
        done = last(section)
    end
    foreach(j -> take_column!(R, column(A, j), j), aligned(m, BUNDLE)+1:n)
end

"Apply the adjoints of all earlier reflectors to the columns of a `section`."
function catch_up!(Q::Reflectors{T,V}, section::UnitRange{Int}, strips::Tile{V},
    crew::Union{Crew,Nothing}) where {T,V}
    A = column_range(Q.vectors, section)
    count = min(first(section) - 1, A.rows)
    in_parts(crew, cld(A.cols, strip_vectors(V))) do part
        as_strip(A, (part - 1) * strip_vectors(V) + 1, strips, part) do strip
            for start in 1:BUNDLE:count
                reflect_by_bundle!(strip, strip.rows, Q, start, true)
            end
        end
    end
end

"Clear a `section` below the diagonal. It has met all earlier reflectors."
function factor_section!(Q::Reflectors{T,V}, R::Tile{T}, section::UnitRange{Int},
    crew::Union{Crew,Nothing}) where {T,V}
    A = column_range(Q.vectors, 1:section.stop)
    m, n = size(A)
    for start in section.start:REFLECTOR_BLOCK:min(m, n)
        last = min(start + REFLECTOR_BLOCK - 1, aligned(min(m, n), BUNDLE), n)
        for first in start:BUNDLE:last
            reflect_columns!(A, first:min(first + BUNDLE - 1, n), m, Q, start:first-1, true)
            factor_bundle!(Q, R, first)
        end
        parts = part_count((m - start) * (n - last) * (last - start) ÷ BUNDLE)
        last < n && in_parts(crew, parts) do part
            from, to = columns_of_part(A, last, part, parts)
            reflect_columns!(A, from:to, m, Q, start:last, true)
        end
    end
end

"Overwrite the first `count` reflectors, which are all, with the leading columns of their product."
function form_basis!(Q::Reflectors{T,V}, count::Int) where {T,V}
    A = Q.vectors
    for first in reverse(1:BUNDLE:count)
        v, last = columns_from(A, first, Val(BUNDLE)), min(first + BUNDLE - 1, count)
        reflect_columns!(A, last+1:count, A.rows, Q, first:last, false)
        # A unit vector's products are a row, and it needs no vector that follows its own.
        for j in last:-1:first
            sums = ntuple(a -> (@inline; first + a - 1 <= j ? conj(v[a][j]) : zero(T)), Val(BUNDLE))
            x, steps = column(A, j), map(step -> splat(V, step), bundle_steps(Q, first, sums))
            @plain for p in covering(V, first, A.rows)
                x[p] = chain(registers_at(v, p), steps, zero(V))
            end
            x[j] += one(T)
        end
    end
end
