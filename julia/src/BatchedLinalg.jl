"""
Batched SVD, eigh, QR and LQ for many small blocks of differing sizes. Start at
[`batched_svd_compact`](@ref) and [`batched_svd_trunc`](@ref).
"""
module BatchedLinalg

import Libdl
import LinearAlgebra

export batched_svd_compact, batched_svd_full, batched_svd_vals, batched_svd_trunc,
    batched_eigh_full, batched_eigh_vals, batched_eigh_trunc,
    batched_qr_compact, batched_lq_compact,
    batched_svd_compact!, batched_svd_full!, batched_svd_vals!,
    batched_eigh_full!, batched_eigh_vals!, batched_qr_compact!, batched_lq_compact!,
    truncation_ranks, plan, Plan, BatchedAlgorithm,
    NonFiniteError, ConvergenceError, NotHermitianError, DeviceError, SetupError

include("job/lock.jl")
include("job/limits.jl")
include("job/memory.jl")
include("job/sorting.jl")
include("job/status.jl")
include("job/job.jl")
include("job/overlap.jl")
include("job/truncation.jl")
include("job/hermitian.jl")

include("cpu/cpu.jl")
include("gpu/gpu.jl")
include("dispatch.jl")

include("interface/errors.jl")
include("interface/arrays.jl")
include("interface/containers.jl")
include("interface/rule.jl")
include("interface/call.jl")
include("interface/outputs.jl")
include("interface/svd.jl")
include("interface/eigh.jl")
include("interface/qr.jl")
include("interface/truncation.jl")
include("interface/planning.jl")

include("gpu/julia_caller.jl")

"""
    BatchedAlgorithm(; driver=:auto, fixgauge=true, threads=nothing)

With TensorKit loaded, an algorithm that factors all blocks of a `TensorMap` in one call:
`svd_trunc(t; alg=BatchedAlgorithm(), trunc=truncrank(64))`. It serves `svd_compact`, `svd_trunc`,
`svd_vals`, `eigh_full`, `eigh_trunc`, `eigh_vals`, `qr_compact` and `lq_compact`.
"""
function BatchedAlgorithm end

include("gradients/gradients.jl")

include("abi/python.jl")
include("abi/operands.jl")
include("abi/pool.jl")
include("abi/caller.jl")
include("abi/entry_points.jl")

include("precompile.jl")

end
