// For a call that does not wait: what the host would do with the status words.

// ../../hermitian.jl has the same verdict, and says why.
DEVICE bool is_only_noise(const Batch& batch, double noise_ulps) {
    double rounding = 0;
    by_threads(0, gridDim.x, [&](int other) {
        if (batch.items[other].group != batch.item().group) return;
        rounding = fmax(rounding, batch.asymmetries[other].rounding);
    });
    return batch.asymmetries[blockIdx.x].defect <= noise_ulps * over_block<Largest>(rounding);
}

KERNEL fill_failed(Batch batch, double noise_ulps) {
    const int status = batch.status[blockIdx.x];
    if (status == SUCCESS || (status == NOT_HERMITIAN && is_only_noise(batch, noise_ulps))) return;
    const View X = batch.X(), Y = batch.Y(), values = batch.values();
    X.each([&](int i, int j) { X.set(i, j, from_real(1) * not_a_number()); });
    Y.each([&](int i, int j) { Y.set(i, j, from_real(1) * not_a_number()); });
    by_threads(0, values.rows, [&](int j) { *values.address(j) = not_a_number(); });
}
