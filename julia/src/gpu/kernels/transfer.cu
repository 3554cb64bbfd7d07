// Copies between strided matrices on the device: to and from the buffer that travels to the host,
// and from a truncation's staged factors to what it keeps of them. It also fills the outputs of
// a failed block with NaN.

enum Content {
    VECTORS, VECTORS_TIMES_VALUES, VECTORS_TIMES_ROOTS, VALUES, NAN_VECTORS, NAN_VALUES
};

// Fills `target` from the leading columns of `source`, or of VALUES from its leading entries.
struct Transfer {
    View source, target;
    const Real* values;  // the block's own, which are divided by `scale` and then by `norm`
    double scale, norm;
    Long content;
    Long ascending_count;  // if not 0, so many values ascend, and are taken by descending magnitude
};

// Taking ascending values by magnitude merges two runs, one from each end. Bisects for how many of
// the first j come from the low end.
DEVICE int by_magnitude(const Real* values, int count, int j) {
    int low = 0;
    for (int most = j; low < most;) {
        const int middle = (low + most) / 2;
        if (-values[middle] > values[count - (j - middle)]) low = middle + 1;
        else most = middle;
    }
    const int high = count - 1 - (j - low);
    return -values[low] > values[high] ? low : high;
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) transfer(const Transfer* transfers) {
    const Transfer& own = transfers[blockIdx.x];
    own.target.each([&](int i, int j) {
        if (own.content >= NAN_VECTORS) {
            const Real not_a_number = sqrt(Real(-1));
            if (own.content == NAN_VALUES) *own.target.address(i) = not_a_number;
            else own.target.set(i, j, from_real(1) * not_a_number);
            return;
        }
        const int kept = own.content == VALUES ? i : j;
        const int from =
            own.ascending_count ? by_magnitude(own.values, own.ascending_count, kept) : kept;
        if (own.content == VECTORS) return own.target.set(i, j, own.source(i, from));
        const Real value = own.values[from] / own.scale / own.norm;
        if (own.content == VALUES) {
            *own.target.address(i) = value;
        } else {
            const Real share = own.content == VECTORS_TIMES_ROOTS ? sqrt(value) : value;
            own.target.set(i, j, own.source(i, from) * share);
        }
    });
}
