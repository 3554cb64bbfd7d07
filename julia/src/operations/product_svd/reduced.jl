# Each block as a core between orthonormal bases, which is what the joint truncation sees.
#
# A formed product errs by ε times its largest value in every direction, which swamps the vectors of
# small values. CTMRG divides by their roots, and would not converge. The factors determine them far
# better: applied to a basis that holds the large directions in columns of their own, they give the
# other columns with errors that are as small as those. The iteration has such bases anyway, and a
# formed block gets one from its first truncation.

@enum Reduction::UInt8 PENDING ITERATED FORMED REGRADED

"The block is `left * core * right'`. One that is only `FORMED` has no bases."
struct Reduced
    kind::Reduction
    left::View
    core::View
    right::View
end

const UNREDUCED = Reduced(PENDING, NO_VIEW, NO_VIEW, NO_VIEW)

"From N U = V R, where N is the block or its adjoint."
reduced_by(memory::Allocations, kind::Reduction, U::View, V::View, R::View, is_adjoint::Bool,
    dtype::DType) =
    is_adjoint ? Reduced(kind, U, adjoint_of(memory, R, dtype), V) : Reduced(kind, V, R, U)

"Whether V is on the left of M. The last step, which only checked, went the other way."
has_V_on_the_left(subspace::Subspace) = iseven(subspace.steps)

left_basis(subspace::Subspace) = has_V_on_the_left(subspace) ? subspace.V : subspace.U

"Give each leader its core. One that has left the iteration since the last call is formed."
function reduce_all!(memory::Allocations, chain::Chain, reduced::Span{Reduced},
    faults::Span{Status}, subspaces::Span{Subspace}, leaders::Span{Int}, iterates::Span{Bool})
    dtype, products = chain.host.dtype, repeated(memory, NO_VIEW, length(leaders))
    lacking = positions_where(memory, length(leaders)) do block
        leaders[block] == block && !iterates[block] && reduced[block].kind in (PENDING, ITERATED)
    end
    form!(memory, chain, lacking, products, faults)
    for block in lacking
        core = faults[block] == SUCCESS ? products[block] : not_a_number(memory, dtype)
        reduced[block] = Reduced(FORMED, NO_VIEW, core, NO_VIEW)
    end
    for block in 1:length(leaders)
        iterates[block] || continue
        (; U, V, R), is_adjoint = subspaces[block], !has_V_on_the_left(subspaces[block])
        reduced[block] = reduced_by(memory, ITERATED, U, V, R, is_adjoint, dtype)
    end
end

function not_a_number(memory::Allocations, dtype::DType)
    block = new_panel(memory, 1, 1, dtype)
    with_eltype(T -> fill_view!(T, block, NaN), dtype)
    return block
end

"Whether a formed product would resolve a value this `small` too poorly."
is_graded(small::Float64, largest::Float64, dtype::DType) =
    small < exp2(3 / 8 * log2(epsilon(dtype))) * largest

"""
Form those blocks again whose `kept` values span a wide range, on a basis for their shorter side
that begins with the kept vectors. Return whether there were any.
"""
function regrade!(memory::Allocations, chain::Chain, reduced::Span{Reduced}, leaders::Span{Int},
    kept::Factors)
    dtype, any_done = chain.host.dtype, false
    spans_widely(values) = values.rows > 1 &&
        is_graded(value_in(values, values.rows, dtype), value_in(values, 1, dtype), dtype)
    for is_adjoint in (false, true)
        is_taken = repeated(memory, false, length(leaders))
        blocks = positions_where(memory, length(leaders)) do block
            leader = leaders[block]
            is_due = length(chain.forms) > 1 && reduced[leader].kind == FORMED &&
                !is_taken[leader] && is_wide(chain, block) == is_adjoint &&
                spans_widely(kept.values[block])
            is_due && (is_taken[leader] = true)
        end
        vectors = each_view(memory, blocks) do block
            is_adjoint ? kept.left[block] : adjoint_of(memory, kept.right[block], dtype)
        end
        bases = completed(memory, chain.host, vectors)
        images = each_view(memory, blocks) do block
            core = reduced[leaders[block]].core     # whose memory serves again
            is_adjoint ? transpose(core) : core
        end
        powers = apply!(memory, chain, blocks, images, bases, is_adjoint)
        foreach((image, power) -> copy_scaled!(image, image, power, dtype), images, powers)
        # An SVD would mix the graded columns, but keeps the grading of their triangle.
        others, triangles = like(memory, images, dtype), like(memory, bases, dtype)
        factor!(chain.host, QR_COMPACT, images, (others, triangles))
        for (block, U, V, R) in zip(blocks, bases, others, triangles)
            reduced[leaders[block]] = reduced_by(memory, REGRADED, U, V, R, is_adjoint, dtype)
        end
        any_done |= !isempty(blocks)
    end
    return any_done
end

"Unitary matrices that begin with the orthonormal `vectors`."
function completed(memory::Allocations, host::Host, vectors::Span{View})
    bases = tabulate(memory, View, length(vectors)) do i
        new_panel(memory, vectors[i].rows, vectors[i].rows, host.dtype)
    end
    factor!(host, QR_FULL, vectors, (bases, like(memory, vectors, host.dtype)))
    return bases
end

"Replace the vectors of the cores by those of the blocks."
function expand!(memory::Allocations, chain::Chain, kept::Factors, reduced::Span{Reduced})
    (; host, job), dtype, count = chain, chain.host.dtype, length(reduced)
    room(block, axis) =
        new_panel(memory, job.results.ranks[block], product_size(chain, block)[axis], dtype)
    blocks = positions_where(block -> reduced[block].kind != FORMED, memory, count)
    left = each_view(block -> transpose(room(block, 1)), memory, blocks)
    right = each_view(block -> room(block, 2), memory, blocks)
    multiply!(host, left, each_view(block -> reduced[block].left, memory, blocks),
        each_view(block -> kept.left[block], memory, blocks))
    multiply!(host, right, each_view(block -> kept.right[block], memory, blocks),
        each_view(block -> reduced[block].right, memory, blocks), (AS_IS, ADJOINT))
    for (block, U, Vh) in zip(blocks, left, right)
        chosen(job, :fix_gauge) == 0 && with_eltype(dtype) do T
            fix_gauge!(Tile(T, U), Tile(T, transpose(Vh)), zero(real(T)))
        end
        kept.left[block], kept.right[block] = U, Vh
    end
end
