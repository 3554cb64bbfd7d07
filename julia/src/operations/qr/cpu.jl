# On a panel, the first step finds R and the second Q.

const GEQRF_KERNEL = Kernel("geqrf"; can_thread=true)

const COST_MODELS = NTuple{2,CostModel}[
    ((550, 0, 63, 12, 0, 1.4), (290, 5.7, 36, 2.6, 0.81, 0.091)),
    ((560, 0, 51, 29, 0, 3.4), (290, 10, 52, 5.1, 2, 0.35))]

cost_models(::QrFamily, options::Options) = pick_models(COST_MODELS, options)

"More rows than this fill a panel's registers, and gain nothing from lanes."
most_lane_rows(::QrFamily) = 64

"LAPACK can block all of a QR, and so takes over from a panel at this share of the others' size."
const PANEL_SHARE = 0.375

single_kernel(family::QrFamily, options::Options, m::Int, n::Int) =
    is_thin(family.tuning, options, m, n) ? FOLD_KERNEL :
    is_wide(family.tuning, options.dtype, m, n) ? WIDE_KERNEL :
    fits_panel(family.tuning, options.dtype, m, n, PANEL_SHARE) ? PANEL_KERNEL : GEQRF_KERNEL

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
    (; course, Q, P) = reduction = kept_reduction(family, T, batch, group, kept)
    block, Rᵀ = group.members[1], P.vectors
    load_panel!(reduction, batch, group, scratch) || return
    set_zero!(Rᵀ)
    triangularize!(Q.vectors, Rᵀ, Q.τ, group.crew, scratch)
    unscale = unscale_of(real(T), course)
    target, finite = oriented_outputs(batch, block)[2], true
    for j in 1:target.cols
        sign = row_sign(Rᵀ, j)
        @plain for i in 1:target.rows
            x = i < j ? zero(T) : unscale(Rᵀ[i, j] * sign)
            unsafe_store!(address(T, target, i, j), x)
            finite &= isfinite(x)
        end
    end
    finite || (batch.status[block] = OVERFLOW)
    return
end

function vectors_later!(family::QrFamily, ::Type{T}, batch::Batch, group::Group, kept,
    scratch) where {T}
    form_q!(family, T, on_panel(batch, group, kept)..., scratch)
    group.kernel == WIDE_KERNEL && multiply_rest!(T, batch, group, scratch)
    return nothing
end

function form_q!(family::QrFamily, ::Type{T}, batch::Batch, group::Group, kept, scratch) where {T}
    (; Q, P, B, places), block = kept_reduction(family, T, batch, group, kept), group.members[1]
    X, Rᵀ, V = oriented_outputs(batch, block)[1], P.vectors, register_type(T, family.tuning)
    if X.cols == Rᵀ.cols <= family.tuning.thin_side
        form_basis!(Q.vectors, Q.τ, X.cols)
        return store_basis!(X, Q.vectors, Rᵀ)
    end
    # With nothing left of the reduced matrix, the strips start as unit vectors.
    set_side!(B, 0)
    measure_overlaps!(Q, Rᵀ.cols)
    inner = inner_vectors!(real(T), batch, group, B, family.tuning, scratch)
    by_panel_strips(V, batch, group, inner, places, scratch) do U, _, skipped
        # A reflector leaves the unit vectors before its own alone.
        reflect_strip!(U, Q, min(Rᵀ.cols, skipped + vector_count(U)))
        follow_signs!(U, Rᵀ, skipped)
    end
end

function store_basis!(target::View, Q::Panel{T,V}, Rᵀ::Panel{T,V}) where {T,V}
    store_registers!(V, target, 1, register_of(V, Q.rows)) do p, j
        @inline
        register(column(Q, j), p) * splat(V, row_sign(Rᵀ, j))
    end
end

function follow_signs!(X::Tile{V}, Rᵀ::Panel, skipped::Int) where {V}
    for c in 1:X.cols
        before = skipped + (c - 1) * lane_count(V)
        scale_column!(X, c, from_lanes(l -> row_sign(Rᵀ, before + l), real(V)))
    end
end
