"""
The numerical kernels, each written once for all element types. They work on scratch memory that is
handed to them, and know no job or device, and of threads only a `Crew`.
docs/architecture.md has a glossary.
"""
module Kernels

using ..Jobs: @plain, Arena, Crew, Span, View, ALIGNMENT, CHECK_BOUNDS, MOST_PARTS, address,
    aligned, in_parts, in_turning_parts, insertion_sort!, layout_bytes, part_count, part_range,
    slice
import ..Jobs: carve

include("simd.jl")
include("tile.jl")
include("scaling.jl")
include("householder.jl")
include("qr_iteration.jl")
include("lanes.jl")
include("jacobi.jl")
include("lapack_bindings.jl")
include("tridiagonal.jl")
include("lapack.jl")
include("panel.jl")
include("shuffles.jl")
include("rows.jl")
include("mirror.jl")
include("partial_reduction.jl")
include("panel_reductions.jl")
include("panel_hermitian.jl")
include("pivoting.jl")
include("strips.jl")
include("panel_qr.jl")
include("slicing.jl")
include("bidiagonal.jl")
include("twisted.jl")
include("gram_schmidt.jl")
include("divided.jl")
include("gauge.jl")
include("thin.jl")
include("guard.jl")
include("svd_pullback.jl")
include("masked.jl")
include("product_tiles.jl")
include("product_reading.jl")
include("product.jl")
include("product_detours.jl")
include("product_blas.jl")
include("move.jl")

end
