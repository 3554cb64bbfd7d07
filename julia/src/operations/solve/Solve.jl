"X with A X = B, by Gaussian elimination with partial pivoting. On a GPU the host does the work."
module Solve

using ...Jobs: Arena, Caller, Description, Job, PlanRow, Span, Status, View, ALIGNMENT,
    HOST, NONFINITE_INPUT, OVERFLOW, SINGULAR, SUCCESS, address, aligned, as_name, carve,
    layout_bytes, provide_outputs!, remainder, slice, views
import ...Jobs: run_on_cpu
using ...Kernels: BlasInt, Lanes, Tile, REGISTER_BYTES, @plain, all_finite, any_lane, at_most,
    below, by_parts, embed, first_lanes, float_type, has_rows, lane, lane_count, lanes_type, lapack,
    leading, leading_dimension, load_lane, madd, masked_load, masked_store!, normalizing_scale, not,
    planes, register_for, same, scalar_type, select, set_identity!, swap_parts, trailing
using ...CpuRuntime: BlockWork, BlockwiseOperation, Group, run_blockwise, with_blas
import ...CpuRuntime: block_work, run_group!
using ..Factorizations: fill_failed_on_cpu!, load_lane!, survey
import ..Factorizations: pull_back

Base.@kwdef struct SolveTuning
    "Lanes take a block if its A and its B have at most so many columns together."
    lanes_columns::Int = 20
    "Larger blocks go to LAPACK."
    elimination_side::Int = 256
end

struct LinearSolve <: BlockwiseOperation
    description::Description
    tuning::SolveTuning
end

const SOLVE =
    LinearSolve(Description(:solve, "A[n,n], B[n,c] -> X[n,c]"; last_driver=HOST), SolveTuning())

const OPERATIONS = (SOLVE,)

include("pivots.jl")
include("lanes.jl")
include("rows.jl")
include("elimination.jl")
include("lapack.jl")
include("cpu.jl")
include("pullback.jl")

end
