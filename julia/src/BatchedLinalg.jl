"""
Batched factorizations of many small blocks of differing sizes. Start at
[`batched_svd_compact`](@ref) and [`batched_svd_trunc`](@ref).
"""
module BatchedLinalg

import LinearAlgebra

# Each submodule imports by name, and only from those above it.
include("core/Jobs.jl")
include("kernels/Kernels.jl")
include("runtime/cpu/CpuRuntime.jl")
include("runtime/gpu/GpuRuntime.jl")
include("operations/Operations.jl")
include("capi/CApi.jl")
include("bindings/xla/XlaBinding.jl")
include("bindings/python/PythonBinding.jl")

# The Julia binding is this module itself, where the public names belong.
using .Jobs: Allocations, Caller, DType, Description, Failure, Job, Operand, Operation, Option,
    PlanRow, Platform, Results, Service, Settings, Side, Slot, Span, Status, Table, View, ALLOCATE,
    CHOICE, CPU, DECIDED_SIDE, FREE, GROUPS, INTEGERS, JOIN_WORKERS, LEFT_VECTORS, MESSAGES, NUMBER,
    OUTPUT_OVERLAPS_INPUT, PER_BLOCK, PER_GROUP, PROVIDE_OUTPUTS, REAL, SAME, START_WORKERS,
    SUCCESS, TOO_LARGE, UNKNOWN_DRIVER, UNSET, VALUES, WARN, WEIGHTS, allocate, bits, block_count,
    bytecount, entry, fail, find_role, free_all, new_operands, plan_job, run_job, set_record!,
    summarize_job, views, with_allocations
using .Kernels: Guard, PullbackOptions, largest_part, over_value, unit_for
using .CpuRuntime: Team, work_in
using .Operations.Factorizations: pull_back, whole
using .Operations.Truncations: Cut, Truncated, ABSORB, POWERS, TRUNCATION_RANKS, share
using .Operations: OPERATIONS

foreach(name -> include("bindings/julia/$name.jl"), ["errors", "arrays", "packed", "containers",
    "keywords", "signature", "inputs", "call", "outputs", "planning", "truncation", "pullbacks",
    "truncated_pullbacks", "tabled", "linear_pullbacks", "cache", "routed", "extensions"])
include("bindings/julia/svd.jl")
include("bindings/julia/eigh.jl")
include("bindings/julia/eig.jl")
include("bindings/julia/qr.jl")
include("bindings/julia/polar.jl")
include("bindings/julia/solve.jl")
include("bindings/julia/matmul.jl")
include("bindings/julia/copy.jl")
foreach(name -> include("bindings/julia/$name.jl"), ["structure", "block_tensor", "rearranging",
    "tensor_arithmetic", "tensor_pullbacks", "subscripts", "contracting", "network", "einsum",
    "contraction", "tensordot", "by_axes", "chain", "sector_chain", "product_svd"])

public_name(operation::Operation, suffix="") = Symbol(:batched_, operation.description.name, suffix)

"The operation behind each public function that takes a container of blocks for each input."
const FUNCTIONS = Dict{Function,Operation}(
    getfield(@__MODULE__, public_name(operation)) => operation for operation in OPERATIONS
    if isdefined(@__MODULE__, public_name(operation, :_pullback)) &&
       !operation.description.is_tabled && !operation.description.is_chained)

for (f, operation) in FUNCTIONS
    inputs = operation.description.inputs
    arguments = length(inputs) == 1 ? "blocks" : join((slot.name for slot in inputs), ", ")
    for (suffix, text) in (
        "!" => "[`$f`](@ref) into given strided arrays: `$(f)!($arguments, out; keywords...)`.",
        "_pullback" => "[`$f`](@ref) with a pullback; see [`batched_svd_compact_pullback`](@ref).")

        name = public_name(operation, suffix)
        isdefined(@__MODULE__, name) && name !== :batched_svd_compact_pullback &&
            @eval @doc $text $name
    end
end

include("precompile.jl")

end
