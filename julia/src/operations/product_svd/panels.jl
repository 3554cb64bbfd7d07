# What is done to panels entry by entry, to all of a list at once. Each kind of work has a
# `perform!` for the host, and a kernel in panels.cu that reads the same record.

struct PanelItem{Work}
    target::View
    source::View
    work::Work
end

function perform_all!(place::Place, items::Span{<:PanelItem})
    is_host(place) || return perform_on_gpu(queue_of(place), items)
    return foreach(item -> perform!(item, dtype_of(place)), items)
end

"Perform the items `f(i)`, for each `i` up to `count`."
@inline function perform_each!(f::F, place::Place, memory::Allocations, ::Type{Work},
    count::Int) where {F,Work}
    items, found = allocate(memory, PanelItem{Work}, count), 0
    for i in 1:count
        item = f(i)
        is_idle(item, dtype_of(place)) || (items[found+=1] = item)
    end
    found > 0 && perform_all!(place, slice(items, 1:found))
    return nothing
end

is_idle(item::PanelItem, ::DType) = isempty(item.target)

columns_of(X::View, range::UnitRange{Int}) = window(X, 1:X.rows, range)
first_columns(X::View, count::Int) = columns_of(X, 1:count)

value_in(values::View, i::Int, dtype::DType) = magnitude_at(values, i, real_dtype(dtype) == FLOAT32)

struct Scaling
    power::Int
    conjugates::Int
end

"`target` = 2^`power` × `source`, or its conjugate. The two may be the same."
scaling(target::View, source::View, power::Int, conjugates::Bool=false) =
    PanelItem(target, source, Scaling(power, conjugates))

is_idle((; target, source, work)::PanelItem{Scaling}, dtype::DType) = isempty(target) ||
    target === source && work.power == 0 && !(work.conjugates == 1 && is_complex(dtype))

@noinline perform!((; target, source, work)::PanelItem{Scaling}, dtype::DType) =
    with_eltype(dtype) do T
        # In thirds, since the whole power need not be a number.
        third = clamp(work.power ÷ 3, exponent(floatmin(real(T))), exponent(floatmax(real(T))))
        a, b = ldexp(one(real(T)), third), ldexp(one(real(T)), third + work.power % 3)
        for i in 1:target.rows, j in 1:target.cols
            x = unsafe_load(address(T, source, i, j)) * a * a * b
            unsafe_store!(address(T, target, i, j), work.conjugates == 1 ? conj(x) : x)
        end
    end

function adjoints(place::Place, memory::Allocations, panels::Span{View})
    turned = tabulate(memory, View, length(panels)) do i
        new_panel(place, memory, panels[i].cols, panels[i].rows)
    end
    perform_each!(i -> scaling(turned[i], transpose(panels[i]), 0, true), place, memory, Scaling,
        length(panels))
    return turned
end

struct Gaussian
    first::Int
end

"Standard normal entries, which follow from their rows and from `first` plus their columns alone."
gaussian(target::View, first::Int) = PanelItem(target, NO_VIEW, Gaussian(first))

"SplitMix64's output function, as a number in (0, 1]."
function uniform(state::UInt64)
    state = (state ⊻ (state >> 30)) * 0xbf58476d1ce4e5b9
    state = (state ⊻ (state >> 27)) * 0x94d049bb133111eb
    return (((state ⊻ (state >> 31)) >> 11) + 1) * 2.0^-53
end

@noinline perform!((; target, work)::PanelItem{Gaussian}, dtype::DType) = with_eltype(dtype) do T
    for i in 1:target.rows, j in 1:target.cols
        state = (((work.first + j) << 33 + 2i) % UInt64) * 0x9e3779b97f4a7c15
        radius = sqrt(-log(uniform(state)))
        sine, cosine = sincospi(2uniform(state + 0x9e3779b97f4a7c15))
        x = T <: Real ? sqrt(2) * radius * cosine : complex(radius * cosine, radius * sine)
        unsafe_store!(address(T, target, i, j), T(x))
    end
end

"The only work that changes its source too."
struct Gauge end

gauge(U::View, Vh::View) = PanelItem(U, transpose(Vh), Gauge())

@noinline perform!((; target, source)::PanelItem{Gauge}, dtype::DType) = with_eltype(dtype) do T
    fix_gauge!(Tile(T, target), Tile(T, source), zero(real(T)))
    nothing
end
