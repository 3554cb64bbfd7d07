// The SVD of blocks beyond shared memory: the launches around those of `rotate_panels`. steps.cuh
// has the letters. Q is never formed, but applied to each column at the end, all over the device.

constexpr int LOADS_IN_FLIGHT = 4;

KERNEL begin_block_svd(Batch batch, char* memory) {
    const Workspace work(batch, memory);
    const Survey found = survey(batch.A());
    report(batch, found.is_finite ? SUCCESS : NONFINITE_INPUT);
    if (!found.is_finite) return;
    load_scaled(work.A(), batch.A(), power_of_two(HEADROOM - found.exponent));
    Real negligible = 0;
    const int rank = pivoted_qr<LOADS_IN_FLIGHT>(work.A(), work.notes().columns, negligible);
    transpose_triangle(work.Z(), work.A(), work.notes().columns, rank);
    const int rotations = batch.X().cols > 0 ? rank : 0;
    by_entries(rotations, rotations, true,
               [&](int i, int j) { work.J()(i, j) = from_real(i == j); });
    if (threadIdx.x == 0) {
        work.progress() = {orthogonal_within(work.n), negligible, found.exponent - HEADROOM,
                           rank, work.n + rotations, 0, -1};
    }
}

// A QR of the right vectors that have a value gives the others, as the further columns of its Q.
KERNEL order_block_svd(Batch batch, char* memory, Long launches) {
    if (has_failed(batch)) return;
    const Workspace work(batch, memory);
    if (!work.has_converged(launches)) return report(batch, NOT_CONVERGED);
    Progress& progress = work.progress();
    const int known = take_values(batch, work.Z(), work.notes(), work.width, progress.negligible,
                                  progress.exponent);
    if (threadIdx.x == 0) progress.known = known;
    if (batch.X().cols == 0 || known == work.n) return;
    const Matrix Y = work.Z().ordered(work.notes().order), copy = work.spare().leading(known);
    by_entries(work.n, known, true, [&](int i, int j) { copy(i, j) = Y(i, j); });
    __syncthreads();
    triangularize<LOADS_IN_FLIGHT>(copy, work.notes(1).columns);
}

// A team forms a left vector, and the right one if its value is zero.
KERNEL expand_block_svd(Batch batch, char* memory) {
    if (has_failed(batch)) return;
    const Workspace work(batch, memory);
    const int first = blockIdx.y * team_count(), j = min(first + team(), work.width - 1);
    if (first >= work.width) return;
    const bool is_active = j == first + team();
    const int source = work.notes().order[j], rank = work.progress().rank;
    const bool is_rotated = source < rank;

    const Matrix J = work.matrix(work.n, rank, rank, 2 * work.n);
    const Real squares = column_squares(J, source, is_rotated);
    Scalar* x = &work.X()(0, j);
    BY_LANES(i, 0, is_active ? work.m : 0) {
        x[i] = is_rotated && i < rank ? conjugate(J(i, source)) * rsqrt(squares)
                                      : from_real(i == source);
    }
    apply_basis(work.A(), work.notes().columns, rank, x, is_active);

    const int known = work.progress().known;
    if (known == work.n || first + team_count() <= known) return;
    const bool completes = is_active && known <= j && j < work.n;
    Scalar* y = &work.Z()(0, completes ? source : 0);
    BY_LANES(i, 0, completes ? work.n : 0) y[i] = from_real(i == j);
    apply_basis(work.spare(), work.notes(1).columns, known, y, completes);
}

KERNEL store_block_svd(Batch batch, char* memory) {
    if (has_failed(batch)) return;
    const Workspace work(batch, memory);
    store_vectors(batch, work.X(), work.Z().ordered(work.notes().order), work.notes().columns);
}
