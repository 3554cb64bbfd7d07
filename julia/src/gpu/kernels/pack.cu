// From the caller's blocks into a vendor's tiles: checked, scaled and padded. A block that fails
// the checks is replaced by zeros, so that it cannot stall the driver.

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) pack(Batch batch, Tiles tiles) {
    const View A = batch.items[blockIdx.x].A;
    const Survey found = survey(A);
    const Scale scale = power_of_two(-found.exponent);
    const Real norm = one_norm(A.rows, A.cols, [&](int i, int j) { return scale(A(i, j)); });
    Status status = found.is_finite ? SUCCESS : NONFINITE_INPUT;
    if (status == SUCCESS && batch.family == EIGH) {
        const Real defect = one_norm(A.rows, A.cols, [&](int i, int j) {
            return scale(A(i, j)) - conjugate(scale(A(j, i)));
        });
        if (defect > sqrt(Real(EPSILON)) * norm) status = NOT_HERMITIAN;
    }

    const Matrix tile = tiles.own_A();
    Real squares = 0;
    by_entries(tile.rows, tile.cols, true, [&](int i, int j) {
        const bool is_inside = status == SUCCESS && i < A.rows && j < A.cols;
        tile(i, j) = is_inside ? problem_entry(A, batch.family, scale, i, j) : from_real(0);
        squares += abs2(tile(i, j));
    });
    squares = over_block<Sum>(squares);
    // Zeros would mix with the block's own null space. These values lie above all of the block's.
    if (batch.family == EIGH) {
        const Scalar padding = from_real(squares > 0 ? 2 * sqrt(squares) : 1);
        by_threads(A.cols, tile.cols, [&](int j) { tile(j, j) = padding; });
    }
    if (threadIdx.x == 0) {
        tiles.measures[blockIdx.x] = {norm, squares, found.exponent};
        tiles.info[blockIdx.x] = 0;
    }
    report(batch, status);
}
