// Vendors' drivers have been seen to report success and return wrong vectors, so each result is
// held to the accuracy contract, as it lies in the caller's arrays. The contract's 1-norms are
// maxima over columns: a team checks a column, and blockIdx.y shares out those of a large block.

// Whether the 1-norm of the column with these entries is at most `bound`. NaN is not.
template <class Entry> DEVICE bool is_within(Real bound, int rows, Entry entry) {
    Real sum = 0;
    BY_LANES(i, 0, rows) sum += sqrt(abs2(entry(i)));
    return over_team<Sum>(sum) <= bound;
}

DEVICE bool is_orthonormal(const View& X, int j, Real bound) {
    return is_within(bound, j < X.cols ? X.cols : 0, [&](int c) {
        Scalar sum = from_real(0);
        for (int i = 0; i < X.rows; ++i) sum = multiply_add(conjugate(X(i, c)), X(i, j), sum);
        return sum - from_real(c == j);
    });
}

// Against the caller's block, which no driver has seen, and with the norm that `pack` took from it.
DEVICE bool reconstructs(const Batch& batch, Scale scale, int j, Real bound) {
    const View A = batch.A(), X = batch.X(), Y = batch.is_hermitian ? X : batch.Y();
    const View values = batch.values();
    const bool has_values = values.rows > 0;
    const int count = min(A.rows, A.cols);
    return is_within(bound, j < A.cols ? A.rows : 0, [&](int i) {
        Scalar sum = from_real(0);
        for (int c = 0; c < count; ++c) {
            const Scalar y = batch.is_hermitian ? conjugate(Y(j, c)) : Y(j, c);
            const Scalar weighted = has_values ? y * scale(*values.address(c)) : scale(y);
            sum = multiply_add(X(i, c), weighted, sum);
        }
        return sum - problem_entry(A, batch, scale, i, j);
    });
}

// Without vectors, what can be checked is that the values have the block's Frobenius norm.
DEVICE bool has_norm(const View& values, Scale scale, Real squares, Real bound) {
    Real sum = 0;
    by_threads(0, values.rows, [&](int j) { sum += abs2(scale(*values.address(j))); });
    return fabs(sqrt(over_block<Sum>(sum)) - sqrt(squares)) <= bound * sqrt(squares);
}

KERNEL verify(Batch batch, Tiles tiles, double tolerance) {
    if (has_failed(batch)) return;
    const Measures measures = tiles.measures[blockIdx.x];
    const Scale scale = power_of_two(-measures.exponent);
    const Real bound = tolerance * max(batch.A().rows, batch.A().cols);
    bool passes;
    if (batch.X().cols == 0) {
        passes = has_norm(batch.values(), scale, measures.squares, bound);
    } else {
        const int j = blockIdx.y * team_count() + team();
        passes = reconstructs(batch, scale, j, bound * measures.one_norm);
        passes &= is_orthonormal(batch.X(), j, bound);
        if (batch.values().rows > 0) passes &= is_orthonormal(batch.Y(), j, bound);
    }
    if (__syncthreads_or(!passes)) report(batch, NOT_CONVERGED);
}
