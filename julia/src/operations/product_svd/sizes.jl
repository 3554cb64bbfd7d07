# How large panels are. From a GPU a number for each column comes down, in one wait for a list.

"For each of the `panels` its largest real or imaginary part, or NaN if any is not finite."
function largest_entries(place::Place, memory::Allocations, panels::Span{View})
    sources = is_host(place) ? panels : measured(place, memory, panels, Span{Float64}())
    return tabulate(i -> largest_entry(sources[i], dtype_of(place)), memory, Float64,
        length(panels))
end

"For each of the `panels` its columns' 2-norms, for entries that are not far from its unit."
function column_norms(place::Place, memory::Allocations, panels::Span{View}, units::Span{Float64})
    dtype = dtype_of(place)
    rows = is_host(place) ? NO_VIEWS : measured(place, memory, panels, units)
    return tabulate(memory, Span{Float64}, length(panels)) do i
        norms = is_host(place) ? relative_norms(memory, panels[i], units[i], dtype) :
            tabulate(j -> value_in(transpose(rows[i]), j, dtype), memory, Float64, rows[i].cols)
        map!(norm -> norm * units[i], norms, norms)
    end
end

function frobenius_norms(place::Place, memory::Allocations, panels::Span{View})
    largest = largest_entries(place, memory, panels)
    norms = column_norms(place, memory, panels, largest)
    return tabulate(memory, Float64, length(panels)) do i
        largest[i] > floatmin(Float64) ? total_norm(norms[i], largest[i]) : largest[i]
    end
end

total_norm(norms::Span{Float64}, unit::Float64) =
    unit * sqrt(sum(norm -> abs2(norm / unit), norms; init=0.0))

"On the host."
function largest_entry(X::View, dtype::DType)
    rows = abs(X.row_stride) < abs(X.col_stride) ? transpose(X) : X
    return with_eltype(dtype) do T
        bits = magnitude_bits(zero(T))
        for i in 1:rows.rows
            first = address(T, rows, i, 1)
            # With a constant step, the loop runs on vectors.
            found = rows.col_stride == sizeof(T) ? largest_bits(first, sizeof(T), rows.cols) :
                largest_bits(first, rows.col_stride, rows.cols)
            bits = max(bits, found)
        end
        largest = Float64(reinterpret(real(T), bits))
        isfinite(largest) ? largest : NaN
    end
end

"They are ordered like the larger part, and end with Inf and NaN."
magnitude_bits(x::Number) =
    max(reinterpret(Signed, abs(real(x))), reinterpret(Signed, abs(imag(x))))

@inline function largest_bits(first::Ptr{T}, step::Int, count::Int) where {T}
    bits = magnitude_bits(zero(T))
    @simd for j in 0:count-1
        bits = max(bits, magnitude_bits(unsafe_load(first + j * step)))
    end
    return bits
end

"On the host, each column's 2-norm over the `unit`."
function relative_norms(memory::Allocations, X::View, unit::Float64, dtype::DType)
    squares, inverse = repeated(memory, 0.0, X.cols), inv(unit)
    with_eltype(dtype) do T
        for i in 1:X.rows, j in 1:X.cols
            squares[j] += abs2(unsafe_load(address(T, X, i, j)) * inverse)
        end
    end
    return map!(sqrt, squares, squares)
end

"The target is a row, for each column's norm over the `unit`, or else for its largest part."
struct Measure
    takes_norms::Int
    unit::Float64
end

@noinline perform!((; target, source, work)::PanelItem{Measure}, dtype::DType) =
    with_allocations() do memory
        sizes = work.takes_norms == 1 ? relative_norms(memory, source, work.unit, dtype) :
            tabulate(j -> largest_entry(columns_of(source, j:j), dtype), memory, Float64,
                source.cols)
        with_eltype(dtype) do T
            foreach(j -> unsafe_store!(address(T, target, 1, j), T(sizes[j])), 1:source.cols)
        end
    end

"Those rows on the host, for `panels` on a GPU. With `units` they have the norms."
@noinline function measured(place::Place, memory::Allocations, panels::Span{View},
    units::Span{Float64})
    count = length(panels)
    rows = tabulate(i -> View(C_NULL, 1, panels[i].cols, 0, 0), memory, View, count)
    return fetch_results(place, memory, rows, count) do targets
        perform_each!(place, memory, Measure, count) do i
            PanelItem(targets[i], panels[i], Measure(!isempty(units), entry(units, i, 1.0)))
        end
    end
end
