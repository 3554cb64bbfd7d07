// The steps before and after the rotations of one-sided Jacobi, after Drmač and Veselić, for a tall
// m×n matrix:
//
//     A P = Q R            pivoted QR, which keeps the sweeps few and stops at the numerical rank
//     A = Q Zᵀ             with Z = P Rᵀ
//     Z J = Y S            rotations J make the columns of Z orthogonal
//     A = (Q conj(J)) S Yᵀ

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
template <int IN_FLIGHT = 1>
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
        eliminate_column<IN_FLIGHT>(A, notes, rank);
    }
    __syncthreads();
    return rank;
}

DEVICE void transpose_triangle(const Matrix& Z, const Matrix& A, const Note* notes, int rank) {
    by_entries(Z.rows, Z.cols, true, [&](int c, int j) {
        Z(notes[c].row, j) = j < rank ? triangle_entry(A, notes, j, c) : from_real(0);
    });
    __syncthreads();
}

// The squared cosine up to which two columns of this length count as orthogonal.
DEVICE Real orthogonal_within(int rows) { return (rows + 2) * (EPSILON * EPSILON); }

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

// Orders `width` columns, stores the values of Z, and returns how many are not zero.
DEVICE int take_values(const Batch& batch, const Matrix& Z, const Notes& notes, int width,
                       Real negligible, int exponent) {
    normalize_columns(Z, notes.columns, negligible);
    sort_columns(notes, Z.cols, width, [](Real a, Real b) { return a > b; });
    report(batch, store_values(batch, notes, power_of_two(exponent)));
    int known = Z.cols;
    while (known > 0 && notes.columns[notes.order[known - 1]].value == 0) --known;
    return known;
}
