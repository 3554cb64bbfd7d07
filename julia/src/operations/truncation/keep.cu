// From a block's whole factors to what a truncation keeps of them, with a thread block per factor.

// The 2-norm scale * sqrt(sum), as in rule.jl.
struct Norm {
    double scale, sum;

    DEVICE double magnitude(double factor = 1) const { return scale * (factor * sqrt(sum)); }
};

// The left factor, the values and the right factor, each with a column or a row per value.
struct KeptItem {
    Placed whole[3], kept[3];
    Long group;
};

// The powers that `absorb` needs. rule.jl has the same.
DEVICE Real share(Real value, double power) {
    if (power == 0 || power == 1) return power == 0 ? 1 : value;
    return power > 0 || value == 0 ? sqrt(value) : 1 / sqrt(value);
}

KERNEL keep_leading(const KeptItem* items, Origins origins, const int* ranks, const Norm* divisors,
                    double left_power, double right_power) {
    const KeptItem& item = items[blockIdx.x];
    const View source = item.whole[blockIdx.y].in(origins),
               target = item.kept[blockIdx.y].in(origins);
    const View values = item.whole[1].in(origins);
    const double scale = divisors[item.group].scale, root = sqrt(divisors[item.group].sum);
    const double power = blockIdx.y == 0 ? left_power : right_power;
    const int rank = ranks[blockIdx.x];
    const auto value = [&](int j) { return Real(*values.address(j) / scale / root); };
    target.each([&](int i, int j) {
        if (blockIdx.y == 1) {
            *target.address(i) = i < rank ? value(i) : 0;
        } else {
            target.set(i, j, j < rank ? source(i, j) * share(value(j), power) : from_real(0));
        }
    });
}
