// From the caller's blocks into a vendor's tiles: measured, scaled and padded. A block with NaN or
// Inf is replaced by zeros, so that it cannot stall the driver.

KERNEL pack(Batch batch, Tiles tiles) {
    const View A = batch.A();
    const Survey found = survey(A, batch.triangle);
    const Scale scale = power_of_two(-found.exponent);
    const Real norm = given_norm(A, batch.triangle, scale);
    const Status status = admit(batch, A, found, norm);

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
