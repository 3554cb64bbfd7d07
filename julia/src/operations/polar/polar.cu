// W = U Vh and P = V S Vh, with a thread per entry. blockIdx.y shares out those of a large block.

struct PolarItem {
    View U, Vh, values, W, P;
};

KERNEL polar_factors(const PolarItem* items) {
    const PolarItem& own = items[blockIdx.x];
    by_shared_entries(own.W, [&](int i, int j) {
        Scalar sum = from_real(0);
        for (int c = 0; c < own.U.cols; ++c) sum = multiply_add(own.U(i, c), own.Vh(c, j), sum);
        own.W.set(i, j, sum);
    });
    // One triangle is mirrored, so that P is Hermitian to the last bit.
    by_shared_entries(own.P, [&](int i, int j) {
        if (i < j) return;
        Scalar sum = from_real(0);
        for (int c = 0; c < own.U.cols; ++c) {
            sum = multiply_add(conjugate(own.Vh(c, i)) * *own.values.address(c), own.Vh(c, j), sum);
        }
        own.P.set(i, j, i == j ? from_real(real_part(sum)) : sum);
        if (i != j) own.P.set(j, i, conjugate(sum));
    });
}
