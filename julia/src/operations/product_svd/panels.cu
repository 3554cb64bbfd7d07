// What is done to the iteration's panels entry by entry. panels.jl and sizes.jl have the same for
// the host, and explain it. blockIdx.y shares out a large panel.

struct ScalingItem {
    View target, source;
    Long power, conjugates;
};

KERNEL scale_panels(const ScalingItem* items) {
    const ScalingItem& item = items[blockIdx.x];
    const Long highest = IS_SINGLE ? 127 : 1023;
    const int third = max(min(item.power / 3, highest), 1 - highest);
    const Real a = ldexp(Real(1), third), b = ldexp(Real(1), third + int(item.power % 3));
    by_shared_entries(item.target, [&](Long i, Long j) {
        const Scalar x = item.source(i, j) * a * a * b;
        item.target.set(i, j, item.conjugates ? conjugate(x) : x);
    });
}

struct GaussianItem {
    View target, source;
    Long first;
};

DEVICE double uniform_from(unsigned long long state) {
    state = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9ull;
    state = (state ^ (state >> 27)) * 0x94d049bb133111ebull;
    return double(((state ^ (state >> 31)) >> 11) + 1) * 0x1p-53;
}

KERNEL draw_panels(const GaussianItem* items) {
    const GaussianItem& item = items[blockIdx.x];
    by_shared_entries(item.target, [&](Long i, Long j) {
        const unsigned long long step = 0x9e3779b97f4a7c15ull, column = item.first + j + 1;
        const unsigned long long state = ((column << 33) + 2 * (i + 1)) * step;
        const double radius = sqrt(-log(uniform_from(state)) * (IS_COMPLEX ? 1 : 2));
        const double half_turns = 2 * uniform_from(state + step);
        const Real parts[] = {Real(radius * cospi(half_turns)), Real(radius * sinpi(half_turns))};
        item.target.set(i, j, read_parts(parts));
    });
}

// Calls visit(j, is_active) with one team per column, over all thread blocks of one blockIdx.x.
template <class Visit> DEVICE void by_shared_columns(Long count, Visit visit) {
    const Long step = Long(gridDim.y) * team_count();
    for (Long base = Long(blockIdx.y) * team_count(); base < count; base += step) {
        visit(min(base + team(), count - 1), base + team() < count);
    }
}

struct GaugeItem {
    View left, right;
};

#if IS_COMPLEX
DEVICE Scalar phase_of(Scalar x) { return {x.re / modulus(x), x.im / modulus(x)}; }
#else
DEVICE Scalar phase_of(Scalar x) { return copysign(Real(1), x); }
#endif

// The pivot is the first entry within √ε of its column's largest magnitude.
KERNEL turn_panels(const GaugeItem* items) {
    const View U = items[blockIdx.x].left, W = items[blockIdx.x].right;
    by_shared_columns(U.cols, [&](Long j, bool is_active) {
        const int rows = is_active ? U.rows : 0;
        Real largest = 0;
        BY_LANES(i, 0, rows) largest = fmax(largest, abs2(U(i, j)));
        const Real tied = over_team<Largest>(largest) * abs2(1 - sqrt(Real(EPSILON)));
        int row = U.rows - 1;
        BY_LANES(i, 0, rows) row = abs2(U(i, j)) >= tied ? min(row, i) : row;
        row = over_team<Smallest>(row);
        // Each lane reads only the entries that it will write.
        const bool has_pivot = is_active && row % TEAM == lane();
        const Scalar pivot = over_team<Sum>(has_pivot ? U(row, j) : from_real(0));
        const Scalar phase = tied > 0 ? phase_of(pivot) : from_real(1);
        BY_LANES(i, 0, rows) {
            const Scalar x = U(i, j) * conjugate(phase);
            U.set(i, j, i == row ? from_real(real_part(x)) : x);
        }
        BY_LANES(i, 0, is_active ? W.rows : 0) W.set(i, j, W(i, j) * phase);
    });
}

struct MeasureItem {
    View target, source;
    Long takes_norms;
    double unit;
};

KERNEL measure_panels(const MeasureItem* items) {
    const MeasureItem& item = items[blockIdx.x];
    const View X = item.source;
    const double inverse = 1 / item.unit;
    by_shared_columns(X.cols, [&](Long j, bool is_active) {
        Real largest = 0;
        double squares = 0;
        int faults = 0;
        BY_LANES(i, 0, is_active ? X.rows : 0) {
            faults |= !is_finite(X(i, j)), largest = fmax(largest, largest_part(X(i, j)));
            for (int part = 0; item.takes_norms && part <= IS_COMPLEX; ++part) {
                const double x = X.address(i, j)[part] * inverse;
                squares += x * x;
            }
        }
        largest = over_team<Largest>(largest), squares = over_team<Sum>(squares);
        if (over_team<Sum>(faults) > 0) largest = not_a_number();
        const Real size = item.takes_norms ? Real(sqrt(squares)) : largest;
        if (is_active && lane() == 0) item.target.set(0, j, from_real(size));
    });
}
