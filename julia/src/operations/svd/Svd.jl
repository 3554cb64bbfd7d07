"A = U S Vh, with orthonormal vectors and values that descend."
module Svd

using ...Jobs: Arena, Caller, Crew, Description, Job, Name, Operand, Operation, Option, Platform,
    Span, Summary, View, ALONE, CPU, CUDA, DEVICE, HOST, NUMBER, ROCM, UNSET, address, allocate,
    as_name, block_count, chosen, entry, keep, layout_bytes, numbers, provide_outputs!, real_dtype,
    views, with_allocations, with_eltype
import ...Jobs: plan_on_cpu, run_on_cpu, summarize_on_cpu
using ...Kernels: Lanes, PullbackOptions, Tile, @plain, bidiagonalize!, fill_view!, find_values!,
    jacobi_scratch, jacobi_svd!, lanes_scratch, lanes_svd!, lapack_svd!, lapack_svd_scratch, park!,
    pullback_scratch, set_zero!, singular_value, svd_pullback!, take_over!, unscale_of
using ...CpuRuntime: Group, Kernel, Schedule, new_scratch, schedule_each, sweep!, with_products
import ...CpuRuntime: run_group!
using ...GpuRuntime: Geometry, Queue, Wide, ROCSOLVER_SWEEPS, STRIDED, call_rocsolver,
    generic_cusolver, launch, type_code, typed_cusolver, with_real_zero
using ..Factorizations: Batch, BlockedCall, CostModel, DriverCall, Factorization, Family, Form,
    GpuMethod, HostTuning, Options, PanelReduction, Tiles, Tuning, FIX_GAUGE, FOLD_KERNEL,
    LANES_KERNEL, ON_HOST, OWN, PANEL_KERNEL, TALL, blocked_method, blocked_program, each_tile,
    factor_with_values!, factoring_program, fits_panel, fold_extra, give_up!, is_parked, is_thin,
    kept_reduction, launch_per_block, launch_per_column, load_panel!, panel_vectors!, pick_models,
    right_reflectors, rotate_panels, store_columns!, store_value!, through_gauge, unpack_tiles,
    value_counts
import ..Factorizations: block_flops, cost_models, factor_tiles!, gpu_methods, launch_blocked,
    launch_our_kernel, pull_back, retry_kernels, run_driver, single_kernel, solver_scratch,
    values_first!, vectors_later!
using ..Truncations: Cut, Truncated, PADDED, RULE_OPTIONS, SCALING_OPTIONS

struct SvdFamily{T<:Tuning} <: Family
    tuning::T
end

const DRIVERS = [:gesvdj => [CPU, CUDA, ROCM], :gesvdx => [CPU, ROCM], :gesvd => [CPU, CUDA, ROCM],
    :gesdd => [CPU, ROCM], :gesvda => [CUDA], :gesvdp => [CUDA], :jacobi => [CPU, CUDA, ROCM],
    :block_jacobi => [CUDA, ROCM]]
const GESVDJ, GESVDX, GESVD, GESDD, GESVDA, GESVDP, JACOBI, BLOCK_JACOBI =
    DEVICE .+ eachindex(DRIVERS)

described(name, outputs, options...; truncates=false) = Description(name, "A[m,n] -> $outputs";
    options=Option[options...], drivers=DRIVERS, truncates)

factorization(description; form...) =
    Factorization(description, SvdFamily(HostTuning()), Form(; orientation=TALL, form...))

const COMPACT_FACTORS = "left U[m,k], real values S[k], right Vh[k,n]"
const KEPT_FACTORS = "left U[m,r], real values S[r], right Vh[r,n]"

const SVD_COMPACT = factorization(described(:svd_compact, COMPACT_FACTORS, FIX_GAUGE))
const SVD_FULL = factorization(
    described(:svd_full, "left U[m,m], real values S[k], right Vh[n,n]", FIX_GAUGE); is_full=true)
const SVD_VALS = factorization(described(:svd_vals, "real values S[k]"); has_vectors=false)
"What the derivatives of `SVD_VALS` start from."
const SVD_RESOLVED =
    factorization(described(:svd_resolved, COMPACT_FACTORS, FIX_GAUGE); resolves_all=true)
const TRUNCATION = described(:svd_trunc, KEPT_FACTORS, FIX_GAUGE, PADDED, RULE_OPTIONS...,
    SCALING_OPTIONS...; truncates=true)
const SVD_CUT = Cut(:svd_cut, "$COMPACT_FACTORS -> $KEPT_FACTORS", TRUNCATION)
const SVD_TRUNC = Truncated(TRUNCATION, SVD_COMPACT, SVD_CUT)

const JACOBI_NAMES = map(as_name, ("jacobi", "block_jacobi", "gesvdj", "gesvdjBatched"))

"Jacobi is counted at its limit of sweeps."
function block_flops(family::SvdFamily, form::Form, m, n, kernel::Name)
    vectors, sweeps = form.has_vectors, (kernel in JACOBI_NAMES) * family.tuning.jacobi_sweeps
    return (vectors ? 14 : 4) * m * n^2 + vectors * 8n^3 + 60n^2 + form.is_full * 4m^2 * n +
        sweeps * (3n + (vectors ? 4(m + n) : 4n)) * n^2
end

include("cpu.jl")
include("gpu.jl")
include("pullback.jl")

const OPERATIONS = (SVD_COMPACT, SVD_FULL, SVD_VALS, SVD_RESOLVED, SVD_TRUNC, SVD_CUT,
    SvdPullback(SVD_COMPACT), SvdPullback(SVD_RESOLVED))

end
