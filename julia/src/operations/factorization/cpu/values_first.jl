# One block in two steps: reduce it and find all its values, then find as many vectors as its
# outputs have room for. A truncation decides between the steps, so the `kept` memory outlives the
# worker's scratch. vectors_later.jl has the second step. The result of a step is in the block's
# status.

struct PanelReduction{T,V}
    partial::PartialReduction          # comes first, for `kept_partial`
    Q::Reflectors{T,V}
    P::Reflectors{T,V}      # without vectors, if those are parked between the steps
    B::Bidiagonal           # of a QR, only the signs of its diagonal
    places::Span{Int}       # the output column of each eigenvector
    pivots::Pivots
end

@inline function carve_reduction(arena::Arena, ::Type{V}, form::Form, m::Int, n::Int,
    tuning::Tuning) where {V}
    k = min(m, n)
    stored_columns =
        has_two_bases(form) && sizeof(scalar_type(V)) * k * k <= tuning.parking_bytes ? k : 0
    return PanelReduction(carve_partial(arena, k), carve_reflectors(arena, V, m, n),
        carve_reflectors(arena, V, n, stored_columns, k), carve_bidiagonal(arena, k),
        carve(arena, Int, form.is_hermitian ? k : 0), carve_pivots(arena, k, 1))
end

"The reduction that lies in `kept`."
@inline kept_reduction(family::Family, ::Type{T}, batch::Batch, group::Group, kept) where {T} =
    carve_reduction(Arena(kept), register_type(T, family.tuning), batch.options.form, group.rows,
        group.cols, family.tuning)

is_parked(reduction::PanelReduction, form::Form) =
    has_two_bases(form) && reduction.P.vectors.cols == 0

"The reduction's P, with its vectors in the `arena` if they are parked, and the rest of that."
@inline function right_reflectors(arena::Arena, reduction::PanelReduction{T,V},
    form::Form) where {T,V}
    (; vectors, τ, overlaps) = reduction.P
    unparked =
        is_parked(reduction, form) ? carve_panel(arena, V, vectors.rows, vectors.rows) : vectors
    return Reflectors(unparked, τ, overlaps), remainder(arena)
end

kept_partial(group::Group, kept::Ptr{UInt8}) =
    carve_partial(Arena(kept), min(group.rows, group.cols))

"The bytes of `kept`, and those of the scratch that either step needs."
two_step_bytes(family::Family, ::Type{T}, ::Kernel, form::Form, m::Int, n::Int) where {T} =
    panel_bytes(register_type(T, family.tuning), form, m, n, family.tuning)

function panel_bytes(::Type{V}, form::Form, m::Int, n::Int, tuning::Tuning) where {V}
    arena = Arena(C_NULL)
    reduction = carve_reduction(arena, V, form, m, n, tuning)
    parked = layout_bytes(sizing -> right_reflectors(sizing, reduction, form))
    strips = strip_parts(form, m, n) * strip_bytes(V, form, m, n)
    reducing = form.has_values ?
        parked + layout_bytes(sizing -> reduction_scratch(sizing, V, m, n)) :
        layout_bytes(sizing -> carve_sections(sizing, V, m, n, tuning.section_columns))
    return Int(remainder(arena)), max(reducing,
        layout_bytes(sizing -> carve_sizes(sizing, float_type(V), m, n)),
        solving_bytes(scalar_type(V), form, min(m, n), parked + strips, tuning))
end

"""
Up to this side an SVD resolves all its values. LAPACK's gesdd does up to 25; beyond that it
resolves none below ε‖A‖ if it has to find vectors.
"""
const RESOLVED_SIDE = 64

"""
Whether to reduce only down to ε‖A‖, below which LAPACK would resolve nothing either. The values
there become zeros, which zeros.jl spreads out.
"""
stops_at_noise(form::Form, A::Panel, sizes::LineSizes) =
    A.cols > RESOLVED_SIDE && form.has_vectors && has_two_bases(form) && !form.resolves_all ||
    noise_share(_ -> size(A), A, sizes) > 0

"A family's `values_first!`, with the noise kept apart."
function panel_first!(family::Family, ::Type{T}, batch::Batch, group::Group, kept,
    scratch) where {T}
    values_first!(family, T, batch, group, kept, scratch)
    form, partial = batch.options.form, kept_partial(group, kept)
    # The zeros of a reduction that has paused stand for values that it has not reached.
    form.has_values && form.has_vectors && !is_paused(partial) &&
        spread_zeros!(T, batch, group.members[1], partial.terms[1].noise > 0)
    return nothing
end

"""
Pack the block, and pivot it if it has values, unless its reduction is to be resumed. Return whether
it can be reduced. A truncation has set the goal itself.
"""
function load_panel!(reduction::PanelReduction{T}, batch::Batch, group::Group, scratch) where {T}
    (; partial, Q, P, pivots), A, form = reduction, reduction.Q.vectors, batch.options.form
    batch.options.is_cut || set_out!(partial, TO_THE_END)
    is_paused(partial) && return true
    fill!(Q.τ, zero(T))
    fill!(P.τ, zero(T))
    pivots.lanes[1] = 0
    sizes = carve_sizes(Arena(scratch), real(T), size(A)...)
    unscale, norm = pack!(A, sizes, batch, group)
    batch.status[group.members[1]] == SUCCESS || return false
    drops_noise = form.has_values && stops_at_noise(form, A, sizes)
    begin_reduction!(partial, unscale, norm, drops_noise * eps(real(T)) * norm, A.rows * A.cols,
        form.is_hermitian)
    form.has_values && pivot!(_ -> size(A), A, sizes, pivots, form.is_hermitian)
    return true
end

@inline function store_value!(batch::Batch, block::Int, j::Int, value::Float64,
    unscale::Scale{R}) where {R}
    unscaled = unscale(R(value)) + zero(R)     # never -0.0
    isinf(unscaled) && (batch.status[block] = OVERFLOW)
    unsafe_store!(address(R, batch.outputs.values[block], j), unscaled)
end

give_up!(batch::Batch, block::Int) = (batch.status[block] = NOT_CONVERGED; nothing)

"Room for the tables of a `stand_in`."
struct StandIn
    tables::Span{View}
    member::Span{Int}
end

@inline carve_stand_in(arena::Arena) = StandIn(carve(arena, View, 3), carve(arena, Int, 1))

"""
A batch and a group that factor `input` on a panel into `X` and `Y`, as `oriented_outputs` has them,
without a gauge. Its status, values and crew are those of the `group`.
"""
function stand_in((; tables, member)::StandIn, batch::Batch, group::Group, input::View, X::View,
    Y::View)
    (; form, dtype, driver), block = batch.options, group.members[1]
    tables[1], tables[2], tables[3], member[1] = input, X, transpose(Y), 1
    for_block(table) = slice(table, isempty(table) ? (1:0) : block:block)
    outputs = Factors(slice(tables, 2:2), for_block(batch.outputs.values), slice(tables, 3:3))
    options = Options(Form(; form.has_values, form.has_vectors, form.resolves_all), dtype, driver,
        1, false, BOTH_TRIANGLES, false)
    return Batch(options, slice(tables, 1:1), outputs, for_block(batch.status), Span{Asymmetry}(),
        batch.allocations), with_help(Group(PANEL_KERNEL, member, size(input)..., 0), group.crew)
end
