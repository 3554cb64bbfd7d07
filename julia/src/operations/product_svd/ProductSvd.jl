"""
The truncated SVD of a product, block by block. A large block of which few values are kept is not
formed: subspace iteration on its factors (subspace.jl) reduces it to a small matrix between two
bases. Those small matrices and the blocks that are formed then share one ordinary truncation.
"""
module ProductSvd

using ...Jobs: Allocations, Caller, DType, Description, Growing, Job, Operand, Operation, Option,
    Results, Settings, Span, Status, Table, View, AUTO, CPU, DEVICE, FLOAT32, FREE, HOST, INTEGERS,
    NONFINITE_INPUT, NO_VIEW, OVERFLOW, PROVIDE_ERRORS, PROVIDE_OUTPUTS, SIDES_DIFFER, SUCCESS,
    UNSET, add!, address, aligned, allocate, ask, bits, block_count, chosen, contents,
    element_bytes, entry, fail, free_all, is_complex, keep, numbers, option, plan_job,
    positions_where, real_bytes, real_dtype, repeated, require, run_job, shorten!, slice,
    stable_sort!, tabulate, views, will_raise, with_allocations, with_eltype
import ...Jobs: plan_on_cpu, run_on_cpu, run_on_gpu, summarize_on_cpu, summarize_on_gpu
using ...Kernels: Tile, fill_view!, fix_gauge!, window
using ...GpuRuntime: DevicePointer, Geometry, Placed, Probes, Program, Queue, Transfer, MOST_SLICES,
    REDUCTION_BYTES, TEAM, by_entries, can_launch, download, fetch_matrix, find_gpu, launch,
    origin_of, probe, refuse_capture, require_on_device, run_and_wait, store_matrix, transfer,
    with_table, without
using ..Factorizations: Factors, Options, takes
using ..Truncations: Delivery, Rule, NO_WORK, UNIT_NORM, ZERO_NORM, add_value, bits_precede, cap,
    copy_kept!, deliver_on_gpu, each_group, find_cut!, group_of, limit_tables, limits_of,
    magnitude_at, most_kept, ranked_values, spoil_errors!, weight, with_decision
using ..Svd: BLOCKED_JACOBI, JACOBI, KEPT_FACTORS, OWN_JACOBI, SVD_COMPACT, SVD_TRUNC, TRUNCATION
using ..Qr: QR_COMPACT, QR_FULL
using ..Matmul: ProductInputs, Sums, Term, MATMUL, multiply_on_gpu

struct TruncatingProduct <: Operation
    description::Description
    "A factor on the cost of forming a block. Tests raise it, so that small ones iterate."
    reluctance::Float64
end

# Only the shapes of `product` are read. `factors` has the blocks of one factor after another, and
# `forms` for each factor what is done to it, as matmul's `transa`.
const PRODUCT_SVD_TRUNC = TruncatingProduct(Description(:product_svd_trunc,
    "product[m,n], factors[a,b] -> $KEPT_FACTORS";
    options=[TRUNCATION.options; Option(:forms, INTEGERS)], truncates=true, is_chained=true,
    last_driver=AUTO), 1.0)

const OPERATIONS = (PRODUCT_SVD_TRUNC,)

include("place.jl")
include("panels.jl")
include("sizes.jl")
include("gpu.jl")
include("gpu_check.jl")
include("nested.jl")
include("chain.jl")
include("forming.jl")
include("subspace.jl")
include("steering.jl")
include("reduced.jl")
include("finish.jl")

end
