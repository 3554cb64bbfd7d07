# Large products whose bigger factor is slow to read in place. They go through a matrix in scratch
# memory, after the room of `multiply!`.

const PRODUCT_SCRATCH_BYTES = BAND_SCRATCH_BYTES + 2PIECE_BYTES

"As `multiply_along_rows!`, but `scratch` has `PRODUCT_SCRATCH_BYTES`."
@noinline function multiply_large!(C::View, A::View, B::View, form::ProductForm{T},
    scratch::Ptr{UInt8}) where {T}
    is_flat = C.rows <= WIDEST * per_register(T) && 2C.rows <= min(B.cols, B.rows ÷ 4)
    if is_flat && B.row_stride == sizeof(T) && !has_rows(T, B)
        multiply_transposes!(C, A, B, form, scratch)
    elseif A.row_stride == sizeof(T) && is_slow_in_place(A.col_stride, A.cols, B.cols)
        multiply_copies!(C, A, B, form, scratch)
    else
        multiply_in_pieces!(C, A, B, form, scratch)
    end
    return nothing
end

"For a few rows of A, and a B with contiguous columns. Bᵀ Aᵀ transposes only what is small."
function multiply_transposes!(C::View, A::View, B::View, form::ProductForm{T},
    scratch::Ptr{UInt8}) where {T}
    stride = C.rows * sizeof(T)
    width, done = even_piece(C.cols, PIECE_BYTES ÷ stride, 1), 0
    storing = ProductForm(form.factor, form.conjugates_A, form.conjugates_B, false)
    while done < C.cols
        cols = done+1:min(done + width, C.cols)
        part = View(scratch + BAND_SCRATCH_BYTES, C.rows, length(cols), sizeof(T), stride)
        multiply_in_pieces!(transposed_product(part, A, window(B, 1:B.rows, cols), storing)...,
            scratch)
        @plain for i in 1:part.rows, j in 1:part.cols
            x, target = unsafe_load(address(T, part, i, j)), address(T, C, i, done + j)
            unsafe_store!(target, form.adds ? x + unsafe_load(target) : x)
        end
        done += width
    end
end

"For an A with scattered columns. Those of each piece are first copied close together."
function multiply_copies!(C::View, A::View, B::View, form::ProductForm{T},
    scratch::Ptr{UInt8}) where {T}
    in_pieces(C, A, B, form, DEPTH) do C, A, B, form
        # An odd number of cache lines apart, columns use all of L1's sets.
        bytes = A.rows * sizeof(T)
        stride = aligned(bytes) | ALIGNMENT
        copy = View(scratch + BAND_SCRATCH_BYTES, A.rows, A.cols, sizeof(T), stride)
        for j in 1:A.cols
            unsafe_copyto!(address(UInt8, copy, 1, j), address(UInt8, A, 1, j), bytes)
        end
        multiply_in_bands!(C, copy, B, form, scratch)
    end
end
