// What the host hands to the kernels (../records.jl is the other side), and their own matrices.

enum Status { SUCCESS, NONFINITE_INPUT, OVERFLOWED, NOT_HERMITIAN, NOT_CONVERGED };
enum Triangle { BOTH_TRIANGLES, LOWER_TRIANGLE, UPPER_TRIANGLE };

// One block, as A = X diag(values) Yᵀ. A wide SVD and an LQ come transposed, and then Y is the
// caller's left factor. A factor that is not wanted has no columns.
struct Item {
    Placed A, X, Y, values;
    Long is_transposed, group;
    Long workspace;  // where its own begins, in bytes, if it lies beyond shared memory
};

// How far a block is from Hermitian. ../../batch.jl defines it, and the host judges it.
struct Asymmetry {
    double defect, rounding;
};

// The blocks of one launch, one per blockIdx.x.
struct Batch {
    const Item* items;
    int* status;
    Asymmetry* asymmetries;  // only for Hermitian blocks, from both triangles
    Origins origins;
    Long is_hermitian, by_magnitude, fixes_gauge, triangle;

    DEVICE const Item& item() const { return items[blockIdx.x]; }
    DEVICE View A() const { return item().A.in(origins); }
    DEVICE View X() const { return item().X.in(origins); }
    DEVICE View Y() const { return item().Y.in(origins); }
    DEVICE View values() const { return item().values.in(origins); }
};

// A matrix in shared memory or workspace. Steps count elements.
struct Matrix {
    Scalar* data;
    int rows, cols, row_step, col_step;
    const int* order;  // null, or where each column lies

    DEVICE Scalar& operator()(int i, int j) const {
        return data[i * row_step + (order ? order[j] : j) * col_step];
    }
    DEVICE Matrix leading(int count) const {
        return {data, rows, count, row_step, col_step, order};
    }
    DEVICE Matrix ordered(const int* by) const {
        return {data, rows, cols, row_step, col_step, by};
    }
};

// What the algorithms keep about each column.
struct Note {
    Scalar head, phase;
    Real weight, norm, value;
    int row;
};

// A note and an int per column, which is how the host sizes them.
constexpr int NOTE_BYTES = 80;
static_assert(sizeof(Note) + sizeof(int) <= NOTE_BYTES, "a note has outgrown its room");

struct Notes {
    Note* columns;
    int* order;
};

DEVICE Notes notes_at(char* memory, int count) {
    return {reinterpret_cast<Note*>(memory), reinterpret_cast<int*>(memory + count * sizeof(Note))};
}

// Shared memory holds the reductions' room, `count` notes, and then a matrix.
DEVICE Notes shared_notes(int count) { return notes_at(shared_at<char>(), count); }
DEVICE Scalar* shared_entries(int count) { return shared_at<Scalar>(count * NOTE_BYTES); }

// An odd number of teams' widths, so that neighbouring teams use different banks.
DEVICE int shared_height(int rows) { return ((rows + TEAM - 1) / TEAM | 1) * TEAM; }

DEVICE void report(const Batch& batch, int status) {
    if (threadIdx.x == 0) batch.status[blockIdx.x] = status;
}

// The answer is the same for all threads, even while another thread block reports. NOT_HERMITIAN
// only asks the host to judge the block's asymmetry.
DEVICE bool has_failed(const Batch& batch) {
    const int status = batch.status[blockIdx.x];
    return __syncthreads_or(status != SUCCESS && status != NOT_HERMITIAN);
}
