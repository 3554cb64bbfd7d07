"All operations, a folder each. The C boundary knows them by their positions in `OPERATIONS`."
module Operations

include("factorization/Factorizations.jl")
include("truncation/Truncations.jl")

const OPERATIONS = (
    Truncations.TRUNCATION_RANKS,
    include("svd/Svd.jl").OPERATIONS...,
    include("eigh/Eigh.jl").OPERATIONS...,
    include("qr/Qr.jl").OPERATIONS...,
    include("polar/Polar.jl").OPERATIONS...,
    include("matmul/Matmul.jl").OPERATIONS...,
    include("copy/Copy.jl").OPERATIONS...,
    include("block_copy/BlockCopy.jl").OPERATIONS...,
    include("eig/Eig.jl").OPERATIONS...,
    include("solve/Solve.jl").OPERATIONS...,
    include("contract/Contract.jl").OPERATIONS...,
    include("fuse/Fuse.jl").OPERATIONS...,
    include("product_svd/ProductSvd.jl").OPERATIONS...,
)

const DESCRIPTIONS = [operation.description for operation in OPERATIONS]

"Call `f` on the operation at `position`, which has to be in range, with no dynamic dispatch."
@generated function with_operation(f::F, position::Int) where {F}
    calls = [:(position == $i && return f(OPERATIONS[$i])) for i in eachindex(OPERATIONS)]
    return Expr(:block, calls[1:end-1]..., :(f(OPERATIONS[end])))
end

end
