"X with A X = B, by Gaussian elimination with partial pivoting. On a GPU the host does the work."
module Solve

using ...Jobs: Arena, Caller, Description, Job, Operation, PlanRow, Span, Status, View, ALIGNMENT,
    HOST, NONFINITE_INPUT, OVERFLOW, SINGULAR, SUCCESS, address, aligned, as_name, carve,
    layout_bytes, provide_outputs!, views
import ...Jobs: plan_on_cpu, run_on_cpu, summarize_on_cpu
using ...Kernels: BlasInt, Lanes, Tile, REGISTER_BYTES, @plain, all_finite, any_lane, by_parts,
    first_lanes, has_rows, lane_count, lapack, leading, leading_dimension, masked_load,
    masked_store!, normalizing_scale, not, planes, register_for, same, swap_parts, trailing
using ...CpuRuntime: BlockWork, Group, plan_blockwise, run_blockwise, summarize_blockwise, with_blas
import ...CpuRuntime: run_group!
using ..Factorizations: fill_failed_on_cpu!, survey
import ..Factorizations: pull_back

struct LinearSolve <: Operation
    description::Description
    "Larger blocks go to LAPACK first."
    elimination_side::Int
end

const SOLVE = LinearSolve(Description(:solve, "A[n,n], B[n,c] -> X[n,c]"; last_driver=HOST), 128)

const OPERATIONS = (SOLVE,)

include("rows.jl")
include("elimination.jl")
include("lapack.jl")
include("cpu.jl")
include("pullback.jl")

end
