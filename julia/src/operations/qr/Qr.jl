"A = Q R and A = L Q, with an orthonormal Q and a triangle whose diagonal is real and not negative."
module Qr

import LinearAlgebra
using ...Jobs: Arena, DType, Description, Span, View, CUDA, OVERFLOW, SUCCESS, address, in_parts,
    layout_bytes, part_count, part_range
using ...Kernels: Guard, Lanes, ProductForm, Scale, Scratch, Tile, BAND_SCRATCH_BYTES, @plain,
    all_finite, carve_sections, column, form_basis!, from_lanes, geqrf_scratch, lane_count,
    lanes_qr!, lanes_scratch, lapack_qr!, leading, load_block!, multiply!, not, over_value,
    reflect_strip!, scalar_type, scale_column!, set_side!, set_zero!, store_block!, store_multiple!,
    trailing, triangularize!, unit_for, unscale_of, window
using ...CpuRuntime: Group, Kernel
using ...GpuRuntime: Geometry, Queue, Solver, SolverReply, Wide, STRIDED, by_kind, call_rocsolver,
    launch, typed_cusolver
using ..Factorizations: Batch, CostModel, DriverCall, Factorization, Family, Form, GpuMethod,
    HostTuning, Options, Tiles, Tuning, AS_GIVEN, FOLD_KERNEL, GPU_COSTS, LANES_KERNEL, ON_HOST,
    OWN, PANEL_KERNEL, TRANSPOSED, basis_size, by_panel_strips, carve_stand_in, column_sizes,
    each_tile, factoring_program, fits_panel, flag!, fold_extra, give_up!, inner_vectors!,
    is_moderate, is_thin, kept_reduction, launch_on_tiles, load_panel!, oriented_input,
    oriented_outputs, pack!, panel_bytes, pick_models, register_type, stand_in, store_columns!,
    survey
import ..Factorizations: block_flops, cost_models, factor_tiles!, gpu_cost_shares, gpu_methods,
    launch_our_kernel, most_lane_rows, pull_back, retry_kernels, run_driver, single_kernel,
    solver_scratch, two_step_bytes, values_first!, vectors_later!

struct QrFamily{T<:Tuning} <: Family
    tuning::T
end

factorization(name, outputs, orientation; is_full=false) =
    Factorization(Description(name, "A[m,n] -> $outputs"), QrFamily(HostTuning()),
        Form(; orientation, has_values=false, is_full))

const QR_COMPACT = factorization(:qr_compact, "left Q[m,k], right R[k,n]", AS_GIVEN)
const LQ_COMPACT = factorization(:lq_compact, "left L[m,k], right Q[k,n]", TRANSPOSED)
const QR_FULL = factorization(:qr_full, "left Q[m,m], right R[m,n]", AS_GIVEN; is_full=true)
const LQ_FULL = factorization(:lq_full, "left L[m,n], right Q[n,n]", TRANSPOSED; is_full=true)

const OPERATIONS = (QR_COMPACT, LQ_COMPACT, QR_FULL, LQ_FULL)

block_flops(::QrFamily, (; is_full)::Form, m, n, _) =
    2m * min(m, n) * (n + (is_full ? 2m : min(m, n)))

include("cpu.jl")
include("wide.jl")
include("gpu.jl")
include("pullback.jl")

end
