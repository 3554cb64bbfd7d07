// The QR of a ragged batch in one launch, in shared memory. No vendor batches the forming of Q.

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) householder_qr(Batch batch) {
    const Item& item = batch.items[blockIdx.x];
    const int m = item.A.rows, n = item.A.cols;
    Note* notes = shared_notes(n).of;
    const Matrix A = {shared_entries(n), m, n, 1, shared_height(m), nullptr};

    const Survey found = survey(item.A);
    if (!found.is_finite) return report(batch, NONFINITE_INPUT);
    load_scaled(A, item.A, power_of_two(-found.exponent));
    triangularize(A, notes);
    report(batch, store_triangle(item.Y, power_of_two(found.exponent),
                                 [&](int i, int j) { return triangle_entry(A, notes, i, j); }));
    form_basis(A.leading(item.X.cols), notes, item.X.cols);
    item.X.each([&](int i, int j) { item.X.set(i, j, A(i, j)); });
}
