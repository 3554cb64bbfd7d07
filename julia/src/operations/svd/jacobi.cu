// The SVD of a ragged batch in one launch: one-sided Jacobi in shared memory, with one thread block
// per matrix. steps.cuh has the letters. Each column of Z lies below its column of Q, and both are
// rotated together.

DEVICE void rotate(Scalar* x, Scalar* y, int rows, Rotation turn) {
    BY_LANES(i, 0, rows) turn.apply(x[i], y[i]);
}

// Makes columns p and q of Z orthogonal, and returns whether they were not.
DEVICE bool rotate_pair(const Matrix& Z, const Matrix& Q, int p, int q, bool is_active,
                        Real negligible) {
    Scalar *x = &Z(0, p), *y = &Z(0, q);
    Real xx = 0, yy = 0;
    Scalar xy = from_real(0);
    BY_LANES(i, 0, is_active ? Z.rows : 0) {
        xx += abs2(x[i]), yy += abs2(y[i]), xy = multiply_add(conjugate(x[i]), y[i], xy);
    }
    xx = over_team<Sum>(xx), yy = over_team<Sum>(yy), xy = over_team<Sum>(xy);
    if (fmin(xx, yy) <= negligible || abs2(xy) <= orthogonal_within(Z.rows) * xx * yy) return false;
    const Rotation turn = diagonalizing(xx, yy, xy);
    rotate(x, y, Z.rows, turn);
    if (Q.cols > 0) rotate(&Q(0, p), &Q(0, q), Q.rows, turn.conjugated());
    return true;
}

// A sweep without a rotation proves every pair orthogonal relative to its own norms, from inner
// products that are formed afresh. It exempts columns that are `negligible`, a bound that stems
// from the block as it came, and those become zero.
DEVICE bool orthogonalize_columns(const Matrix& Z, const Matrix& Q, Real negligible, int sweeps) {
    const Tournament order(Z.cols);
    for (int sweep = 0; sweep < sweeps; ++sweep) {
        bool has_rotated = false;
        for (int round = 0; round < order.rounds; ++round) {
            by_teams(Z.cols % 2, order.pairs, [&](int pair, bool is_active) {
                const int p = order.first(round, pair), q = order.second(round, pair);
                has_rotated |= rotate_pair(Z, Q, p, q, is_active, negligible);
            });
            __syncthreads();
        }
        if (!__syncthreads_or(has_rotated)) return true;
    }
    return false;
}

KERNEL jacobi_svd(Batch batch, Long sweeps) {
    const int m = batch.A().rows, n = batch.A().cols, width = max(n, int(batch.X().cols));
    const Notes notes = shared_notes(width);
    const int height = shared_height(m + n);
    const Matrix A = {shared_entries(width), m, n, 1, height, nullptr};
    const Matrix Q = A.leading(batch.X().cols), Z = {A.data + m, n, n, 1, height, nullptr};

    const Survey found = survey(batch.A());
    if (!found.is_finite) return report(batch, NONFINITE_INPUT);
    load_scaled(A, batch.A(), power_of_two(HEADROOM - found.exponent));
    Real negligible = 0;
    const int rank = pivoted_qr(A, notes.columns, negligible);
    transpose_triangle(Z, A, notes.columns, rank);
    if (Q.cols > 0) form_basis(Q, notes.columns, rank);

    if (!orthogonalize_columns(Z.leading(rank), Q, negligible, sweeps)) {
        return report(batch, NOT_CONVERGED);
    }
    const int known = take_values(batch, Z, notes, width, negligible, found.exponent - HEADROOM);
    if (Q.cols == 0) return;

    restore_unit_norms(Q);
    const Matrix Y = Z.ordered(notes.order);
    if (known < n) orthonormalize(Y, known, notes.columns);
    store_vectors(batch, Q.ordered(notes.order), Y, notes.columns);
}
