// The workspace in which a vendor's driver sees a group: equal, column-major tiles, end to end.

// What `pack` learns of a block. The norms are those of the scaled block.
struct Measures {
    double one_norm, squares;
    Long exponent;
};

struct Tiles {
    Scalar *A, *U, *V;
    Real* values;
    int* info;
    Measures* measures;
    char* notes;
    Long rows, cols, left_cols;

    DEVICE Matrix tile(Scalar* first, Long height, Long width) const {
        return {
            first + blockIdx.x * height * width, int(height), int(width), 1, int(height), nullptr};
    }
    DEVICE Matrix own_A() const { return tile(A, rows, cols); }
    DEVICE Matrix own_basis() const { return left_cols > 0 ? tile(U, rows, left_cols) : own_A(); }
    DEVICE Real* own_values() const { return values + blockIdx.x * min(rows, cols); }
};
