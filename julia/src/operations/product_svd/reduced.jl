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

"What a truncation keeps of the cores, with its values on the host too."
struct Kept
    factors::Factors
    spectra::Span{View}
end

const UNREDUCED = Reduced(PENDING, NO_VIEW, NO_VIEW, NO_VIEW)

"The core is R, or its adjoint if the block is Nᴴ. `U`, `V` and `R` are such that N U = V R."
function set_reduced!(memory::Allocations, chain::Chain, reduced::Span{Reduced}, blocks::Span{Int},
    kind::Reduction, U::Span{View}, V::Span{View}, R::Span{View}, is_adjoint::Bool)
    left, cores, right = is_adjoint ? (U, adjoints(chain.place, memory, R), V) : (V, R, U)
    for (i, block) in enumerate(blocks)
        reduced[block] = Reduced(kind, left[i], cores[i], right[i])
    end
end

"Whether V is on the left of M. The last step, which only checked, went the other way."
has_V_on_the_left(subspace::Subspace) = iseven(subspace.steps)

left_basis(subspace::Subspace) = has_V_on_the_left(subspace) ? subspace.V : subspace.U

"Give each leader its core. One that has left the iteration since the last call is formed."
function reduce_all!(memory::Allocations, chain::Chain, reduced::Span{Reduced},
    faults::Span{Status}, subspaces::Span{Subspace}, leaders::Span{Int}, iterates::Span{Bool})
    products = repeated(memory, NO_VIEW, length(leaders))
    lacking = positions_where(memory, length(leaders)) do block
        leaders[block] == block && !iterates[block] && reduced[block].kind in (PENDING, ITERATED)
    end
    form!(memory, chain, lacking, products, faults)
    for block in lacking
        core = faults[block] == SUCCESS ? products[block] : not_a_number(chain.place, memory)
        reduced[block] = Reduced(FORMED, NO_VIEW, core, NO_VIEW)
    end
    for is_adjoint in (false, true)
        blocks = positions_where(memory, length(leaders)) do block
            iterates[block] && has_V_on_the_left(subspaces[block]) != is_adjoint
        end
        field(f) = each_view(block -> f(subspaces[block]), memory, blocks)
        set_reduced!(memory, chain, reduced, blocks, ITERATED, field(x -> x.U), field(x -> x.V),
            field(x -> x.R), is_adjoint)
    end
end

function not_a_number(place::Place, memory::Allocations)
    block = new_panel(place, memory, 1, 1)
    is_host(place) ? with_eltype(T -> fill_view!(T, block, NaN), dtype_of(place)) :
        transfer_views(queue_of(place), memory, repeated(memory, block, 1),
            repeated(memory, NO_VIEW, 1), 1)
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
    kept::Kept)
    (; place), dtype, any_done = chain, dtype_of(chain), false
    spans_widely(values) = values.rows > 1 &&
        is_graded(value_in(values, values.rows, dtype), value_in(values, 1, dtype), dtype)
    for is_adjoint in (false, true)
        is_taken = repeated(memory, false, length(leaders))
        blocks = positions_where(memory, length(leaders)) do block
            leader = leaders[block]
            is_due = length(chain.forms) > 1 && reduced[leader].kind == FORMED &&
                !is_taken[leader] && is_wide(chain, block) == is_adjoint &&
                spans_widely(kept.spectra[block])
            is_due && (is_taken[leader] = true)
        end
        vectors = is_adjoint ? each_view(block -> kept.factors.left[block], memory, blocks) :
            adjoints(place, memory, each_view(block -> kept.factors.right[block], memory, blocks))
        bases = completed(place, memory, vectors)
        images = each_view(memory, blocks) do block
            core = reduced[leaders[block]].core     # whose memory serves again
            is_adjoint ? transpose(core) : core
        end
        restore!(place, memory, images, apply!(memory, chain, blocks, images, bases, is_adjoint))
        # An SVD would mix the graded columns, but keeps the grading of their triangle.
        others, triangles = like(place, memory, images), like(place, memory, bases)
        factor!(place, QR_COMPACT, images, (others, triangles))
        set_reduced!(memory, chain, reduced, map!(block -> leaders[block], blocks, blocks),
            REGRADED, bases, others, triangles, is_adjoint)
        any_done |= !isempty(blocks)
    end
    return any_done
end

"Unitary matrices that begin with the orthonormal `vectors`."
function completed(place::Place, memory::Allocations, vectors::Span{View})
    bases = tabulate(memory, View, length(vectors)) do i
        new_panel(place, memory, vectors[i].rows, vectors[i].rows)
    end
    factor!(place, QR_FULL, vectors, (bases, like(place, memory, vectors)))
    return bases
end

"Replace the vectors of the cores by those of the blocks."
function expand!(memory::Allocations, chain::Chain, kept::Factors, reduced::Span{Reduced})
    (; place, job), count = chain, length(reduced)
    room(block, axis) =
        new_panel(place, memory, job.results.ranks[block], product_size(chain, block)[axis])
    blocks = positions_where(block -> reduced[block].kind != FORMED, memory, count)
    left = each_view(block -> transpose(room(block, 1)), memory, blocks)
    right = each_view(block -> room(block, 2), memory, blocks)
    multiply!(place, left, each_view(block -> reduced[block].left, memory, blocks),
        each_view(block -> kept.left[block], memory, blocks))
    multiply!(place, right, each_view(block -> kept.right[block], memory, blocks),
        each_view(block -> reduced[block].right, memory, blocks), (AS_IS, ADJOINT))
    chosen(job, :fix_gauge) == 0 &&
        perform_each!(i -> gauge(left[i], right[i]), place, memory, Gauge, length(blocks))
    for (block, U, Vh) in zip(blocks, left, right)
        kept.left[block], kept.right[block] = U, Vh
    end
end
