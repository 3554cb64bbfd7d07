// A table of products in one launch. A thread block takes a tile of a result, and adds its terms in
// order. Tiles are small, since most products are.

struct ProductTerm {
    Placed A, B;
    Factor factor;
};

struct ProductSum {
    Placed C;
    Long first, count;
};

struct ProductTile {
    Long sum, top, left;
};

// Each of the TEAM² threads has four entries of a tile, TEAM apart.
constexpr int PRODUCT_TILE = 2 * TEAM;

template <class Visit> DEVICE void own_tile_entries(Visit visit) {
#pragma unroll
    for (int e = 0; e < 4; ++e) visit(e, team() + e / 2 * TEAM, lane() + e % 2 * TEAM);
}

// The odd step spreads rows as well as columns over the banks.
DEVICE Scalar& staged(int factor, int i, int k) {
    return shared_at<Scalar>()[(factor * PRODUCT_TILE + i) * (PRODUCT_TILE + 1) + k];
}

// Neighbouring threads read neighbouring entries, whichever way X lies.
DEVICE void stage(int factor, const View& X, Long top, Long left, bool conjugates) {
    const bool goes_down = max(X.row_stride, -X.row_stride) < max(X.col_stride, -X.col_stride);
    own_tile_entries([&](int, int slow, int fast) {
        const int i = goes_down ? fast : slow, k = goes_down ? slow : fast;
        const Scalar x =
            top + i < X.rows && left + k < X.cols ? X(top + i, left + k) : from_real(0);
        staged(factor, i, k) = conjugates ? conjugate(x) : x;
    });
}

// B comes transposed, so that both factors are read alike.
KERNEL multiply(const ProductTile* tiles, Long count, const ProductSum* sums,
                const ProductTerm* terms, Origins origins, Long conjugates_A, Long conjugates_B,
                Long accumulates) {
    for (Long number = blockIdx.x; number < count; number += gridDim.x) {
        const ProductTile tile = tiles[number];
        const ProductSum& product_sum = sums[tile.sum];
        const View C = product_sum.C.in(origins);
        const auto is_inside = [&](int i, int j) {
            return tile.top + i < C.rows && tile.left + j < C.cols;
        };
        Scalar totals[4], parts[4];
        own_tile_entries([&](int e, int i, int j) {
            totals[e] =
                accumulates && is_inside(i, j) ? C(tile.top + i, tile.left + j) : from_real(0);
        });
        for (const ProductTerm* term = terms + product_sum.first;
             term < terms + product_sum.first + product_sum.count; ++term) {
            if (term->factor.is_zero()) continue;
            own_tile_entries([&](int e, int, int) { parts[e] = from_real(0); });
            for (Long done = 0, depth = term->A.relative.cols; done < depth; done += PRODUCT_TILE) {
                stage(0, term->A.in(origins), tile.top, done, conjugates_A);
                stage(1, term->B.in(origins), tile.left, done, conjugates_B);
                __syncthreads();
#pragma unroll 4
                for (int k = 0; k < int(min(Long(PRODUCT_TILE), depth - done)); ++k) {
                    own_tile_entries([&](int e, int i, int j) {
                        parts[e] = multiply_add(staged(0, i, k), staged(1, j, k), parts[e]);
                    });
                }
                __syncthreads();
            }
            own_tile_entries(
                [&](int e, int, int) { totals[e] = totals[e] + term->factor.times(parts[e]); });
        }
        own_tile_entries([&](int e, int i, int j) {
            if (is_inside(i, j)) C.set(tile.top + i, tile.left + j, totals[e]);
        });
    }
}
