"A = V D Vᴴ for a Hermitian A, with orthonormal vectors and real values."
module Eigh

using ...Jobs: Arena, Crew, Description, Option, Platform, Span, CPU, CUDA, DEVICE, GROUPS, ROCM,
    as_name, real_dtype
using ...Kernels: Bidiagonal, Guard, Lanes, PartialReduction, factor_shifted!, find_values!,
    lanes_eigh!, lanes_scratch, lapack_eigh!, largest_part, over_gap, side, singular_value,
    syevd_scratch, take_over!, tridiagonal_values!, tridiagonalize!, unit_for, unscale_of
using ...CpuRuntime: Group, Kernel
using ...GpuRuntime: Geometry, Queue, Wide, ROCSOLVER_SWEEPS, STRIDED, TEAM, by_kind,
    call_rocsolver, generic_cusolver, launch, set_zero, type_code, typed_cusolver, with_real_zero
using ..Factorizations: Batch, BlockedCall, CostModel, DriverCall, Factorization, Family, Form,
    GpuMethod, HostTuning, Options, Tuning, FIX_GAUGE, GPU_COSTS, LANES_KERNEL, ON_HOST, OWN,
    PANEL_KERNEL, UPLO, blocked_method, blocked_program, column_sizes, each_tile,
    factor_with_values!, factoring_program, fits_panel, give_up!, kept_reduction, launch_per_block,
    launch_per_column, load_panel!, panel_vectors!, pick_models, rotate_panels, store_value!,
    through_gauge, unpack_tiles
import ..Factorizations: block_flops, can_fold, cost_models, factor_tiles!, gpu_cost_shares,
    gpu_methods, launch_blocked, launch_our_kernel, pull_back, retry_kernels, run_driver,
    single_kernel, solver_scratch, values_first!, vectors_later!
using ..Truncations: Cut, Truncated, PADDED, RULE_OPTIONS

struct EighFamily{T<:Tuning} <: Family
    tuning::T
end

const DRIVERS = [:syevd => [CPU, CUDA, ROCM], :syevj => [CUDA, ROCM], :jacobi => [CUDA, ROCM],
    :block_jacobi => [CUDA, ROCM]]
const SYEVD, SYEVJ, JACOBI, BLOCK_JACOBI = DEVICE .+ eachindex(DRIVERS)

described(name, outputs, options...; truncates=false) = Description(name, "A[n,n] -> $outputs";
    options=[UPLO, options...], drivers=DRIVERS, truncates)

factorization(description; form...) = Factorization(description, EighFamily(HostTuning()),
    Form(; is_hermitian=true, by_magnitude=false, form...))

const ALL_FACTORS, KEPT_FACTORS = "real values D[n], left V[n,n]", "real values D[r], left V[n,r]"

const EIGH_FULL = factorization(described(:eigh_full, ALL_FACTORS, FIX_GAUGE))
const EIGH_VALS = factorization(described(:eigh_vals, "real values D[n]"); has_vectors=false)

"What the truncation cuts from. The groups decide which blocks are noise."
const EIGH_BY_MAGNITUDE = factorization(described(:eigh_by_magnitude, ALL_FACTORS, FIX_GAUGE,
    Option(:groups, GROUPS)); by_magnitude=true)
const TRUNCATION =
    described(:eigh_trunc, KEPT_FACTORS, FIX_GAUGE, PADDED, RULE_OPTIONS...; truncates=true)
const EIGH_CUT = Cut(:eigh_cut, "real values D[k], left V[n,k] -> $KEPT_FACTORS", TRUNCATION)
const EIGH_TRUNC = Truncated(TRUNCATION, EIGH_BY_MAGNITUDE, EIGH_CUT)

const OPERATIONS = (EIGH_FULL, EIGH_VALS, EIGH_BY_MAGNITUDE, EIGH_TRUNC, EIGH_CUT)

const JACOBI_NAMES = map(as_name, ("jacobi_eigh", "block_jacobi_eigh"))

"Our Jacobi kernels are counted at their limit of sweeps."
block_flops(family::EighFamily, form::Form, _, n, kernel) = 30n^2 +
    (kernel in JACOBI_NAMES ? 8family.tuning.jacobi_sweeps : form.has_vectors ? 9 : 4 / 3) * n^3

include("cpu.jl")
include("gpu.jl")
include("pullback.jl")

end
