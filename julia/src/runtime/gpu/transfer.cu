// Copies between strided matrices on the device: to and from the buffer that travels to the host,
// and from staged factors to what a truncation keeps of them.

// Where the source is smaller than the target, the rest gets the filler: zeros, or NaN.
struct Transfer {
    View source, target;
    Long is_real;
    // Unless null, column j is multiplied by (values[j] / scale / norm)^power, or for real entries
    // row i is that number itself.
    const Real* values;
    double scale, norm, power, filler;
};

// The powers that `absorb` needs. ../../operations/truncation/rule.jl has the same.
DEVICE Real share(Real value, double power) {
    if (power == 0 || power == 1) return power == 0 ? 1 : value;
    return power > 0 || value == 0 ? sqrt(value) : 1 / sqrt(value);
}

KERNEL transfer(const Transfer* transfers) {
    const Transfer& own = transfers[blockIdx.x];
    const auto value = [&](int j) { return Real(own.values[j] / own.scale / own.norm); };
    own.target.each([&](int i, int j) {
        const bool is_inside = i < own.source.rows && j < own.source.cols;
        if (own.is_real) {
            *own.target.address(i, j) =
                !is_inside ? own.filler : own.values ? value(i) : *own.source.address(i, j);
        } else if (!is_inside) {
            own.target.set(i, j, from_real(1) * Real(own.filler));
        } else {
            own.target.set(i, j, own.source(i, j) * (own.values ? share(value(j), own.power) : 1));
        }
    });
}
