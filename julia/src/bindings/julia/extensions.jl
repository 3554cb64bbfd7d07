# What the extensions give methods to. One extension cannot import another, so the functions that
# they share are declared here too.

export BatchedAlgorithm, BatchedBackend, BatchedDriver, @batched_by_default

"""
    BatchedAlgorithm(; driver=:auto, fixgauge=true, threads=nothing)

With MatrixAlgebraKit loaded, one of its `Algorithm`s: for the SVD, eigh, QR, LQ and polar
decompositions, and for the truncations, orthogonalizations and null spaces that follow from them.
It takes a matrix, a `TensorMap` or an array of those tensors, and factors all blocks in one call.

```julia
U, S, Vh, error = svd_trunc(t; alg=BatchedAlgorithm(), trunc=truncrank(64))
```
"""
BatchedAlgorithm(arguments...; keywords...) =
    refuse("BatchedAlgorithm takes only keywords, and needs `using MatrixAlgebraKit` or TensorKit")

"""
    BatchedDriver()

With MatrixAlgebraKit loaded, one of its `Driver`s. As the `driver` of an algorithm in that
library's batched functions, it takes the whole batch in one call, whatever the blocks' sizes.

```julia
MatrixAlgebraKit.batched_svd_vals(blocks; driver=BatchedDriver())
```
"""
BatchedDriver(arguments...) =
    refuse("BatchedDriver takes nothing, and needs `using MatrixAlgebraKit` or TensorKit")

"""
    @batched_by_default

Make [`BatchedAlgorithm`](@ref) the default of MatrixAlgebraKit's batched functions, also where
another library calls them. It defines methods of `default_algorithm`, so it stands at the top level
and holds for the whole process. Where MatrixAlgebraKit has no batched functions, it does nothing.
"""
macro batched_by_default()
    return default_definitions()
end

default_definitions(::Any...) =
    refuse("@batched_by_default needs `using MatrixAlgebraKit` or TensorKit before it")

"""
    BatchedBackend()

With TensorKit loaded, a back end of TensorOperations that moves all pieces of a `TensorMap` in one
call of [`batched_copy`](@ref). It serves `permute`, `braid`, `transpose`, `@tensor` and `@planar`.

```julia
@tensor backend = BatchedBackend() C[a b; c d] := A[a x; c y] * B[y b; d x]
```
"""
BatchedBackend(arguments...) = refuse("BatchedBackend takes nothing, and needs `using TensorKit`")

"MatrixAlgebraKit's functions that `factor_blocks!` has a method for."
const ALGORITHM_FUNCTIONS = (:svd_compact, :svd_full, :svd_vals, :eigh_full, :eigh_vals,
    :qr_compact, :qr_full, :qr_null, :lq_compact, :lq_full, :lq_null, :left_polar, :right_polar)

"""
    factor_blocks!(f!, blocks, outputs::Tuple, alg)

MatrixAlgebraKit's `f!` on all `blocks`, which may be `name => block` pairs, in one call. Each of
the `outputs` has an array per block.
"""
function factor_blocks! end

"""
    limits_of(strategy, A)

The [`Limits`](@ref) that mean what MatrixAlgebraKit's truncation `strategy` does for `A`, or
`nothing` if there are none.
"""
function limits_of end

"Keywords of [`truncation_ranks`](@ref) for one matrix or tensor. `nothing` sets no limit."
Base.@kwdef struct Limits
    maxrank::Union{Int,Nothing} = nothing
    atol::Union{Float64,Nothing} = nothing
    block_maxrank::Union{Vector{Int},Nothing} = nothing
end

"""
    truncate_unit_product(factors::Tuple, alg, may_iterate::Bool)

MatrixAlgebraKit's `svd_trunc` of the product of some `TensorMap`s, divided by its norm. If it
`may_iterate`, and our rule can express the truncation, that is by `batched_product_svd_trunc`.
"""
function truncate_unit_product end

"Our keywords for the settings of a `BatchedAlgorithm`. The last two are marks for PEPSKit."
algorithm_keywords(; driver=:auto, fixgauge=true, threads=nothing, is_direct=false,
    is_differentiable=false) = (; driver, threads)

gauge_keywords(; fixgauge=true, others...) =
    (; algorithm_keywords(; others...)..., fix_gauge=fixgauge)

"`fast(arguments...)`, which equals `slow(arguments...)`. Differentiation follows `slow`."
shortcut(fast::F, slow, arguments...) where {F} = fast(arguments...)
