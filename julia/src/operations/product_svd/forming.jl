# The whole product of a block, for those that do not iterate.

"The multiplications that it takes to form a block, starting at its narrower end."
function forming_cost(chain::Chain, block::Int)
    m, n = product_size(chain, block)
    start = factor_size(chain, block, m < n ? 1 : length(chain.forms))
    return (column_cost(chain, block) - prod(Float64, start)) * min(m, n)
end

"Form these `blocks` into `products`, and note in `faults` those that fail."
function form!(memory::Allocations, chain::Chain, blocks::Span{Int}, products::Span{View},
    faults::Span{Status})
    (; place) = chain
    for is_adjoint in (false, true)
        chosen = blocks_where(block -> is_wide(chain, block) == is_adjoint, memory, blocks)
        tall = each_view(memory, chosen) do block
            m, n = product_size(chain, block)
            new_panel(place, memory, max(m, n), min(m, n))
        end
        isempty(chosen) || with_scratch(place) do scratch
            powers = form_tall!(scratch, chain, chosen, tall, is_adjoint)
            restore!(place, scratch, tall, powers, is_adjoint)
            grown = tabulate(i -> 0 < powers[i] < NOT_FINITE ? tall[i] : NO_VIEW, scratch, View,
                length(tall))
            largest = largest_entries(place, scratch, grown)
            for (i, block) in enumerate(chosen)
                products[block] = is_adjoint ? transpose(tall[i]) : tall[i]
                faults[block] = powers[i] == NOT_FINITE ? NONFINITE_INPUT :
                    isnan(largest[i]) ? OVERFLOW : SUCCESS
            end
        end
    end
end

"It starts from the factor at the narrow end."
function form_tall!(memory::Allocations, chain::Chain, blocks::Span{Int}, tall::Span{View},
    is_adjoint::Bool)
    (; place), dtype, count = chain, dtype_of(chain), length(chain.forms)
    form, starts = form_at(chain, 1, is_adjoint), factors_at(memory, chain, blocks, 1, is_adjoint)
    isodd(form) && map!(transpose, starts, starts)
    largest, conjugates = largest_entries(place, memory, starts), form >= 2 && is_complex(dtype)
    powers = tabulate(i -> excess_power(largest[i], dtype), memory, Int, length(blocks))
    perform_each!(place, memory, Scaling, length(blocks)) do i
        factor = starts[i]
        starts[i] = count == 1 ? tall[i] :
            powers[i] == 0 && !conjugates ? factor : new_panel(place, memory, size(factor)...)
        scaling(starts[i], factor, powers[i] == NOT_FINITE ? 0 : -powers[i], conjugates)
    end
    further = apply!(memory, chain, blocks, tall, starts, is_adjoint, 1)
    return map!(add_powers, powers, powers, further)
end
