// The rule of rule.jl for a call that must not wait, with a thread block per group. The two are
// tested against each other. They add up squares in different orders, and weights in the same.

// The limits are those of rule.jl. One that is not set is negative.
struct CutGroup {
    double maxrank, atol, rtol, maxerror, maxrelerror, minrank, multiplet_tol;
    Long first_member, end_member, first_value, value_count;
};

// A block's values descend by magnitude, and are NaN if it has failed.
struct CutMember {
    Long block, offset, count,
        first_value;  // the offset in the spectra, and the place in its group
    double weight, most_kept;
};

struct RankedValue {
    double value, weight;
    int block, rank;  // how many its block keeps if this is the last, or 0 if it cannot be kept

    DEVICE bool precedes(const RankedValue& other) const {
        return (rank > 0) != (other.rank > 0) ? rank > 0 : value > other.value;
    }
};

// A stable merge sort, in which each value finds its own place. Returns where the result lies.
DEVICE RankedValue* sort_values(RankedValue* values, RankedValue* spare, int count) {
    for (int run = 1; run < count; run *= 2) {
        by_threads(0, count, [&](int i) {
            const RankedValue moving = values[i];
            const bool is_left = (i & run) == 0;
            const int start = i & -run, other = min(start ^ run, count);
            int low = other, high = min(other + run, count);
            while (low < high) {
                const int middle = low + (high - low) / 2;
                const bool is_before =
                    is_left ? values[middle].precedes(moving) : !moving.precedes(values[middle]);
                low = is_before ? middle + 1 : low, high = is_before ? high : middle;
            }
            spare[(start & ~run) + i - start + low - other] = moving;
        });
        __syncthreads();
        RankedValue* sorted = spare;
        spare = values, values = sorted;
    }
    return values;
}

// The `candidates` come first, and both they and the others descend. All threads agree on each
// answer.
struct Spectrum {
    const RankedValue* values;
    int count, candidates;
    bool is_weighted;

    DEVICE double largest(int first, int end) const {
        const bool spans_both = first < candidates && candidates < end;
        return first == end
                   ? 0
                   : fmax(values[first].value, values[spans_both ? candidates : first].value);
    }
    // A value always goes to the same thread, so that fewer never give a larger norm.
    DEVICE Norm norm(int first, int end) const {
        const double scale = ldexp(1.0, ilogb(fmax(largest(first, end), 0x1p-1022)));
        double sum = 0;
        by_threads(first - first % blockDim.x, end, [&](int i) {
            const double ratio = values[i].value / scale;
            sum += i < first ? 0 : values[i].weight * (ratio * ratio);
        });
        return {scale, over_block<Sum>(sum)};
    }
    // The fewest candidates that are `enough`, or all of them.
    template <class IsEnough> DEVICE int fewest(IsEnough is_enough) const {
        int low = 0, high = candidates;
        while (low < high) {
            const int middle = low + (high - low) / 2;
            is_enough(middle) ? high = middle : low = middle + 1;
        }
        return low;
    }
    DEVICE int fewest_reaching(double minrank) const {
        if (!is_weighted) return fewest([&](int kept) { return kept >= minrank; });
        int kept = 0;
        for (double total = 0; kept < candidates && total < minrank;)
            total += values[kept++].weight;
        return kept;
    }
    DEVICE int most_fitting(double maxrank) const {
        if (!is_weighted) return fewest([&](int kept) { return kept + 1 > maxrank; });
        int kept = 0;
        for (double total = 0; kept < candidates && (total += values[kept].weight) <= maxrank;)
            ++kept;
        return kept;
    }
};

DEVICE double scaled_limit(double relative, double scale) {
    return scale == 0 ? 0 : relative * scale;
}

DEVICE int protect_multiplet(int kept, int least, const Spectrum& all, double tolerance,
                             bool grows) {
    int moved = kept;
    while (0 < moved && moved < all.candidates) {
        const double larger = all.values[moved - 1].value;
        if (larger - all.values[moved].value > scaled_limit(tolerance, larger)) break;
        moved += grows ? 1 : -1;
    }
    return grows || moved >= max(least, 1) ? moved : kept;
}

DEVICE int cut_group(const Spectrum& all, const CutGroup& limits, bool grows) {
    double threshold = limits.atol, bound = limits.maxerror;
    if (limits.rtol >= 0) {
        threshold = fmax(threshold, scaled_limit(limits.rtol, all.largest(0, all.count)));
    }
    if (limits.maxrelerror >= 0) {
        const Norm total = all.norm(0, all.count);
        bound = fmax(bound, total.sum == 0 ? 0 : total.magnitude(limits.maxrelerror));
    }
    int kept = all.fewest([&](int count) {
        return all.values[count].value <= threshold ||
               (bound >= 0 && all.norm(count, all.count).magnitude() <= bound);
    });
    const int least = all.fewest_reaching(limits.minrank);
    kept = max(kept, least);
    if (limits.maxrank >= 0) kept = min(kept, all.most_fitting(limits.maxrank));
    if (limits.multiplet_tol < 0) return kept;
    return protect_multiplet(kept, least, all, limits.multiplet_tol, grows);
}

// `room` has two RankedValues for each value.
KERNEL decide_ranks(const CutGroup* groups, const CutMember* members, const Real* spectra,
                    RankedValue* room, int* ranks, Norm* divisors, Real* errors, Long is_weighted,
                    Long grows, Long normalizes) {
    const CutGroup& group = groups[blockIdx.x];
    const int count = group.value_count;
    RankedValue* values = room + 2 * group.first_value;
    bool has_failure = false;
    double candidates = 0;
    by_teams(group.first_member, group.end_member, [&](int member, bool is_active) {
        const CutMember& cut_member = members[member];
        if (is_active && lane() == 0) ranks[cut_member.block] = 0;
        BY_LANES(j, 0, is_active ? cut_member.count : 0) {
            const double value = fabs(spectra[cut_member.offset + j]);
            const bool is_candidate = isfinite(value) && j + 1 <= cut_member.most_kept;
            values[cut_member.first_value + j] = {
                isfinite(value) ? value : 0, cut_member.weight, int(cut_member.block),
                is_candidate ? j + 1 : 0};
            has_failure |= !isfinite(value), candidates += is_candidate;
        }
    });
    has_failure = __syncthreads_or(has_failure);
    candidates = over_block<Sum>(candidates);

    const Spectrum all = {sort_values(values, values + count, count), count, int(candidates),
                          is_weighted != 0};
    const int kept = cut_group(all, group, grows);
    by_threads(0, kept, [&](int i) { atomicMax(ranks + all.values[i].block, all.values[i].rank); });
    const Real error = all.norm(kept, count).magnitude();
    const Norm norm = all.norm(0, kept);
    if (threadIdx.x == 0) {
        errors[blockIdx.x] = has_failure || !isfinite(error) ? not_a_number() : error;
        divisors[blockIdx.x] = normalizes && norm.sum > 0 ? norm : Norm{1, 1};
    }
}
