// Writing results to the caller's arrays: order, scale and gauge.

// Orders the first `count` columns by their notes' values. Up to `total`, the rest stay in place.
template <class Precedes>
DEVICE void sort_columns(const Notes& notes, int count, int total, Precedes precedes) {
    by_threads(0, total, [&](int j) {
        int place = j < count ? 0 : j;
        for (int i = 0; i < count && j < count; ++i) {
            const Real other = notes.columns[i].value, value = notes.columns[j].value;
            place += other == value ? i < j : precedes(other, value);
        }
        notes.order[place] = j;
    });
    __syncthreads();
}

// Of two values with one magnitude, the positive comes first.
DEVICE bool precedes_in(const Batch& batch, Real a, Real b) {
    return !batch.by_magnitude ? a < b : fabs(a) == fabs(b) ? a > b : fabs(a) > fabs(b);
}

// How many values vanish because rows or columns are empty.
DEVICE int proven_zeros(const View& A, Long triangle) {
    const auto filled_lines = [&](int lines, int length, bool are_rows) {
        Real count = 0;
        by_threads(0, lines, [&](int line) {
            const auto is_empty = [&](int k) {
                return largest_part(given_entry(A, triangle, are_rows ? line : k,
                                                are_rows ? k : line)) == 0;
            };
            int k = 0;
            while (k < length && is_empty(k)) ++k;
            count += k < length;
        });
        return int(over_block<Sum>(count));
    };
    const int m = A.rows, n = A.cols, rows = filled_lines(m, n, true);
    return min(m, n) - min(rows, filled_lines(n, m, false));
}

// Keeps the stored values apart where they are only noise. ../../cpu/zeros.jl says why, and how.
DEVICE void spread_zeros(const Batch& batch) {
    const View values = batch.values();
    const int proven = max(proven_zeros(batch.A(), batch.triangle), int(batch.is_hermitian));
    if (threadIdx.x != 0) return;
    const int count = values.rows;
    int spread = -proven;
    Real largest = 0, least = 0;
    for (int j = 0; j < count; ++j) {
        const Real size = fabs(*values.address(j));
        spread += size == 0, largest = fmax(largest, size);
        if (size > 0 && (least == 0 || size < least)) least = size;
    }
    const Real top = fmin(EPSILON / 4 * largest, least), steps = spread + 1;
    for (int j = 0; j < count && spread > 0; ++j) {
        Real* value = values.address(batch.by_magnitude ? j : count - 1 - j);
        if (*value == 0) *value = top * (spread-- / steps);
    }
}

DEVICE Status store_values(const Batch& batch, const Notes& notes, Scale unscale) {
    const View values = batch.values();
    bool overflows = false, vanishes = false;
    by_threads(0, values.rows, [&](int j) {
        const Real value = unscale(notes.columns[notes.order[j]].value);
        overflows |= !isfinite(value), vanishes |= value == 0;
        *values.address(j) = value;
    });
    if (__syncthreads_or(overflows)) return OVERFLOWED;
    if (batch.X().cols > 0 && __syncthreads_or(vanishes)) spread_zeros(batch);
    return SUCCESS;
}

// Notes the row and the phase of the first entry within √ε of its column's largest magnitude.
DEVICE void find_gauge(const Matrix& X, int first, int end, Note* notes) {
    by_teams(first, end, [&](int j, bool is_active) {
        const int rows = is_active ? X.rows : 0;
        Real largest = 0;
        BY_LANES(i, 0, rows) largest = fmax(largest, abs2(X(i, j)));
        const Real tied = over_team<Largest>(largest) * abs2(1 - sqrt(Real(EPSILON)));
        int row = X.rows - 1;
        BY_LANES(i, 0, rows) row = abs2(X(i, j)) >= tied ? min(row, i) : row;
        row = over_team<Smallest>(row);
        if (is_active && lane() == 0) {
            notes[j].row = row, notes[j].phase = X(row, j) * rsqrt(abs2(X(row, j)));
        }
    });
}

// The first `followers` columns follow the other factor's gauge, and the rest set their own.
DEVICE void store_turned(const View& target, const Matrix& X, const Note* notes, int followers) {
    target.each([&](int i, int j) {
        const Scalar x = X(i, j) * (j < followers ? notes[j].phase : conjugate(notes[j].phase));
        target.set(i, j, j >= followers && i == notes[j].row ? from_real(real_part(x)) : x);
    });
}

DEVICE void store_vectors(const Batch& batch, const Matrix& X, const Matrix& Y, Note* notes) {
    const int led_by_Y = batch.item().is_transposed ? Y.cols : 0;
    if (batch.fixes_gauge) {
        find_gauge(Y, 0, led_by_Y, notes);
        find_gauge(X, led_by_Y, X.cols, notes);
    } else {
        by_threads(0, X.cols, [&](int j) { notes[j].row = -1, notes[j].phase = from_real(1); });
    }
    __syncthreads();
    store_turned(batch.X(), X, notes, led_by_Y);
    store_turned(batch.Y(), Y, notes, Y.cols - led_by_Y);
}

// Stores an eigh whose values are in the notes, in any order.
DEVICE void store_eigenpairs(const Batch& batch, const Matrix& V, const Notes& notes,
                             int exponent) {
    const int n = V.rows;
    sort_columns(notes, n, n, [&](Real a, Real b) { return precedes_in(batch, a, b); });
    const Status stored = store_values(batch, notes, power_of_two(exponent));
    if (stored != SUCCESS) report(batch, stored);
    if (batch.X().cols > 0)
        store_vectors(batch, V.ordered(notes.order), V.leading(0), notes.columns);
}
