"""
A V = V Diagonal(D), for any square A. D descends in magnitude, then in its real and its imaginary
part, and the columns of V have norm 1. On a GPU the host does the work.
"""
module Eig

import LinearAlgebra
using ...Jobs: Arena, Caller, Description, Job, PlanRow, Span, Status, View, HOST,
    NONFINITE_INPUT, NOT_CONVERGED, NO_VIEW, OVERFLOW, SUCCESS, as_name, carve, chosen, entry,
    layout_bytes, provide_outputs!, remainder, stable_sort!, views
import ...Jobs: run_on_cpu
using ...Kernels: BlasInt, Column, Guard, Panel, Scale, Tile, MOST_GROWTH, REGISTER_BYTES,
    @plain, all_finite, blocking_work, carve_panel, column, column_abs2, covering, fix_gauge!,
    guarded_reciprocal, inner, lanes_type, lapack, larger, largest_part, leading,
    leading_dimension, least_relative_gap, lift, load_columns!, madd, make_reflector!, multiply!,
    normalizing_scale, planes, reciprocal, reflector, register, register_of, registers, safe_square,
    scale_column!, smaller, splat, unit_for, zero_columns!
using ...CpuRuntime: BlockWork, BlockwiseOperation, Group, run_blockwise, with_blas
import ...CpuRuntime: block_work, run_group!
using ..Factorizations: FIX_GAUGE, column_sizes, fill_failed_on_cpu!, survey, through_gauge
import ..Factorizations: pull_back

Base.@kwdef struct EigTuning
    "Larger blocks go to LAPACK, which deflates early and works in products."
    schur_side::Int = 200
    "A block goes to LAPACK too if so many sweeps in a row split nothing off."
    sweeps_per_value::Int = 30
end

struct Eigendecomposition <: BlockwiseOperation
    description::Description
    tuning::EigTuning
end

const EIG_FULL = Eigendecomposition(
    Description(:eig_full, "A[n,n] -> complex values D[n], complex left V[n,n]";
        options=[FIX_GAUGE], last_driver=HOST), EigTuning())
const EIG_VALS = Eigendecomposition(
    Description(:eig_vals, "A[n,n] -> complex values D[n]"; last_driver=HOST), EigTuning())

const OPERATIONS = (EIG_FULL, EIG_VALS)

include("results.jl")
include("pairs.jl")
include("hessenberg.jl")
include("schur.jl")
include("vectors.jl")
include("panel.jl")
include("lapack.jl")
include("cpu.jl")
include("pullback.jl")

end
