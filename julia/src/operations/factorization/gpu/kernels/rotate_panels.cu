// One round of block Jacobi, for all blocks together. A thread block takes two panels of columns:
// it forms their Gram matrix, sweeps over that once, and applies the product of the rotations.
//
// As in shared memory, a sweep without a rotation proves every pair of columns orthogonal relative
// to its own norms, from inner products that are formed afresh. Rounding in the Gram matrix can
// only misdirect a rotation, which stays unitary.

constexpr int PAIR = 2 * PANEL;

// The odd step spreads rows as well as columns over the banks.
DEVICE Matrix shared_square(int number) {
    Scalar* first = shared_at<Scalar>(PANEL * sizeof(Rotation));
    return {first + number * PAIR * (PAIR + 1), PAIR, PAIR, 1, PAIR + 1, nullptr};
}

// Each of the PANEL² threads has four entries of a square, PANEL apart.
template <class Visit> DEVICE void own_entries(Visit visit) {
#pragma unroll
    for (int e = 0; e < 4; ++e) {
        visit(e, threadIdx.x % PANEL + e % 2 * PANEL, threadIdx.x / PANEL + e / 2 * PANEL);
    }
}

KERNEL rotate_panels(Batch batch, char* memory, Long launch) {
    if (has_failed(batch)) return;
    const Workspace work(batch, memory);
    Progress& progress = work.progress();
    const Tournament order = work.panels();
    if (int(blockIdx.y) >= order.pairs || work.has_converged(launch)) return;

    const int round = int(launch) % order.rounds, rank = progress.rank;
    const int p = order.first(round, blockIdx.y), q = order.second(round, blockIdx.y);
    const auto column = [&](int c) { return (c < PANEL ? p : q) * PANEL + c % PANEL; };
    const Matrix Z = work.Z(), gram = shared_square(0), W = shared_square(1),
                 tile = shared_square(2);
    const auto load_tile = [&](int top, int end) {
        __syncthreads();
        own_entries([&](int, int i, int c) {
            tile(i, c) = top + i < end && column(c) < rank ? Z(top + i, column(c)) : from_real(0);
        });
        __syncthreads();
    };

    Scalar sums[4];
    own_entries([&](int e, int, int) { sums[e] = from_real(0); });
    for (int top = 0; top < Z.rows; top += PAIR) {
        load_tile(top, Z.rows);
#pragma unroll 4
        for (int i = 0; i < min(PAIR, Z.rows - top); ++i) {
            own_entries([&](int e, int a, int b) {
                sums[e] = multiply_add(conjugate(tile(i, a)), tile(i, b), sums[e]);
            });
        }
    }
    own_entries([&](int e, int a, int b) { gram(a, b) = sums[e], W(a, b) = from_real(a == b); });
    __syncthreads();

    const Real tolerance = progress.tolerance, negligible = progress.negligible;
    const auto is_coupled = [&](Real xx, Real yy, Real coupling) {
        return fmin(xx, yy) > negligible && coupling > tolerance * xx * yy;
    };
    if (!sweep_two_sided(gram, W, shared_at<Rotation>(), is_coupled)) return;
    if (threadIdx.x == 0) atomicMax(&progress.last_rotation, int(launch));
    restore_unit_norms(W);

    for (int top = 0, height = progress.height; top < height; top += PAIR) {
        load_tile(top, height);
        own_entries([&](int e, int, int) { sums[e] = from_real(0); });
#pragma unroll 4
        for (int k = 0; k < PAIR; ++k) {
            own_entries(
                [&](int e, int i, int c) { sums[e] = multiply_add(tile(i, k), W(k, c), sums[e]); });
        }
        own_entries([&](int e, int i, int c) {
            if (top + i < height && column(c) < rank) Z(top + i, column(c)) = sums[e];
        });
    }
}
