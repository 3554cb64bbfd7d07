"A = V D Vᴴ for a Hermitian A, with orthonormal vectors and real values."
module Eigh

using ...Jobs: Arena, Description, Option, Platform, Span, CPU, CUDA, GROUPS, HOST, SUCCESS,
    real_dtype
using ...Kernels: Bidiagonal, Lanes, factor_shifted!, find_values!, lanes_eigh!, lanes_scratch,
    lapack_eigh!, set_side!, side, singular_value, syevd_scratch, tridiagonal_values!,
    tridiagonalize!
using ...CpuRuntime: Group, Kernel
using ...GpuRuntime: Wide, ROCSOLVER_SWEEPS, STRIDED, by_kind, call_rocsolver, generic_cusolver,
    set_zero, type_code, typed_cusolver, with_real_zero
using ..Factorizations: Batch, CostModel, DriverCall, Factorization, Family, Form, GpuMethod, Guard,
    HostTuning, Options, Tuning, FIX_GAUGE, LANES_KERNEL, ON_HOST, PANEL_KERNEL, UPLO, column_sizes,
    each_tile, factor_with_values!, fits_panel, gap_limits, give_up!, kept_reduction, load_panel!,
    panel_vectors!, pick_models, reciprocal_sum, store_value!, through_gauge, unpack_tiles
import ..Factorizations: block_flops, cost_models, factor_tiles!, gpu_methods, pull_back,
    retry_kernels, run_driver, single_kernel, solver_scratch, values_first!, vectors_later!, whole
using ..Truncations: Truncated, PADDED, RULE_OPTIONS

struct EighFamily{T<:Tuning} <: Family
    tuning::T
end

const SYEVD = HOST + 1

described(name, outputs, options...) =
    Description(name, "A[n,n] -> $outputs"; options=[UPLO, options...], drivers=[:syevd => [CPU]])

factorization(description; form...) = Factorization(description, EighFamily(HostTuning()),
    Form(; is_hermitian=true, by_magnitude=false, form...))

const EIGH_FULL = factorization(described(:eigh_full, "real D[n], V[n,n]", FIX_GAUGE))
const EIGH_VALS = factorization(described(:eigh_vals, "real D[n]"); has_vectors=false)

"What the truncation cuts from. The groups decide which blocks are noise."
const EIGH_BY_MAGNITUDE = factorization(described(:eigh_by_magnitude, "real D[n], V[n,n]",
    FIX_GAUGE, Option(:groups, GROUPS)); by_magnitude=true)
const EIGH_TRUNC = Truncated(described(:eigh_trunc, "real D[r], V[n,r]", FIX_GAUGE, PADDED,
    RULE_OPTIONS...), EIGH_BY_MAGNITUDE)

const OPERATIONS = (EIGH_FULL, EIGH_VALS, EIGH_BY_MAGNITUDE, EIGH_TRUNC)

block_flops(::EighFamily, form::Form, _, n, _) = (form.has_vectors ? 9 : 4 / 3) * n^3 + 30n^2

whole(operation::Factorization{<:EighFamily}) = operation.form.has_vectors ? operation : EIGH_FULL

include("cpu.jl")
include("gpu.jl")
include("pullback.jl")

end
