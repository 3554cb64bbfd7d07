// Householder QR by one thread block: A = Q R, with a real diagonal of R that is not negative.
//
// Reflector j is H = I - weight v vᴴ, where v is column j from the diagonal down, with `head` in
// place of its first entry. It leaves phase * norm on the diagonal, and the phase moves into Q.
// Between steps, the `norm` of each remaining column is the sum of its squares below the rows done.

DEVICE Real column_squares(const Matrix& A, int j, bool is_active) {
    Real squares = 0;
    BY_LANES(i, 0, is_active ? A.rows : 0) squares += abs2(A(i, j));
    return over_team<Sum>(squares);
}

DEVICE void begin_elimination(const Matrix& A, Note* notes) {
    by_teams(0, A.cols, [&](int j, bool is_active) {
        const Real squares = column_squares(A, j, is_active);
        if (is_active && lane() == 0) notes[j].norm = squares;
    });
    __syncthreads();
}

// Clears column j below the diagonal, and leaves row j of R to the right of it. Beyond shared
// memory a thread needs several loads IN_FLIGHT, to hide their latency.
template <int IN_FLIGHT = 1> DEVICE void eliminate_column(const Matrix& A, Note* notes, int j) {
    const Scalar first = A(j, j);
    const bool reflects = notes[j].norm > SAFE_MINIMUM;
    const Real norm = reflects ? sqrt(notes[j].norm) : 0, size = modulus(first);
    const Scalar sign = size > SAFE_MINIMUM ? first * (1 / size) : from_real(1);
    const Scalar head = sign * (size + norm), phase = reflects ? sign * Real(-1) : from_real(1);
    const Real weight = reflects ? 1 / (norm * (norm + size)) : 0;
    by_teams(j + 1, A.cols, [&](int c, bool is_active) {
        const int rows = is_active ? A.rows : 0;
        Scalar overlap = from_real(0);
#pragma unroll IN_FLIGHT
        for (int i = j + lane(); i < rows; i += TEAM) {
            overlap = multiply_add(conjugate(i == j ? head : A(i, j)), A(i, c), overlap);
        }
        const Scalar step = over_team<Sum>(overlap) * -weight;
        Real squares = 0;
        BY_LANES(i, j, rows) {
            const Scalar x = multiply_add(i == j ? head : A(i, j), step, A(i, c));
            A(i, c) = i == j ? x * conjugate(phase) : x;
            squares += i == j ? 0 : abs2(x);
        }
        squares = over_team<Sum>(squares);
        if (is_active && lane() == 0) notes[c].norm = squares;
    });
    __syncthreads();
    // Nothing reads this note before the next barrier.
    if (threadIdx.x == 0) {
        notes[j].head = head, notes[j].phase = phase, notes[j].weight = weight,
        notes[j].norm = norm;
    }
}

template <int IN_FLIGHT = 1> DEVICE void triangularize(const Matrix& A, Note* notes) {
    begin_elimination(A, notes);
    for (int j = 0; j < min(A.rows, A.cols); ++j) eliminate_column<IN_FLIGHT>(A, notes, j);
    __syncthreads();
}

DEVICE Scalar triangle_entry(const Matrix& A, const Note* notes, int i, int j) {
    return i < j ? A(i, j) : from_real(i == j ? notes[j].norm : 0);
}

// Overwrites Q, whose first `count` columns hold reflectors, with their product's leading columns.
DEVICE void form_basis(const Matrix& Q, const Note* notes, int count) {
    by_entries(Q.rows, Q.cols - count, true,
               [&](int i, int c) { Q(i, count + c) = from_real(i == count + c); });
    __syncthreads();
    for (int j = count - 1; j >= 0; --j) {
        const Scalar head = notes[j].head;
        const Real weight = notes[j].weight;
        // Row j of the later columns still holds R, and counts as zero.
        by_teams(j + 1, Q.cols, [&](int c, bool is_active) {
            const int rows = is_active ? Q.rows : 0;
            Scalar overlap = from_real(0);
            BY_LANES(i, j + 1, rows) {
                overlap = multiply_add(conjugate(Q(i, j)), Q(i, c), overlap);
            }
            const Scalar step = over_team<Sum>(overlap) * -weight;
            BY_LANES(i, j + 1, rows) {
                Q(i, c) = multiply_add(Q(i, j), step, Q(i, c));
            }
            if (is_active && lane() == 0) Q(j, c) = head * step;
        });
        __syncthreads();
        const Scalar phase = notes[j].phase, step = conjugate(head) * phase * -weight;
        by_threads(j, Q.rows, [&](int i) {
            Q(i, j) = i == j ? multiply_add(head, step, phase) : Q(i, j) * step;
        });
        __syncthreads();
    }
}

// One team makes `x` into Q x, where the first `count` columns of A hold the reflectors of Q. A
// lane keeps to its own rows, so it needs no barrier.
DEVICE void apply_basis(const Matrix& A, const Note* notes, int count, Scalar* x, bool is_active) {
    const int rows = is_active ? A.rows : 0;
    for (int j = count - 1; j >= 0; --j) {
        const int top = j + (lane() - j % TEAM + TEAM) % TEAM;
        const Scalar head = notes[j].head;
        if (top == j && is_active) x[j] = x[j] * notes[j].phase;
        Scalar overlap = from_real(0);
#pragma unroll 4
        for (int i = top; i < rows; i += TEAM) {
            overlap = multiply_add(conjugate(i == j ? head : A(i, j)), x[i], overlap);
        }
        const Scalar step = over_team<Sum>(overlap) * -notes[j].weight;
#pragma unroll 1
        for (int i = top; i < rows; i += TEAM) {
            x[i] = multiply_add(i == j ? head : A(i, j), step, x[i]);
        }
    }
}

// Makes all columns of X orthonormal. Each of the first `known` moves only as far as the ones
// before it demand; the others are not read.
DEVICE void orthonormalize(const Matrix& X, int known, Note* notes) {
    triangularize(X.leading(known), notes);
    form_basis(X, notes, known);
}
