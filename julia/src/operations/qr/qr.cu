// Our own QR, and the steps around a vendor's.

// Stores Y = Rᵀ from entry(i, j) of R.
template <class Entry> DEVICE Status store_triangle(const View& Y, Scale unscale, Entry entry) {
    bool overflows = false;
    Y.each([&](int j, int i) {
        const Scalar x = unscale(entry(i, j));
        overflows |= !is_finite(x);
        Y.set(j, i, x);
    });
    return __syncthreads_or(overflows) ? OVERFLOWED : SUCCESS;
}

// The QR of a ragged batch in one launch, in shared memory.
KERNEL householder_qr(Batch batch) {
    const int m = batch.A().rows, n = batch.A().cols, width = max(n, int(batch.X().cols));
    Note* notes = shared_notes(width).columns;
    const Matrix A = {shared_entries(width), m, n, 1, shared_height(m), nullptr};

    const Survey found = survey(batch.A());
    if (!found.is_finite) return report(batch, NONFINITE_INPUT);
    load_scaled(A, batch.A(), power_of_two(-found.exponent));
    triangularize(A, notes);
    report(batch, store_triangle(batch.Y(), power_of_two(found.exponent),
                                 [&](int i, int j) { return triangle_entry(A, notes, i, j); }));
    form_basis(A.leading(batch.X().cols), notes, min(m, n));
    const View X = batch.X();
    X.each([&](int i, int j) { X.set(i, j, A(i, j)); });
}

// Between geqrf and orgqr. Keeps the signs of R's diagonal, which is real, for `unpack_basis`.
KERNEL unpack_triangle(Batch batch, Tiles tiles) {
    if (has_failed(batch)) return;
    const View Y = batch.Y();
    const Matrix R = tiles.own_A();
    Real* signs = tiles.own_values();
    by_threads(0, min(R.rows, R.cols),
               [&](int j) { signs[j] = copysign(Real(1), real_part(R(j, j))); });
    // A square Q that is wider than the block has a tile of its own.
    if (tiles.left_cols > 0) {
        by_entries(R.rows, R.cols, true, [&](int i, int j) { tiles.own_basis()(i, j) = R(i, j); });
    }
    __syncthreads();
    const Scale unscale = power_of_two(tiles.measures[blockIdx.x].exponent);
    report(batch, store_triangle(Y, unscale, [&](int i, int j) {
        return i < j ? R(i, j) * signs[i] : from_real(i == j ? fabs(real_part(R(j, j))) : 0);
    }));
}

KERNEL unpack_basis(Batch batch, Tiles tiles) {
    if (has_failed(batch)) return;
    const View X = batch.X();
    const Matrix Q = tiles.own_basis();
    X.each([&](int i, int j) {
        X.set(i, j, Q(i, j) * (j < tiles.cols ? tiles.own_values()[j] : Real(1)));
    });
}
