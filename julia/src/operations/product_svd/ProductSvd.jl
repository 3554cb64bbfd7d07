"""
The truncated SVD of a product, block by block. A large block of which few values are kept is not
formed: subspace iteration on its factors (subspace.jl) reduces it to a small matrix between two
bases. Those small matrices and the blocks that are formed then share one ordinary truncation.
"""
module ProductSvd

using ...Jobs: @plain, Allocations, Caller, DType, Description, Job, Operand, Operation, Option,
    Results, Settings, Span, Status, Summary, Table, View, AUTO, CPU, FLOAT32, FREE, INTEGERS,
    NONFINITE_INPUT, NOBODY, NO_VIEW, OVERFLOW, SIDES_DIFFER, SUCCESS, UNSET, address, aligned,
    allocate, ask, block_count, chosen, element_bytes, entry, fail, is_complex, keep, new_operands,
    numbers, option, plan_job, positions_where, provide_outputs!, real_bytes, real_dtype, repeated,
    require, run_job, set_shapes!, slice, stable_sort!, tabulate, views, will_raise,
    with_allocations, with_eltype
import ...Jobs: plan_on_cpu, run_on_cpu, run_on_gpu, summarize_on_cpu, summarize_on_gpu
using ...Kernels: Tile, fill_view!, fix_gauge!, window
using ...GpuRuntime: Queue, MUST_USE_HOST, download, lay_out!, refuse_capture, require_on_device,
    run_and_wait, transfer_operands, upload, without_outputs
using ..Factorizations: Factors
using ..Truncations: Delivery, Norm, Rule, NO_WORK, UNIT_NORM, ZERO_NORM, add_value, bits_precede,
    cap, copy_kept!, each_group, find_cut!, group_of, limit_tables, limits_of, magnitude,
    magnitude_at, most_kept, ranked_values, spoil_errors!, weight, with_decision
using ..Svd: KEPT_FACTORS, SVD_COMPACT, SVD_TRUNC, TRUNCATION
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

include("panels.jl")
include("nested.jl")
include("chain.jl")
include("on_device.jl")
include("subspace.jl")
include("steering.jl")
include("reduced.jl")
include("finish.jl")

end
