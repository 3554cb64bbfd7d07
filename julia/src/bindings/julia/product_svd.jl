using .Operations.ProductSvd: PRODUCT_SVD_TRUNC

export batched_product_svd_trunc, batched_product_svd_trunc_pullback

"""
    batched_product_svd_trunc(factors; trans=nothing, keywords...)

[`batched_svd_trunc`](@ref) of the product of the `factors`, which is formed only where that pays.
What is kept is as accurate as from the formed product. `error` is an estimate, within a factor of
two.

`factors` is a vector or tuple of containers of one kind, which are multiplied block by block as by
[`batched_matmul`](@ref). Or they are [`BlockTensor`](@ref)s of two axes, each of which counts as
one matrix. `trans` has `:N`, `:T` or `:C` for each. With any `driver` but `:auto`, the product is
formed and goes to that driver.

```julia
U, S, Vh, error = batched_product_svd_trunc((A, B, C); trans=(:N, :C, :N), maxrank=64)
```
"""
batched_product_svd_trunc(factors; keywords...) =
    product_truncation(PRODUCT_SVD_TRUNC, factors; keywords...)

"[`batched_product_svd_trunc`](@ref) by this `operation`."
function product_truncation(operation::Operation, factors; trans=nothing, keywords...)
    listed, forms = factors_and_forms(factors, trans)
    truncated(blocks; rule...) = truncate_chain(operation, Chain(blocks, forms), values(rule))
    any(X -> X isa BlockTensor, listed) || return truncated(listed; keywords...)
    return by_sectors(truncated, SVD_TRUNC, chain_matrix(listed, forms), listed, values(keywords))
end

"""
[`batched_product_svd_trunc`](@ref), and the function from the cotangents of its result to a tuple
with the gradient of each factor. Both go through the formed product. See
[`batched_svd_compact_pullback`](@ref).
"""
function batched_product_svd_trunc_pullback(factors; trans=nothing, keywords...)
    listed, forms = factors_and_forms(factors, trans)
    truncated(blocks; rule...) = truncate_with_pullback(Chain(blocks, forms), values(rule))
    any(X -> X isa BlockTensor, listed) || return truncated(listed; keywords...)
    return by_sectors_with_pullback(truncated, SVD_TRUNC, chain_matrix(listed, forms), listed,
        values(keywords))
end

function truncate_chain(operation::Operation, chain::Chain, keywords::NamedTuple)
    @nospecialize keywords
    check_names(SVD_TRUNC.description, Base.structdiff(keywords, (; out=nothing)))
    if Symbol(get(keywords, :driver, :auto)) !== :auto
        product, _ = formed_product(chain, get(keywords, :threads, nothing))
        return in_kind_of(chain, batched_svd_trunc(product; keywords...))
    end
    forms = [findfirst(==(form), FORMS) - 1 for form in chain.forms]
    options = (; Base.structdiff(keywords, (; out=nothing))..., forms)
    inputs = Inputs(chain)
    result, _ = run_operation(typed(operation), inputs, get(keywords, :out, nothing), options,
        length(forms) * inputs.count)
    return in_kind_of(chain, result)
end

function truncate_with_pullback(chain::Chain, keywords::NamedTuple)
    @nospecialize keywords
    product, through_product = formed_product(chain, get(keywords, :threads, nothing))
    result, through_truncation = batched_svd_trunc_pullback(product; keywords...)
    return in_kind_of(chain, result), Pullback(through_product ∘ through_truncation)
end
