// One thread block works on one matrix, and a team of 8 threads on one column or pair of columns.
// Teams are narrower than any warp, so the code is the same at widths 32 and 64. Every thread of a
// block reaches every shuffle: a team without work runs its loops over no rows.

extern __shared__ double shared_memory[];

constexpr int TEAM = 8;
constexpr int MAX_THREADS = 512;
#define KERNEL \
    extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1)
// The start of shared memory serves the reductions over a block.
constexpr int REDUCTION_BYTES = MAX_THREADS / TEAM * sizeof(double);

DEVICE int lane() { return threadIdx.x % TEAM; }
DEVICE int team() { return threadIdx.x / TEAM; }
DEVICE int team_count() { return blockDim.x / TEAM; }

// A loop that a team shares. It is short, and unrolling would cost registers and compile time.
#define BY_LANES(i, first, end) \
    _Pragma("unroll 1") for (int i = (first) + lane(); i < (end); i += TEAM)

template <class Number> DEVICE Number exchange(Number x, int offset) {
#ifdef __HIPCC_RTC__
    return __shfl_xor(x, offset);
#else
    return __shfl_xor_sync(0xffffffffu, x, offset);
#endif
}

#if IS_COMPLEX
DEVICE Scalar exchange(Scalar x, int offset) {
    return {exchange(x.re, offset), exchange(x.im, offset)};
}
#endif

struct Sum {
    template <class Number> DEVICE Number operator()(Number a, Number b) const { return a + b; }
};
struct Largest {
    template <class Number> DEVICE Number operator()(Number a, Number b) const {
        return a < b ? b : a;
    }
};
struct Smallest {
    template <class Number> DEVICE Number operator()(Number a, Number b) const {
        return b < a ? b : a;
    }
};

// All lanes get the same bits, so they agree in whatever they decide from them.
template <class Combine, class Number> DEVICE Number over_team(Number x) {
    for (int offset = TEAM / 2; offset > 0; offset /= 2) x = Combine()(x, exchange(x, offset));
    return x;
}

// For sums, and for maxima of numbers that are not negative.
template <class Combine, class Number> DEVICE Number over_block(Number x) {
    Number* partial = reinterpret_cast<Number*>(shared_memory);
    x = over_team<Combine>(x);
    if (lane() == 0) partial[team()] = x;
    __syncthreads();
    x = 0;
    BY_LANES(i, 0, team_count()) x = Combine()(x, partial[i]);
    __syncthreads();
    return over_team<Combine>(x);
}

// Calls visit(index, is_active) with one team per index.
template <class Visit> DEVICE void by_teams(int first, int end, Visit visit) {
    for (int base = first; base < end; base += team_count()) {
        visit(min(base + team(), end - 1), base + team() < end);
    }
}

// Calls visit(index) with one thread per index.
template <class Visit> DEVICE void by_threads(int first, int end, Visit visit) {
#pragma unroll 1
    for (int index = first + threadIdx.x; index < end; index += blockDim.x) visit(index);
}

// Calls visit(i, j) for each entry. Neighbouring threads go down a column, or else along a row.
template <class Visit> DEVICE void by_entries(int rows, int cols, bool down, Visit visit) {
    const int run = down ? rows : cols;
    by_threads(0, rows * cols, [&](int index) {
        const int slow = index / run, fast = index - slow * run;
        visit(down ? fast : slow, down ? slow : fast);
    });
}

// A caller's matrix. Strides count bytes.
struct View {
    char* data;
    Long rows, cols, row_stride, col_stride;

    DEVICE Real* address(Long i, Long j = 0) const {
        return reinterpret_cast<Real*>(data + i * row_stride + j * col_stride);
    }
    DEVICE Scalar operator()(Long i, Long j) const { return read_parts(address(i, j)); }
    DEVICE void set(Long i, Long j, Scalar x) const { write_parts(address(i, j), x); }

    // Visits the entries in the order of their memory.
    template <class Visit> DEVICE void each(Visit visit) const {
        by_entries(rows, cols, max(row_stride, -row_stride) <= max(col_stride, -col_stride), visit);
    }
};

// The arrays of one call. Tables count addresses from these, so that they serve other calls too.
struct Origins {
    char* starts[4];
};

struct Placed {
    View relative;
    Long origin;

    DEVICE View in(const Origins& all) const {
        return {all.starts[origin] + Long(relative.data), relative.rows, relative.cols,
                relative.row_stride, relative.col_stride};
    }
};

// Shared memory after the reductions' room.
template <class Entry> DEVICE Entry* shared_at(int bytes = 0) {
    return reinterpret_cast<Entry*>(reinterpret_cast<char*>(shared_memory) + REDUCTION_BYTES +
                                    bytes);
}

// Calls visit(index) with a thread per index, over all thread blocks of one blockIdx.x.
template <class Visit> DEVICE void by_shared_indices(Long count, Visit visit) {
    const Long step = Long(gridDim.y) * blockDim.x;
    for (Long index = Long(blockIdx.y) * blockDim.x + threadIdx.x; index < count; index += step) {
        visit(index);
    }
}

template <class Visit> DEVICE void by_shared_entries(const View& X, Visit visit) {
    by_shared_indices(X.rows * X.cols, [&](Long index) { visit(index / X.cols, index % X.cols); });
}
