# Each of MatrixAlgebraKit's factorizations on a list of blocks, with that library's outputs.

matrix_of(block) = block isa Pair ? last(block) : block

"MatrixAlgebraKit lets an output be the input, or be 0×0 if it is not wanted."
can_take_result(X, A) = is_strided(typeof(diagonal_or_self(X))) && !Base.mightalias(X, A) &&
    (size(X) != (0, 0) || size(A) == (0, 0))

function store!(output, result)
    X = result isa AbstractVector ? diagonal_or_self(output) : output
    size(X) == size(result) || size(output) == (0, 0) ||
        throw(DimensionMismatch("an output has size $(size(X)); pass one of size $(size(result))"))
    isempty(X) || copyto!(X, result)
end

"Call `batched` on the blocks. The core writes the `outputs` itself wherever it can."
function into!(batched::F, blocks, outputs::Tuple, keywords::NamedTuple) where {F}
    is_single = length(outputs) == 1
    is_direct(list) = all(((X, block),) -> can_take_result(X, matrix_of(block)), zip(list, blocks))
    if all(map(is_direct, outputs))
        batched(blocks; out=is_single ? only(outputs) : outputs, keywords...)
    else
        all(list -> length(list) == length(blocks), outputs) ||
            throw(DimensionMismatch("each output needs an array per block"))
        results = batched(blocks; keywords...)
        for (list, result) in zip(outputs, is_single ? (results,) : results)
            foreach(store!, list, values(result))
        end
    end
    return nothing
end

plain(alg::Batched) = algorithm_keywords(; alg.kwargs...)
gauged(alg::Batched) = gauge_keywords(; alg.kwargs...)

factor_blocks!(::typeof(MAK.svd_compact!), blocks, USVᴴ, alg) =
    into!(batched_svd_compact, blocks, USVᴴ, gauged(alg))
factor_blocks!(::typeof(MAK.svd_vals!), blocks, S, alg) =
    into!(batched_svd_vals, blocks, S, plain(alg))
factor_blocks!(::typeof(MAK.eigh_full!), blocks, DV, alg) =
    into!(batched_eigh_full, blocks, DV, gauged(alg))
factor_blocks!(::typeof(MAK.eigh_vals!), blocks, D, alg) =
    into!(batched_eigh_vals, blocks, D, plain(alg))
factor_blocks!(::typeof(MAK.qr_compact!), blocks, QR, alg) =
    into!(batched_qr_compact, blocks, QR, plain(alg))
factor_blocks!(::typeof(MAK.qr_full!), blocks, QR, alg) =
    into!(batched_qr_full, blocks, QR, plain(alg))
factor_blocks!(::typeof(MAK.lq_compact!), blocks, LQ, alg) =
    into!(batched_lq_compact, blocks, LQ, plain(alg))
factor_blocks!(::typeof(MAK.lq_full!), blocks, LQ, alg) =
    into!(batched_lq_full, blocks, LQ, plain(alg))

function factor_blocks!(::typeof(MAK.svd_full!), blocks, (U, S, Vᴴ), alg)
    for (X, block) in zip(S, blocks)
        size(X) == size(matrix_of(block)) || throw(DimensionMismatch(
            "S has size $(size(X)); pass one of the input's size, $(size(matrix_of(block)))"))
        MAK.zero!(X)
    end
    into!(batched_svd_full, blocks, (U, map(MAK.diagview, S), Vᴴ), gauged(alg))
end

"MatrixAlgebraKit's polar factor is an isometry, so the axis `long` must not be the shorter."
function check_isometric(blocks, long::Int)
    for block in blocks
        sides = size(matrix_of(block))
        sides[long] >= sides[3-long] && continue
        refuse(block isa Pair ? "block $(repr(first(block)))" : "the matrix", " of size $sides ",
            "has no isometric factor on this side; use ", ("right_polar", "left_polar")[long])
    end
end

function factor_blocks!(::typeof(MAK.left_polar!), blocks, WP, alg)
    check_isometric(blocks, 1)
    into!(batched_left_polar, blocks, WP, plain(alg))
end

function factor_blocks!(::typeof(MAK.right_polar!), blocks, PWᴴ, alg)
    check_isometric(blocks, 2)
    into!(batched_right_polar, blocks, PWᴴ, plain(alg))
end

function factor_blocks!(::typeof(MAK.qr_null!), blocks, (N,), alg)
    (; Q, R) = batched_qr_full(blocks; plain(alg)...)
    foreach((X, q, r) -> store!(X, @view q[:, size(r, 2)+1:end]), N, values(Q), values(R))
end

function factor_blocks!(::typeof(MAK.lq_null!), blocks, (Nᴴ,), alg)
    (; L, Q) = batched_lq_full(blocks; plain(alg)...)
    foreach((X, l, q) -> store!(X, @view q[size(l, 1)+1:end, :]), Nᴴ, values(L), values(Q))
end
