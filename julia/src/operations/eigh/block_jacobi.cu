// The eigh of blocks beyond shared memory: the launches around those of `rotate_panels`.
//
// Z = A + shift I is positive definite and well conditioned. Once rotations have made its columns
// orthogonal, they are its eigenvectors, so it needs no QR and no record of the rotations. Their
// norms carry the rounding errors of the shift, so the values are Rayleigh quotients with A itself.

KERNEL begin_block_eigh(Batch batch, char* memory) {
    const Workspace work(batch, memory);
    const View given = batch.A();
    const Survey found = survey(given, batch.triangle);
    const Scale scale = power_of_two(-found.exponent);
    report(batch, admit(batch, given, found, given_norm(given, batch.triangle, scale)));
    if (!found.is_finite) return;

    const Matrix A = work.A(), Z = work.Z();
    Real squares = 0;
    by_entries(work.n, work.n, true, [&](int i, int j) {
        squares += abs2(A(i, j) = problem_entry(given, batch, scale, i, j));
    });
    squares = over_block<Sum>(squares);
    const Real radius = fmin(sqrt(squares), one_norm(work.n, work.n, A));
    const Real shift = Real(1.25) * fmax(radius, Real(1));
    by_entries(work.n, work.n, true,
               [&](int i, int j) { Z(i, j) = A(i, j) + from_real(i == j ? shift : 0); });
    // What is left of a cosine returns times the shift, so this is as tight as rounding allows.
    if (threadIdx.x == 0) {
        work.progress() = {abs2(3 * EPSILON), 0, found.exponent, work.n, work.n, 0, -1};
    }
}

// A team takes a column.
KERNEL measure_block_eigh(Batch batch, char* memory) {
    if (has_failed(batch)) return;
    const Workspace work(batch, memory);
    const Matrix A = work.A(), Z = work.Z();
    const int j = blockIdx.y * team_count() + team();
    Real product = 0;
    BY_LANES(i, 0, j < work.n ? work.n : 0) {
        Scalar sum = from_real(0);
#pragma unroll 4
        for (int k = 0; k < work.n; ++k) sum = multiply_add(A(i, k), Z(k, j), sum);
        product += real_part(conjugate(Z(i, j)) * sum);
    }
    product = over_team<Sum>(product);
    const Real squares = column_squares(Z, j, j < work.n);
    if (j < work.n && lane() == 0) work.notes().columns[j].value = product / squares;
}

KERNEL store_block_eigh(Batch batch, char* memory, Long launches) {
    if (has_failed(batch)) return;
    const Workspace work(batch, memory);
    if (!work.has_converged(launches)) return report(batch, NOT_CONVERGED);
    restore_unit_norms(work.Z());
    store_eigenpairs(batch, work.Z(), work.notes(), work.progress().exponent);
}
