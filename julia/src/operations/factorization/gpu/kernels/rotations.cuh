// What the Jacobi methods share: plane rotations, their order, and a two-sided sweep.

// It makes (x, y) into (cosine x - conj(sine) y, sine x + cosine y).
struct Rotation {
    Scalar sine;
    Real cosine;

    DEVICE void apply(Scalar& x, Scalar& y) const {
        const Scalar a = x, b = y;
        x = multiply_add(conjugate(sine) * Real(-1), b, a * cosine);
        y = multiply_add(sine, a, b * cosine);
    }
    DEVICE Rotation conjugated() const { return {conjugate(sine), cosine}; }
};

// The smaller rotation that makes [xx xy; conj(xy) yy] diagonal. It comes from the double angle,
// which takes two reciprocal roots and no division.
DEVICE Rotation diagonalizing(Real xx, Real yy, Scalar xy) {
    const Real gap = (yy - xx) * Real(0.5), inverse_radius = rsqrt(gap * gap + abs2(xy));
    const Real cosine_squared = Real(0.5) + Real(0.5) * fabs(gap) * inverse_radius;
    const Real secant = rsqrt(cosine_squared);
    return {xy * copysign(Real(0.5) * inverse_radius * secant, gap), cosine_squared * secant};
}

// A sweep is a round-robin tournament: in each round the pairs are disjoint. The last player sits
// still, in pair 0, and is a bye if the number of players is odd.
struct Tournament {
    int pairs, rounds;

    DEVICE explicit Tournament(int players) : pairs((players + 1) / 2), rounds(2 * pairs - 1) {}
    DEVICE int first(int round, int pair) const {
        return round + pair < rounds ? round + pair : round + pair - rounds;
    }
    DEVICE int second(int round, int pair) const {
        return pair == 0 ? rounds : round < pair ? round - pair + rounds : round - pair;
    }
};

// Repeated rotations let the norms drift, always the same way once their angles are small.
DEVICE void restore_unit_norms(const Matrix& Q) {
    by_teams(0, Q.cols, [&](int j, bool is_active) {
        const Real factor = rsqrt(column_squares(Q, j, is_active));
        BY_LANES(i, 0, is_active ? Q.rows : 0) Q(i, j) = Q(i, j) * factor;
    });
    __syncthreads();
}

// One sweep of H ← Jᴴ H J and V ← V J on a Hermitian H of even side, over the pairs for which
// is_coupled(xx, yy, |xy|²). Returns whether there was one. `turns` has room for a round.
template <class IsCoupled>
DEVICE bool sweep_two_sided(const Matrix& H, const Matrix& V, Rotation* turns,
                            IsCoupled is_coupled) {
    const Tournament order(H.cols);
    bool has_rotated = false;
    for (int round = 0; round < order.rounds; ++round) {
        bool rotates = false;
        by_threads(0, order.pairs, [&](int pair) {
            const int p = order.first(round, pair), q = order.second(round, pair);
            const Real xx = real_part(H(p, p)), yy = real_part(H(q, q));
            const Scalar xy = H(p, q);
            turns[pair] = {from_real(0), 1};
            if (!is_coupled(xx, yy, abs2(xy))) return;
            const Rotation turn = turns[pair] = diagonalizing(xx, yy, xy);
            const Real shift = real_part(conjugate(turn.sine) * xy) / turn.cosine;
            H(p, p) = from_real(xx - shift), H(q, q) = from_real(yy + shift);
            H(p, q) = H(q, p) = from_real(0);
            rotates = true;
        });
        if (!__syncthreads_or(rotates)) continue;
        has_rotated = true;
        // A thread takes the 2×2 piece where two pairs meet, and mirrors it.
        by_entries(order.pairs, order.pairs, true, [&](int across, int down) {
            if (across <= down) return;
            const int i = order.first(round, across), k = order.second(round, across);
            const int p = order.first(round, down), q = order.second(round, down);
            Scalar ip = H(i, p), iq = H(i, q), kp = H(k, p), kq = H(k, q);
            const Rotation right = turns[down], left = turns[across].conjugated();
            right.apply(ip, iq), right.apply(kp, kq), left.apply(ip, kp), left.apply(iq, kq);
            H(i, p) = ip, H(i, q) = iq, H(k, p) = kp, H(k, q) = kq;
            H(p, i) = conjugate(ip), H(q, i) = conjugate(iq);
            H(p, k) = conjugate(kp), H(q, k) = conjugate(kq);
        });
        by_entries(V.rows, order.pairs, true, [&](int i, int pair) {
            turns[pair].apply(V(i, order.first(round, pair)), V(i, order.second(round, pair)));
        });
        __syncthreads();
    }
    return has_rotated;
}
