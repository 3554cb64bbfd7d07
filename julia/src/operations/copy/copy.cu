// A table of strided moves between two flat arrays, with a thread per entry.

struct MoveAxis {
    Long side, source, target;
};

// As in table.jl, where `first` counts from 1.
struct Move {
    Long source, target, first, count, entries, row;
    Factor factor;
};

DEVICE Real* entry_of(const View& vector, Long index) {
    return reinterpret_cast<Real*>(vector.data + index * vector.row_stride);
}

KERNEL clear_vector(View target) {
    by_shared_indices(target.rows, [&](Long i) { write_parts(entry_of(target, i), from_real(0)); });
}

// Whether each axis steps over all that the finer ones reach, so that no two entries meet.
DEVICE bool spreads_out(const MoveAxis* axes, int count) {
    for (int a = 0; a < count; ++a) {
        const Long step = max(axes[a].target, -axes[a].target);
        Long finer = 0;
        for (int b = 0; b < count; ++b) {
            const Long other = max(axes[b].target, -axes[b].target);
            if (other < step || (other == step && b < a)) finer += (axes[b].side - 1) * other;
        }
        if (axes[a].side > 1 && step <= finer) return false;
    }
    return true;
}

KERNEL move_pieces(const Move* moves, const MoveAxis* all_axes, Long count, View source,
                   View target, Long conjugates, Long adds, Long may_overlap) {
    for (Long m = blockIdx.x; m < count; m += gridDim.x) {
        const Move& own = moves[m];
        const MoveAxis* axes = all_axes + own.first - 1;
        const auto move_entry = [&](Long index) {
            Long from = own.source, to = own.target;
            for (int a = 0; a < own.count; ++a) {
                const Long place = index % axes[a].side;
                from += place * axes[a].source, to += place * axes[a].target, index /= axes[a].side;
            }
            const Scalar x = read_parts(entry_of(source, from));
            const Scalar y = own.factor.times(conjugates ? conjugate(x) : x);
            write_parts(entry_of(target, to), adds ? y + read_parts(entry_of(target, to)) : y);
        };
        if (!may_overlap || spreads_out(axes, own.count)) {
            by_shared_indices(own.entries, move_entry);
        } else if (threadIdx.x == 0) {
            for (Long index = 0; index < own.entries; ++index) move_entry(index);
        }
        __syncthreads();
    }
}
