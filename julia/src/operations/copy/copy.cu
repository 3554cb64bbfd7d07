// A table of strided moves between two flat arrays in one launch, with a thread per entry.

struct MoveAxis {
    Long side, source, target;
};

// The entries from `begin` to `end` of a move, which has `count` axes from number `first` on. It
// is the first of so many `terms` with one target, or has 0 there if it is a later one.
struct MovePiece {
    Long source, target, first, count, begin, end, terms;
    Factor factor;
};

// For a target with gaps, which a plain fill would overwrite.
KERNEL clear_vector(View target) {
    by_shared_indices(target.rows, [&](Long i) { target.set(i, 0, from_real(0)); });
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

// Division takes several times as long with 64 bits.
DEVICE Long quotient(Long index, Long side) {
    return (index | side) >> 32 ? index / side : unsigned(index) / unsigned(side);
}

DEVICE void move_piece(const MovePiece& piece, const MoveAxis* axes, const View& source,
                       const View& target, bool conjugates, bool adds, bool is_shared) {
    const Long end = is_shared || threadIdx.x == 0 ? piece.end : 0;
    for (Long entry = piece.begin + threadIdx.x; entry < end; entry += is_shared ? blockDim.x : 1) {
        Long from = piece.source, to = piece.target, index = entry;
        for (int a = 0; a < piece.count; ++a) {
            const Long rest = quotient(index, axes[a].side), place = index - rest * axes[a].side;
            from += place * axes[a].source, to += place * axes[a].target, index = rest;
        }
        const Scalar x = source(from, 0);
        const Scalar y = piece.factor.times(conjugates ? conjugate(x) : x);
        target.set(to, 0, adds ? y + target(to, 0) : y);
    }
}

// Pieces that `may_overlap` take turns in one thread block, so that their sums keep one order.
KERNEL move_pieces(const MovePiece* pieces, const MoveAxis* all_axes, Long count, View source,
                   View target, Long conjugates, Long adds, Long may_overlap) {
    for (Long number = blockIdx.x; number < count; number += gridDim.x) {
        for (Long term = 0; term < pieces[number].terms; ++term) {
            const MovePiece& piece = pieces[number + term];
            const MoveAxis* axes = all_axes + piece.first;
            move_piece(piece, axes, source, target, conjugates, adds || term > 0,
                       !may_overlap || spreads_out(axes, piece.count));
        }
        if (may_overlap) __syncthreads();
    }
}
