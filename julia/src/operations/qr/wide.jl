# The QR of a wide block. Its leading square decides Q, and the rest of R is Qᴴ times the rest of
# the block. That is one product on the caller's arrays, in place of a pass for each reflector.

const WIDE_KERNEL = Kernel("wide"; has_two_steps=true, can_share=true)

is_wide(tuning::Tuning, dtype::DType, m::Int, n::Int) =
    n >= tuning.wide_aspect * m && fits_panel(tuning, dtype, m, m)

stand_in_bytes() = layout_bytes(carve_stand_in)

function two_step_bytes((; tuning)::QrFamily, ::Type{T}, kernel::Kernel, form::Form, m::Int,
    n::Int) where {T}
    V = register_type(T, tuning)
    kernel == WIDE_KERNEL || return panel_bytes(V, form, m, n, tuning)
    kept, scratch = panel_bytes(V, form, m, m, tuning)
    return stand_in_bytes() + kept, max(scratch, part_count(m * n) * BAND_SCRATCH_BYTES)
end

"What goes on the panel: the batch, the group and the memory as they are, or the leading square's."
function on_panel(batch::Batch, group::Group, kept::Ptr{UInt8})
    group.kernel == WIDE_KERNEL || return batch, group, kept
    block, side = group.members[1], 1:group.rows
    X, Y = oriented_outputs(batch, block)
    square = window(oriented_input(batch, block), side, side)
    room = carve_stand_in(Arena(kept))
    inner = stand_in(room, batch, group, square, X, window(Y, side, side))
    return inner..., kept + stand_in_bytes()
end

"Nothing is scaled here. LAPACK takes the block if the product is not finite, and finds the cause."
function multiply_rest!(::Type{V}, batch::Batch, group::Group, scratch::Ptr{UInt8}) where {V}
    T, block, m, n = scalar_type(V), group.members[1], group.rows, group.cols
    (Q, Rᵀ), A = oriented_outputs(batch, block), oriented_input(batch, block)
    parts, form = part_count(m * n), ProductForm(one(T), true, false, false)
    in_parts(group.crew, parts) do part
        part_columns = m .+ part_range(n - m, part, parts)
        for start in first(part_columns):WIDE_COLUMNS:last(part_columns)
            columns = start:min(start + WIDE_COLUMNS - 1, last(part_columns))
            R, rest = window(transpose(Rᵀ), 1:m, columns), window(A, 1:m, columns)
            if m == 1   # a product would spend its time on setting up
                phase = unsafe_load(Ptr{typeof(form.factor)}(Q.data))
                store_multiple!(V, transpose(R), transpose(rest), conj(phase))
            else
                multiply!(R, transpose(Q), rest, form, scratch + (part - 1) * BAND_SCRATCH_BYTES)
            end
            is_finite(form.factor, R) || give_up!(batch, block)
        end
    end
end

"So many columns of R are still in the cache when they are checked."
const WIDE_COLUMNS = 192

function is_finite(::T, X::View) where {T}
    X = X.row_stride == sizeof(T) && X.rows > 1 ? X : transpose(X)
    X.row_stride == sizeof(T) && return all_finite(Tile(T, X))
    return all(j -> all(i -> isfinite(unsafe_load(address(T, X, i, j))), 1:X.rows), 1:X.cols)
end
