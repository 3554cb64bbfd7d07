// From the caller's blocks into a vendor's tiles: measured, scaled and padded. A block with NaN or
// Inf is replaced by zeros, so that it cannot stall the driver.

// `norm` is the 1-norm of the finite block A, once that is divided by 2^exponent.
DEVICE Asymmetry measure_asymmetry(const View& A, int exponent, Real norm) {
    const Scale scale = power_of_two(-exponent);
    const auto skew = [&](int i, int j) { return scale(A(i, j)) - conjugate(scale(A(j, i))); };
    const bool is_hermitian = one_norm(A.rows, A.cols, skew) <= sqrt(Real(EPSILON)) * norm;
    Real defect = 0, largest = 0;
    A.each([&](int i, int j) {
        defect = fmax(defect, abs2(skew(i, j))), largest = fmax(largest, abs2(scale(A(i, j))));
    });
    defect = sqrt(over_block<Largest>(defect));
    largest = sqrt(over_block<Largest>(largest));
    return {is_hermitian ? 0 : ldexp(double(defect), exponent),
            ldexp(double(largest) * EPSILON, exponent)};
}

KERNEL pack(Batch batch, Tiles tiles) {
    const View A = batch.items[blockIdx.x].A;
    const Survey found = survey(A, batch.triangle);
    const Scale scale = power_of_two(-found.exponent);
    const Real norm = one_norm(
        A.rows, A.cols, [&](int i, int j) { return scale(given_entry(A, batch.triangle, i, j)); });
    Status status = found.is_finite ? SUCCESS : NONFINITE_INPUT;
    if (batch.is_hermitian && batch.triangle == BOTH_TRIANGLES) {
        const Asymmetry asymmetry =
            found.is_finite ? measure_asymmetry(A, found.exponent, norm) : Asymmetry{0, 0};
        if (threadIdx.x == 0) batch.asymmetries[blockIdx.x] = asymmetry;
        if (asymmetry.defect > 0) status = NOT_HERMITIAN;
    }

    const Matrix tile = tiles.own_A();
    Real squares = 0;
    by_entries(tile.rows, tile.cols, true, [&](int i, int j) {
        const bool is_inside = found.is_finite && i < A.rows && j < A.cols;
        tile(i, j) = is_inside ? problem_entry(A, batch, scale, i, j) : from_real(0);
        squares += abs2(tile(i, j));
    });
    squares = over_block<Sum>(squares);
    // Zeros would mix with the block's own null space. These values lie above all of the block's.
    if (batch.is_hermitian) {
        const Scalar padding = from_real(squares > 0 ? 2 * sqrt(squares) : 1);
        by_threads(A.cols, tile.cols, [&](int j) { tile(j, j) = padding; });
    }
    if (threadIdx.x == 0) {
        tiles.measures[blockIdx.x] = {norm, squares, found.exponent};
        tiles.info[blockIdx.x] = 0;
    }
    report(batch, status);
}
