// W = U Vh and P = V S Vh, with a thread per entry. blockIdx.y shares out those of a large block.

struct PolarItem {
    Placed U, Vh, values, W, P;
};

KERNEL polar_factors(const PolarItem* items, Origins origins) {
    const PolarItem& item = items[blockIdx.x];
    const View U = item.U.in(origins), Vh = item.Vh.in(origins), values = item.values.in(origins);
    const View W = item.W.in(origins), P = item.P.in(origins);
    by_shared_entries(W, [&](int i, int j) {
        Scalar sum = from_real(0);
        for (int c = 0; c < U.cols; ++c) sum = multiply_add(U(i, c), Vh(c, j), sum);
        W.set(i, j, sum);
    });
    // One triangle is mirrored, so that P is Hermitian to the last bit.
    by_shared_entries(P, [&](int i, int j) {
        if (i < j) return;
        Scalar sum = from_real(0);
        for (int c = 0; c < U.cols; ++c) {
            sum = multiply_add(conjugate(Vh(c, i)) * *values.address(c), Vh(c, j), sum);
        }
        P.set(i, j, i == j ? from_real(real_part(sum)) : sum);
        if (i != j) P.set(j, i, conjugate(sum));
    });
}
