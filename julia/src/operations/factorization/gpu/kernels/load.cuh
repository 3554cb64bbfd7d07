// Reading a caller's block.

struct Survey {
    bool is_finite;
    int exponent;  // of the largest entry; dividing by it keeps all squares in range
};

// An entry of the block that the caller means: one triangle stands for its mirror image too.
DEVICE Scalar given_entry(const View& A, Long triangle, int i, int j) {
    if (triangle == BOTH_TRIANGLES) return A(i, j);
    if (i == j) return from_real(real_part(A(i, i)));
    return (i > j) == (triangle == LOWER_TRIANGLE) ? A(i, j) : conjugate(A(j, i));
}

DEVICE Survey survey(const View& A, Long triangle = BOTH_TRIANGLES) {
    Real largest = 0;
    bool is_tainted = false;
    A.each([&](int i, int j) {
        const Scalar x = given_entry(A, triangle, i, j);
        is_tainted |= !is_finite(x);
        largest = fmax(largest, largest_part(x));
    });
    if (__syncthreads_or(is_tainted)) return {false, 0};
    largest = over_block<Largest>(largest);
    return {true, largest > 0 ? ilogb(largest) : 0};
}

// Brings the largest entry to 2^12, so that products of two squares stay in range in float32.
constexpr int HEADROOM = 12;

DEVICE void load_scaled(const Matrix& target, const View& A, Scale scale) {
    A.each([&](int i, int j) { target(i, j) = scale(A(i, j)); });
    __syncthreads();
}

// An entry of what is factored, which may be the block's Hermitian part.
DEVICE Scalar problem_entry(const View& A, const Batch& batch, Scale scale, int i, int j) {
    const Scalar x = scale(given_entry(A, batch.triangle, i, j));
    if (!batch.is_hermitian || batch.triangle != BOTH_TRIANGLES) return x;
    return (x + conjugate(scale(A(j, i)))) * Real(0.5);
}

template <class Entry> DEVICE Real one_norm(int rows, int cols, Entry entry) {
    Real largest = 0;
    by_teams(0, cols, [&](int j, bool is_active) {
        Real sum = 0;
        BY_LANES(i, 0, is_active ? rows : 0) sum += sqrt(abs2(entry(i, j)));
        largest = fmax(largest, over_team<Sum>(sum));
    });
    return over_block<Largest>(largest);
}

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

DEVICE Real given_norm(const View& A, Long triangle, Scale scale) {
    return one_norm(A.rows, A.cols,
                    [&](int i, int j) { return scale(given_entry(A, triangle, i, j)); });
}

// The status that a block has earned as input. `norm` is as for `measure_asymmetry`.
DEVICE Status admit(const Batch& batch, const View& A, Survey found, Real norm) {
    const Status status = found.is_finite ? SUCCESS : NONFINITE_INPUT;
    if (!batch.is_hermitian || batch.triangle != BOTH_TRIANGLES) return status;
    const Asymmetry asymmetry =
        found.is_finite ? measure_asymmetry(A, found.exponent, norm) : Asymmetry{0, 0};
    if (threadIdx.x == 0) batch.asymmetries[blockIdx.x] = asymmetry;
    return asymmetry.defect > 0 ? NOT_HERMITIAN : status;
}
