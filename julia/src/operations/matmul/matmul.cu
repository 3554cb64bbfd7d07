// A table of products, with a thread per entry of a result. It adds that entry's terms in order.

struct ProductTerm {
    View A, B;
    Factor factor;
};

struct ProductSum {
    View C;
    Long first, count;
};

KERNEL multiply(const ProductSum* sums, const ProductTerm* terms, Long conjugates_A,
                Long conjugates_B, Long accumulates) {
    const ProductSum& own = sums[blockIdx.x];
    by_shared_entries(own.C, [&](int i, int j) {
        Scalar total = accumulates ? own.C(i, j) : from_real(0);
        for (Long t = own.first; t < own.first + own.count; ++t) {
            const ProductTerm& term = terms[t];
            if (term.factor.is_zero()) continue;
            Scalar sum = from_real(0);
            for (int k = 0; k < term.A.cols; ++k) {
                const Scalar a = term.A(i, k), b = term.B(k, j);
                sum = multiply_add(conjugates_A ? conjugate(a) : a, conjugates_B ? conjugate(b) : b,
                                   sum);
            }
            total = total + term.factor.times(sum);
        }
        own.C.set(i, j, total);
    });
}
