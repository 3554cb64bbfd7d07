// From a vendor's tiles to the caller's arrays.

// After an SVD or eigh. The driver returned V itself if `returns_V`, or else Vᴴ.
//
// Cropping is not enough for a padded SVD: the padding's null space mixes with the block's, and the
// cropped vectors of small values are not orthonormal. A QR of each factor mends those, and moves
// the others by rounding errors only. It also completes a full U, and mends what went through AᴴA.
KERNEL unpack(Batch batch, Tiles tiles, Long returns_V, Long always_repairs) {
    if (has_failed(batch)) return;
    const Measures measures = tiles.measures[blockIdx.x];
    const int m = batch.A().rows, n = batch.A().cols, N = tiles.cols,
              width = max(N, int(tiles.left_cols));
    const Notes notes = notes_at(tiles.notes + Long(blockIdx.x) * width * NOTE_BYTES, width);

    bool is_broken = tiles.info[blockIdx.x] != 0;
    by_threads(0, N, [&](int j) {
        is_broken |= !isfinite(tiles.own_values()[j]);
        notes.columns[j].value = tiles.own_values()[j];
    });
    if (__syncthreads_or(is_broken)) return report(batch, NOT_CONVERGED);
    // The values that pad a Hermitian block lie above this, and go last in any order.
    const Real ceiling = measures.squares > 0 ? 1.5 * sqrt(measures.squares) : 0.5;
    const auto pads = [&](Real x) { return batch.is_hermitian && x > ceiling; };
    sort_columns(notes, N, width, [&](Real a, Real b) {
        return pads(a) != pads(b) ? pads(b) : precedes_in(batch, a, b);
    });
    const Scale unscale = measures.squares > 0 ? power_of_two(measures.exponent) : Scale{0, 0};
    const Status stored = store_values(batch, notes, unscale);
    if (stored != SUCCESS) report(batch, stored);
    if (batch.X().cols == 0) return;

    const Matrix X = {tiles.own_basis().data, m, int(batch.X().cols), 1, int(tiles.rows),
                      notes.order};
    const Matrix Y = {tiles.tile(tiles.V, N, N).data, n, int(batch.Y().cols),
                      returns_V ? 1 : N, returns_V ? N : 1, notes.order};
    if (!batch.is_hermitian) {
        if (returns_V) by_entries(n, n, true, [&](int i, int j) { Y(i, j) = conjugate(Y(i, j)); });
        __syncthreads();
        if (always_repairs || m < tiles.rows || n < N) {
            orthonormalize(X, n, notes.columns);
            orthonormalize(Y, n, notes.columns);
        }
    }
    store_vectors(batch, X, Y, notes.columns);
}
