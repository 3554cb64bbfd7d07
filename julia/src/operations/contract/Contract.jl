"""
The contraction of a network of block-sparse tensors, each of which lies in one flat array.

A plan is made in these steps, which have a file each: read the `network`, find the `order` of the
pairwise contractions and their `patterns` of blocks, cut that tree into `chains` and those into
`slices`, and write the `program` of each slice (`lowering`). A run only follows the program.
"""
module Contract

using ...Jobs: @plain, Allocations, Buckets, Caller, DType, Description, Growing, Job, Label,
    Labels, Operation, Option, PlanRow, Question, Settings, Span, Summary, Table, Tuples, View,
    ALIGNMENT, BAD_ROW, CPU, FLOAT32, INTEGERS, MOST_ENTRIES, NOBODY, NO_VIEW, TOO_LARGE, add!,
    address, aligned, allocate, as_name, bytecount, contents, copy_labels!, distribute!,
    element_bytes, entry, extend!, extended, fail, is_complex, keep, look_up, option, part_range,
    positions_where, provide_outputs!, real_dtype, repeated, require, row_classes, shorten!, slice,
    tabulate, views, with_allocations, with_pool
import ...Jobs: answer, plan_on_cpu, plan_on_gpu, run_on_cpu, run_on_gpu, summarize_on_cpu,
    summarize_on_gpu
using ...Kernels: Axis, ProductForm, Weight, INNER_AXES, PRODUCT_SCRATCH_BYTES, REGISTER_BYTES,
    merge_axes!, move!, simplify!, window
using ...CpuRuntime: Group, Kernel, Schedule, schedule_runs, sweep!, sweep_bytes
import ...CpuRuntime: run_group!
using ...GpuRuntime: Queue, BLAS_WORKSPACE_BYTES, require_on_device
using ..Matmul: ProductInputs, Sums, multiply_fastest!, multiply_on_gpu, product_nanoseconds
import ..Matmul
using ..Copy: ScaledMove, clear_on_cpu!, clear_vector, move_nanoseconds, move_on_gpu

# All of these are words, and count from 0. Blocks are in C order.
#
# | Option       | Content |
# |:--|:--|
# | `sizes`      | for each index: how many labels it has, and their sizes |
# | `subscripts` | for each operand, and then the result: its number of axes, and their indices |
# | `blocks`     | for each operand: how many blocks, and for each its offset and its labels |
# | `path`       | for each step, as in NumPy: how many tensors it takes, and their positions |
# | `result`     | how many blocks the result is to have, and their labels. Without it, it has |
# |              | those that get a product, sorted with the last axis the most significant |
# | `nonzeros`   | for some operands: its number, a count, and by ascending position each |
# |              | nonzero's position and its two parts as `Float64`. The entries must not change |
# | `constants`  | operands on the host that must not change, and may be read while planning |
# | `slice_bytes`| in place of the usual size of a slice, so that small tests reach every path |
#
# The result's blocks lie back to back. The widths are its entries, its number of blocks, and then
# their labels. An index may have any number of holders, but only a given `result` one that no
# operand has.
const NETWORK_OPTIONS =
    [Option(name, INTEGERS) for name in
     (:sizes, :subscripts, :blocks, :path, :result, :nonzeros, :constants, :slice_bytes)]

struct Contracting <: Operation
    description::Description
end

"Only the widths, for a fraction of a plan's cost."
struct ResultBlocks <: Question
    description::Description
end

const CONTRACT = Contracting(Description(:contract, "operands[n] -> result[s]";
    options=NETWORK_OPTIONS))
const RESULT_BLOCKS = ResultBlocks(Description(:result_blocks, "operands[n] -> result[s]";
    options=NETWORK_OPTIONS))

const OPERATIONS = (CONTRACT, RESULT_BLOCKS)

include("limits.jl")
include("patterns.jl")
include("tensors.jl")
include("network.jl")
include("constants.jl")
include("order.jl")
include("chains.jl")
include("slices.jl")
include("bundles.jl")
include("program.jl")
include("factors.jl")
include("products.jl")
include("delivery.jl")
include("lowering.jl")
include("plan.jl")
include("cpu.jl")
include("gpu.jl")

end
