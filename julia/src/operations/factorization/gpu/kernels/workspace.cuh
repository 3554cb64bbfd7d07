// The workspace of one m×n block beyond shared memory. ../block_jacobi.jl sizes it.

// What the launches tell each other of a block.
struct Progress {
    // Two columns are orthogonal if their squared cosine is within `tolerance`, or if the squares
    // of one are `negligible`.
    double tolerance, negligible;
    int exponent;       // of the scale that was taken out
    int rank;           // so many columns of Z take part
    int height;         // so many rows of [Z; J] are rotated
    int known;          // so many values are not zero
    int last_rotation;  // the last launch that has rotated anything
};

constexpr int PROGRESS_BYTES = 64, PANEL = 16;
static_assert(sizeof(Progress) <= PROGRESS_BYTES, "the progress has outgrown its room");

struct Workspace {
    char* start;
    int m, n, width;

    DEVICE Workspace(const Batch& batch, char* all)
        : start(all + batch.item().workspace), m(batch.A().rows), n(batch.A().cols),
          width(max(n, int(batch.X().cols))) {}

    DEVICE Progress& progress() const { return *reinterpret_cast<Progress*>(start); }
    DEVICE Notes notes(int set = 0) const {
        return notes_at(start + PROGRESS_BYTES + set * width * NOTE_BYTES, width);
    }
    DEVICE Matrix matrix(int entries_before, int rows, int cols, int height) const {
        Scalar* first = reinterpret_cast<Scalar*>(start + PROGRESS_BYTES + 2 * width * NOTE_BYTES);
        return {first + entries_before, rows, cols, 1, height, nullptr};
    }
    // The columns that are made orthogonal. Their rotations add up in J, which lies below.
    DEVICE Matrix Z() const { return matrix(0, n, n, 2 * n); }
    DEVICE Matrix J() const { return matrix(n, n, n, 2 * n); }
    DEVICE Matrix A() const { return matrix(2 * n * n, m, n, m); }
    // Only an SVD with vectors has these two.
    DEVICE Matrix X() const { return matrix((2 * n + m) * n, m, width, m); }
    DEVICE Matrix spare() const { return matrix((2 * n + m) * n + m * width, n, n, n); }

    DEVICE Tournament panels() const { return Tournament((progress().rank + PANEL - 1) / PANEL); }
    // Whether a whole sweep before this launch has rotated nothing. Then no later one will.
    DEVICE bool has_converged(int launch) const {
        return launch - progress().last_rotation > panels().rounds;
    }
};
