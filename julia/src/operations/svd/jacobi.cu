// The SVD of a ragged batch in one launch: one-sided Jacobi in shared memory, after Drmač and
// Veselić, one thread block per tall m×n matrix.
//
//     A P = Q R            pivoted QR, which keeps the sweeps few and stops at the numerical rank
//     A = Q Zᵀ             with Z = P Rᵀ
//     Z J = Y S            rotations J make the columns of Z orthogonal
//     A = (Q conj(J)) S Yᵀ
//
// Each column of Z lies below its column of Q, and both are rotated together.

// Brings the largest entry to 2^12, so that products of two squares stay in range in float32.
constexpr int HEADROOM = 12;

// The remaining column of largest norm.
DEVICE int find_pivot(const Note* notes, int first, int end) {
    Real largest = 0;
    BY_LANES(c, first, end) largest = fmax(largest, notes[c].norm);
    largest = over_team<Largest>(largest);
    int pivot = end;
    BY_LANES(c, first, end) {
        pivot = notes[c].norm == largest ? min(pivot, c) : pivot;
    }
    return over_team<Smallest>(pivot);
}

template <class Value> DEVICE void swap_values(Value& a, Value& b) {
    const Value old = a;
    a = b, b = old;
}

// Leaves in each note's `row` where its column came from, and returns the rank. Columns whose
// squares are `negligible` add up to ε‖A‖ at most.
DEVICE int pivoted_qr(const Matrix& A, Note* notes, Real& negligible) {
    by_threads(0, A.cols, [&](int j) { notes[j].row = j; });
    begin_elimination(A, notes);
    int rank = 0;
    for (; rank < A.cols; ++rank) {
        const int pivot = find_pivot(notes, rank, A.cols);
        const Real squares = notes[pivot].norm;
        if (rank == 0) negligible = squares * (EPSILON * EPSILON) / A.cols;
        if (squares <= negligible) break;
        __syncthreads();
        if (pivot != rank) {
            by_threads(0, A.rows, [&](int i) { swap_values(A(i, rank), A(i, pivot)); });
            if (threadIdx.x == 0) {
                swap_values(notes[rank].norm, notes[pivot].norm);
                swap_values(notes[rank].row, notes[pivot].row);
            }
            __syncthreads();
        }
        eliminate_column(A, notes, rank);
    }
    __syncthreads();
    return rank;
}

DEVICE void rotate(Scalar* x, Scalar* y, int rows, Real cosine, Scalar sine) {
    const Scalar into_x = conjugate(sine) * Real(-1);
    BY_LANES(i, 0, rows) {
        const Scalar a = x[i], b = y[i];
        x[i] = multiply_add(into_x, b, a * cosine);
        y[i] = multiply_add(sine, a, b * cosine);
    }
}

// Makes columns p and q of Z orthogonal, and returns whether they were not.
DEVICE bool rotate_pair(const Matrix& Z, const Matrix& Q, int p, int q, bool is_active,
                        Real negligible) {
    Scalar *x = &Z(0, p), *y = &Z(0, q);
    Real xx = 0, yy = 0;
    Scalar xy = from_real(0);
    BY_LANES(i, 0, is_active ? Z.rows : 0) {
        xx += abs2(x[i]), yy += abs2(y[i]), xy = multiply_add(conjugate(x[i]), y[i], xy);
    }
    xx = over_team<Sum>(xx), yy = over_team<Sum>(yy), xy = over_team<Sum>(xy);
    const Real coupling = abs2(xy), tolerance = (Z.rows + 2) * (EPSILON * EPSILON);
    if (fmin(xx, yy) <= negligible || coupling <= tolerance * xx * yy) return false;
    // From the double angle, which takes two reciprocal roots and no division.
    const Real gap = (yy - xx) * Real(0.5), inverse_radius = rsqrt(gap * gap + coupling);
    const Real cosine_squared = Real(0.5) + Real(0.5) * fabs(gap) * inverse_radius;
    const Real secant = rsqrt(cosine_squared), cosine = cosine_squared * secant;
    const Scalar sine = xy * copysign(Real(0.5) * inverse_radius * secant, gap);
    rotate(x, y, Z.rows, cosine, sine);
    if (Q.cols > 0) rotate(&Q(0, p), &Q(0, q), Q.rows, cosine, conjugate(sine));
    return true;
}

// A sweep is a round-robin tournament: in each round the pairs are disjoint. The last player sits
// still, and is a bye if the number of columns is odd. A sweep without a rotation proves every pair
// orthogonal relative to its own norms, from inner products that are formed afresh. It exempts
// columns that are `negligible`, a bound that stems from the block as it came, and those become
// zero.
DEVICE bool orthogonalize_columns(const Matrix& Z, const Matrix& Q, Real negligible, int sweeps) {
    const int pairs = (Z.cols + 1) / 2, rounds = 2 * pairs - 1;
    for (int sweep = 0; sweep < sweeps; ++sweep) {
        bool has_rotated = false;
        for (int round = 0; round < rounds; ++round) {
            by_teams(Z.cols % 2, pairs, [&](int pair, bool is_active) {
                const int ahead = round + pair, behind = round - pair;
                const int p = ahead < rounds ? ahead : ahead - rounds;
                const int q = pair == 0 ? rounds : behind < 0 ? behind + rounds : behind;
                has_rotated |= rotate_pair(Z, Q, p, q, is_active, negligible);
            });
            __syncthreads();
        }
        if (!__syncthreads_or(has_rotated)) return true;
    }
    return false;
}

// Moves each column's norm into its note. A negligible column has no direction, and the value 0.
DEVICE void normalize_columns(const Matrix& Z, Note* notes, Real negligible) {
    by_teams(0, Z.cols, [&](int j, bool is_active) {
        const Real squares = column_squares(Z, j, is_active);
        const Real norm = squares > negligible ? sqrt(squares) : 0,
                   factor = norm > 0 ? 1 / norm : 0;
        BY_LANES(i, 0, is_active ? Z.rows : 0) Z(i, j) = Z(i, j) * factor;
        if (is_active && lane() == 0) notes[j].value = norm;
    });
    __syncthreads();
}

// Repeated rotations let the norms drift, always the same way once their angles are small.
DEVICE void restore_unit_norms(const Matrix& Q) {
    by_teams(0, Q.cols, [&](int j, bool is_active) {
        const Real factor = rsqrt(column_squares(Q, j, is_active));
        BY_LANES(i, 0, is_active ? Q.rows : 0) Q(i, j) = Q(i, j) * factor;
    });
    __syncthreads();
}

KERNEL jacobi_svd(Batch batch, Long sweeps) {
    const Item& item = batch.items[blockIdx.x];
    const int m = item.A.rows, n = item.A.cols, width = max(n, int(item.X.cols));
    const Notes notes = shared_notes(width);
    const int height = shared_height(m + n);
    const Matrix A = {shared_entries(width), m, n, 1, height, nullptr};
    const Matrix Q = A.leading(item.X.cols), Z = {A.data + m, n, n, 1, height, nullptr};

    const Survey found = survey(item.A);
    if (!found.is_finite) return report(batch, NONFINITE_INPUT);
    load_scaled(A, item.A, power_of_two(HEADROOM - found.exponent));
    Real negligible = 0;
    const int rank = pivoted_qr(A, notes.of, negligible);
    by_entries(n, n, true, [&](int c, int j) {
        Z(notes.of[c].row, j) = j < rank ? triangle_entry(A, notes.of, j, c) : from_real(0);
    });
    __syncthreads();
    if (Q.cols > 0) form_basis(Q, notes.of, rank);

    if (!orthogonalize_columns(Z.leading(rank), Q, negligible, sweeps)) {
        return report(batch, NOT_CONVERGED);
    }
    normalize_columns(Z, notes.of, negligible);
    sort_columns(notes, n, width, [](Real a, Real b) { return a > b; });
    report(batch, store_values(item.values, notes, power_of_two(found.exponent - HEADROOM)));
    if (Q.cols == 0) return;

    restore_unit_norms(Q);
    const Matrix Y = Z.ordered(notes.order);
    int known = n;
    while (known > 0 && notes.of[notes.order[known - 1]].value == 0) --known;
    if (known < n) orthonormalize(Y, known, notes.of);
    store_vectors(batch, item, Q.ordered(notes.order), Y, notes.of);
}
