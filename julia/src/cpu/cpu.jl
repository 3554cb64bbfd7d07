# The CPU back end: kernels, then the plan that chooses among them, then what runs a plan.

include("kernels/simd.jl")
include("kernels/tile.jl")
include("kernels/householder.jl")
include("kernels/qr_iteration.jl")
include("kernels/lanes.jl")
include("kernels/jacobi.jl")
include("kernels/lapack_bindings.jl")
include("kernels/lapack.jl")
include("kernels/gesvdx.jl")

include("../plan/tuning.jl")
include("../plan/cpu_plan.jl")
include("../plan/summary.jl")

include("pack.jl")
include("unpack.jl")
include("blas_threads.jl")
include("group.jl")
include("execute.jl")
