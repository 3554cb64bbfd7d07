"""
A = W P and A = P Wh, from A = U S Vh: W = U Vh, and P = V S Vh or U S Uᴴ. Unlike an iteration, that
gives an isometry at any rank. The right decomposition is the left one of the transpose.
"""
module Polar

using ...Jobs: Allocations, Arena, Caller, Description, Job, Operand, Operation, Span, Status, View,
    SUCCESS, address, allocate, block_count, carve, extended, is_complex, keep, layout_bytes,
    provide_outputs!, real_bytes, real_dtype, repeated, tabulate, views, will_raise,
    with_allocations, with_eltype
import ...Jobs: plan_on_cpu, run_on_cpu, run_on_gpu, summarize_on_cpu, summarize_on_gpu
using ...Kernels: Guard, Tile, fill_view!, leading, over_sum, over_value, scale_column!, trailing
using ...CpuRuntime: Group, Kernel, Schedule, new_scratch, schedule_each, sweep!, sweep_bytes,
    with_products
import ...CpuRuntime: run_group!
using ...GpuRuntime: Origins, Placed, Probes, Program, Queue, by_entries, can_launch, copy_entries!,
    fetch_matrix, launch, located, origin_of, probe, require_on_device, store_matrix, wait_for,
    with_table
using ..Factorizations: Batch, Factorization, Factors, Options, Pipeline, STAGED_BYTES_PER_BLOCK,
    factor_on_cpu!, factor_on_gpu!, fill_failed_on_cpu!, fill_failed_on_gpu!, plan_batch,
    stage_outputs!, staged_batch, staging_bytes, summarize_batch
import ..Factorizations: pull_back, whole
using ..Svd: SVD_COMPACT, described, load_padded!

struct PolarDecomposition{F} <: Operation
    description::Description
    svd::Factorization{F}
    is_left::Bool
end

const LEFT_POLAR = PolarDecomposition(described(:left_polar, "W[m,n], P[n,n]"), SVD_COMPACT, true)
const RIGHT_POLAR =
    PolarDecomposition(described(:right_polar, "P[m,m], Wh[m,n]"), SVD_COMPACT, false)

const OPERATIONS = (LEFT_POLAR, RIGHT_POLAR)

whole(polar::PolarDecomposition) = polar.svd

"The pair `(W, P)` or `(U, Vh)` of the left decomposition that `polar` comes down to."
as_left(polar, first, second) =
    polar.is_left ? (first, second) : (transpose(second), transpose(first))

"The sides of a block in that left decomposition."
sides_of(polar::PolarDecomposition, A::View) = size(polar.is_left ? A : transpose(A))

product_flops(polar::PolarDecomposition, job::Job) = sum(views(job.inputs[1]); init=0.0) do A
    m, n = sides_of(polar, A)
    (is_complex(job.settings.dtype) ? 8.0 : 2.0) * min(m, n) * n * (m + n)
end

include("cpu.jl")
include("gpu.jl")
include("gpu_check.jl")
include("pullback.jl")

end
