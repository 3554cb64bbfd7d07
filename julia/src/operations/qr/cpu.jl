# On a panel, the first step finds R and the second Q.

const GEQRF_KERNEL = Kernel("geqrf")

const COST_MODELS = NTuple{2,CostModel}[
    ((590, 0, 41, 8.2, 3.1, 0.98), (280, 0.93, 68, 0.23, 2, 0.059)),
    ((580, 0, 42, 19, 4.1, 2.4), (290, 1.6, 84, 0.53, 5.6, 0.21))]

cost_models(::QrFamily, options::Options) = pick_models(COST_MODELS, options)

"More rows than this fill a panel's registers, and gain nothing from lanes."
most_lane_rows(::QrFamily) = 64

single_kernel(family::QrFamily, options::Options, m::Int, n::Int) =
    is_thin(family.tuning, options, m, n) ? FOLD_KERNEL :
    is_wide(family.tuning, options.dtype, m, n) ? WIDE_KERNEL :
    fits_panel(family.tuning, options.dtype, m, n) ? PANEL_KERNEL : GEQRF_KERNEL

retry_kernels(::QrFamily, _) = (GEQRF_KERNEL, GEQRF_KERNEL)

function solver_scratch(::QrFamily, arena::Arena, ::Type{V}, kernel, form::Form, m, n) where {V}
    kernel == LANES_KERNEL ? lanes_scratch(arena, V, min(m, n), false) :
        geqrf_scratch(arena, V, m, n, basis_size(form, m, n))
    return nothing
end

function factor_tiles!(::QrFamily, (; A, U, rest), ::Kernel, batch::Batch, members)
    unscale = pack!(A, batch, members)
    any(block -> batch.status[block] == SUCCESS, members) || return
    unscale.first isa Lanes ? lanes_qr!(A, U, rest) : lapack_qr!(A, U, rest)
    unpack_qr!(batch, members, U, A, unscale)
end

"The sign that makes row `j` of R start with a number that is not negative."
@inline row_sign(R::Scratch{V}, j::Int) where {V} =
    j <= min(R.rows, R.cols) ? copysign(one(real(V)), real(R[j, j])) : one(real(V))

"Store Q and the R that lies in the upper triangle of `A`."
function unpack_qr!(batch::Batch, members, Q::Tile{V}, A::Tile{V}, unscale::Scale) where {V}
    Rᵀ = transpose(leading(A, Q.cols, A.cols))
    for j in 1:Q.cols
        sign = row_sign(A, j)
        scale_column!(Q, j, sign)
        @plain for i in 1:Rᵀ.rows
            Rᵀ[i, j] = i < j ? zero(V) : unscale(Rᵀ[i, j] * sign)
        end
    end
    flag!(batch, members, not(survey(transpose(Rᵀ))[2]), OVERFLOW)
    for (i, block) in enumerate(members)
        batch.status[block] == SUCCESS || continue
        X, Y = oriented_outputs(batch, block)
        store_columns!(X, Q, i, Span{real(V)}())
        store_columns!(Y, Rᵀ, i, Span{real(V)}())
    end
end

function values_first!(family::QrFamily, ::Type{T}, batch::Batch, group::Group, kept,
    scratch) where {T}
    batch, group, kept = on_panel(batch, group, kept)
    (; partial, Q, B) = reduction = kept_reduction(family, T, batch, group, kept)
    block, unscale = group.members[1], Scale(one(real(T)), one(real(T)))
    whole = transpose(Tile(T, oriented_outputs(batch, block)[2]))
    R = leading(whole, min(size(Q.vectors)...), whole.cols)
    sections = carve_sections(Arena(scratch), register_type(T, family.tuning), size(Q.vectors)...,
        family.tuning.section_columns)
    # Searching and scaling would add a quarter to a thin block's time, and few blocks need them.
    load_block!(Q.vectors, oriented_input(batch, block), group.crew)
    triangularize!(Q, R, sections, group.crew)
    if !is_moderate(R)
        load_panel!(reduction, batch, group, scratch) || return
        triangularize!(Q, R, sections, group.crew)
        unscale = unscale_of(real(T), partial)
    end
    finish_triangle!(R, B.d, unscale) || (batch.status[block] = OVERFLOW)
    set_zero!(transpose(trailing(whole, R.rows + 1, 1)))
    return
end

"Unscale `R`, and move the signs of its diagonal into `signs`. Return whether it stays finite."
function finish_triangle!(R::Tile{T}, signs::Span{Float64}, unscale::Scale) where {T}
    finite = true
    for i in 1:R.rows
        signs[i] = sign = row_sign(R, i)
        @plain for j in i:R.cols
            R[i, j] = x = unscale(R[i, j] * sign)
            finite &= isfinite(x)
        end
    end
    return finite
end

function vectors_later!(family::QrFamily, ::Type{T}, batch::Batch, group::Group, kept,
    scratch) where {T}
    form_q!(family, T, on_panel(batch, group, kept)..., scratch)
    group.kernel == WIDE_KERNEL &&
        multiply_rest!(register_type(T, family.tuning), batch, group, scratch)
    return nothing
end

function form_q!(family::QrFamily, ::Type{T}, batch::Batch, group::Group, kept, scratch) where {T}
    (; Q, B, places), (; rows, cols) = kept_reduction(family, T, batch, group, kept), group
    X, signs, tuning = oriented_outputs(batch, group.members[1])[1], B.d, family.tuning
    is_small = sizeof(T) * rows * cols <= tuning.basis_bytes || X.cols <= 2tuning.thin_side
    if X.cols == length(signs) && is_small
        form_basis!(Q, X.cols)
        return store_block!(j -> real(T)(signs[j]), X, Q.vectors)
    end
    # With nothing left of the reduced matrix, the strips start as unit vectors.
    set_side!(B, 0)
    inner = inner_vectors!(real(T), batch, group, B, tuning, scratch)
    by_panel_strips(register_type(T, tuning), batch, group, inner, places, scratch) do U, _, skipped
        reflect_strip!(U, Q, length(signs), zero(real(T)))
        follow_signs!(U, signs, skipped)
    end
end

function follow_signs!(X::Tile{V}, signs::Span{Float64}, skipped::Int) where {V}
    for c in 1:X.cols
        before = skipped + (c - 1) * lane_count(V)
        scale_column!(X, c, from_lanes(l -> get(signs, before + l, 1.0), real(V)))
    end
end
