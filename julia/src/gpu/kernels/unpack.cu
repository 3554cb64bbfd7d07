// From a vendor's tiles to the caller's arrays.

// After an SVD or eigh. The driver returned V itself if `returns_V`, or else Vᴴ.
//
// Cropping is not enough for a padded SVD: the padding's null space mixes with the block's, and the
// cropped vectors of small values are not orthonormal. A QR of each factor mends those, and moves
// the others by rounding errors only. It also completes a full U, and mends what went through AᴴA.
extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1)
unpack(Batch batch, Tiles tiles, Long returns_V, Long always_repairs) {
    if (has_failed(batch)) return;
    const Item& item = batch.items[blockIdx.x];
    const Measures measures = tiles.measures[blockIdx.x];
    const int m = item.A.rows, n = item.A.cols, N = tiles.cols,
              width = max(N, int(tiles.left_cols));
    const Notes notes = notes_at(tiles.notes + Long(blockIdx.x) * width * NOTE_BYTES, width);

    bool is_broken = tiles.info[blockIdx.x] != 0;
    by_threads(0, N, [&](int j) {
        is_broken |= !isfinite(tiles.own_values()[j]);
        notes.of[j].value = tiles.own_values()[j];
    });
    if (__syncthreads_or(is_broken)) return report(batch, NOT_CONVERGED);
    sort_columns(notes, N, width, batch.family == SVD);
    const Scale unscale = measures.squares > 0 ? power_of_two(measures.exponent) : Scale{0, 0};
    const Status stored = store_values(item.values, notes, unscale);
    if (stored != SUCCESS) report(batch, stored);
    if (item.X.cols == 0) return;

    Scalar* U = batch.family == SVD ? tiles.tile(tiles.U, tiles.rows, tiles.left_cols).data
                                    : tiles.own_A().data;
    const Matrix X = {U, m, int(item.X.cols), 1, int(tiles.rows), notes.order};
    const Matrix Y = {tiles.tile(tiles.V, N, N).data, n, int(item.Y.cols),
                      returns_V ? 1 : N, returns_V ? N : 1, notes.order};
    if (batch.family == SVD) {
        if (returns_V) by_entries(n, n, true, [&](int i, int j) { Y(i, j) = conjugate(Y(i, j)); });
        __syncthreads();
        if (always_repairs || m < tiles.rows || n < N) {
            orthonormalize(X, n, notes.of);
            orthonormalize(Y, n, notes.of);
        }
    }
    store_vectors(batch, item, X, Y, notes.of);
}

// Between geqrf and orgqr. Keeps the signs of R's diagonal, which is real, for `unpack_basis`.
extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1)
unpack_triangle(Batch batch, Tiles tiles) {
    if (has_failed(batch)) return;
    const View Y = batch.items[blockIdx.x].Y;
    const Matrix R = tiles.own_A();
    Real* signs = tiles.own_values();
    by_threads(0, Y.cols, [&](int j) { signs[j] = copysign(Real(1), real_part(R(j, j))); });
    __syncthreads();
    const Scale unscale = power_of_two(tiles.measures[blockIdx.x].exponent);
    report(batch, store_triangle(Y, unscale, [&](int i, int j) {
        return i < j ? R(i, j) * signs[i] : from_real(i == j ? fabs(real_part(R(j, j))) : 0);
    }));
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1)
unpack_basis(Batch batch, Tiles tiles) {
    if (has_failed(batch)) return;
    const View X = batch.items[blockIdx.x].X;
    const Matrix Q = tiles.own_A();
    X.each([&](int i, int j) { X.set(i, j, Q(i, j) * tiles.own_values()[j]); });
}
