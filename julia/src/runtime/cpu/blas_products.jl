# Products of a block's tiles on BLAS. A crew shares the large ones, in parts that follow from the
# shapes alone, and so do the bits.

"A part has at least so many rows or columns, since each part copies all of the other factor."
const SHARED_SIDE = 256

product_parts(side::Int) = part_count(side, SHARED_SIDE)

"Called as `multiply!` is."
struct BlockProduct
    crew::Crew
    is_shared::Bool
end

"Call `f(product!)`, for the products of a block with the longer `side`."
@inline function with_products(f::F, crew::Crew, side::Int) where {F}
    product! = BlockProduct(crew, product_parts(side) > 1)
    product!.is_shared || return with_blas(() -> f(product!), side)
    # Each part passes the gate by itself, and must not be the first, who may throw.
    with_blas(Returns(nothing), 0)
    return f(product!)
end

function (product::BlockProduct)(C::Tile, a::Char, A::Tile, b::Char, B::Tile, adds::Bool)
    product.is_shared || return multiply!(C, a, A, b, B, adds)
    parts = product_parts(max(C.rows, C.cols))
    in_parts(product.crew, parts) do part
        rows = C.rows >= C.cols ? part_range(C.rows, part, parts) : 1:C.rows
        cols = C.rows >= C.cols ? (1:C.cols) : part_range(C.cols, part, parts)
        with_blas() do
            multiply!(leading(trailing(C, first(rows), first(cols)), length(rows), length(cols)),
                a, a == 'N' ? trailing(A, first(rows), 1) : trailing(A, 1, first(rows)),
                b, b == 'N' ? trailing(B, 1, first(cols)) : trailing(B, first(cols), 1), adds)
        end
    end
    return nothing
end
