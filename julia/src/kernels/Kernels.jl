"""
The numerical kernels, each written once for all element types. They work on scratch memory that is
handed to them, and know no job, thread or device. docs/architecture.md has a glossary.
"""
module Kernels

using ..Jobs: Arena, Span, View, ALIGNMENT, CHECK_BOUNDS, address, aligned, insertion_sort!, slice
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
include("panel_reductions.jl")
include("pivoting.jl")
include("strips.jl")
include("bidiagonal.jl")
include("twisted.jl")
include("gram_schmidt.jl")
include("divided.jl")
include("gebrd.jl")
include("gauge.jl")
include("guard.jl")
include("svd_pullback.jl")
include("masked.jl")
include("product.jl")
include("move.jl")

end
