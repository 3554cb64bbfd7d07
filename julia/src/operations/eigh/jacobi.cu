// The eigh of a ragged batch in one launch: two-sided Jacobi in shared memory, with one thread
// block per matrix. An odd side is padded with zeros, which no rotation touches.

KERNEL jacobi_eigh(Batch batch, Long sweeps) {
    const View A = batch.A();
    const int n = A.rows, side = n + n % 2;
    const Notes notes = shared_notes(side);
    const Matrix H = {shared_entries(side), side, side, 1, side + 1, nullptr};
    const Matrix V = {H.data + side * (side + 1), int(batch.X().cols), side, 1, side + 1, nullptr};

    const Survey found = survey(A, batch.triangle);
    const Real norm = given_norm(A, batch.triangle, power_of_two(-found.exponent));
    report(batch, admit(batch, A, found, norm));
    if (!found.is_finite) return;
    const Scale scale = power_of_two(HEADROOM - found.exponent);
    by_entries(side, side, true, [&](int i, int j) {
        H(i, j) = max(i, j) < n ? problem_entry(A, batch, scale, i, j) : from_real(0);
        if (i < V.rows) V(i, j) = from_real(i == j);
    });
    __syncthreads();

    // A sweep without a rotation proves that each entry off the diagonal is rounding, either beside
    // its two diagonal entries or beside the norm of the block as it came.
    const Real negligible = abs2(ldexp(norm, HEADROOM) * EPSILON / side);
    const auto is_coupled = [&](Real xx, Real yy, Real coupling) {
        return coupling > fmax(negligible, abs2(EPSILON / 2) * fabs(xx * yy));
    };
    Rotation* turns = reinterpret_cast<Rotation*>(notes.columns);
    for (int sweep = 0; sweep_two_sided(H, V, turns, is_coupled); ++sweep) {
        if (sweep == sweeps) return report(batch, NOT_CONVERGED);
    }
    by_threads(0, n, [&](int j) { notes.columns[j].value = real_part(H(j, j)); });
    restore_unit_norms(V.leading(V.rows));
    store_eigenpairs(batch, {V.data, n, n, 1, side + 1, nullptr}, notes, found.exponent - HEADROOM);
}
