// Writing results to the caller's arrays: order, scale and gauge.

// Orders the first `count` columns by their notes' values. Up to `total`, the rest stay in place.
template <class Precedes>
DEVICE void sort_columns(const Notes& notes, int count, int total, Precedes precedes) {
    by_threads(0, total, [&](int j) {
        int place = j < count ? 0 : j;
        for (int i = 0; i < count && j < count; ++i) {
            const Real other = notes.of[i].value, own = notes.of[j].value;
            place += other == own ? i < j : precedes(other, own);
        }
        notes.order[place] = j;
    });
    __syncthreads();
}

// Of two values with one magnitude, the positive comes first.
DEVICE bool precedes_in(const Batch& batch, Real a, Real b) {
    return !batch.by_magnitude ? a < b : fabs(a) == fabs(b) ? a > b : fabs(a) > fabs(b);
}

DEVICE Status store_values(const View& values, const Notes& notes, Scale unscale) {
    bool overflows = false;
    by_threads(0, values.rows, [&](int j) {
        const Real value = unscale(notes.of[notes.order[j]].value);
        overflows |= !isfinite(value);
        *values.address(j) = value;
    });
    return __syncthreads_or(overflows) ? OVERFLOWED : SUCCESS;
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
    const Status stored = store_values(batch.values(), notes, power_of_two(exponent));
    if (stored != SUCCESS) report(batch, stored);
    if (batch.X().cols > 0) store_vectors(batch, V.ordered(notes.order), V.leading(0), notes.of);
}
