"The rule that decides what is kept, and the operations that apply it, alone or to factors."
module Truncations

using ...Jobs: Allocations, Arena, Caller, Description, Job, Operand, Operation, Option, PlanRow,
    Results, Role, Settings, Span, Status, Summary, Table, View, AUTO, CPU, FLOAT32, GROUPS, HOST,
    LEFT_VECTORS, NONFINITE_INPUT, NO_VIEW, OVERFLOW, PER_BLOCK, PER_GROUP, PROVIDE_ERRORS,
    RIGHT_VECTORS, SUCCESS, UNSET, VALUES, WEIGHTS, address, allocate, ask, block_count, carve,
    chosen, column_major, distribute!, element_bytes, entry, extended, find_role, keep,
    layout_bytes, numbers, offers, option, provide_outputs!, real_bytes, real_dtype, repeated,
    require, shifted, slice, stable_sort!, tabulate, views, will_raise, with_allocations,
    with_eltype
import ...Jobs: plan_on_cpu, run_on_cpu, run_on_gpu, summarize_on_cpu, summarize_on_gpu
using ...Kernels: Goal, PartialReduction, @plain, fill_view!, hidden_norm, is_paused, resolves,
    set_out!
using ...CpuRuntime: Group, Schedule, new_scratch, sweep!
import ...CpuRuntime: run_group!
using ...GpuRuntime: DevicePointer, Geometry, Placed, Probes, Program, Queue, Transfer,
    MUST_USE_HOST, TEAM, by_items, can_launch, download, fetch_matrix, fetch_records, is_sound,
    launch, new_table, origin_of, part_at, probe, refuse_capture, require_on_device, run_and_wait,
    store_matrix, transfer, upload, wait_for, with_table
using ..Factorizations: Batch, Factorization, Factors, Family, Options, Pipeline, Tuning,
    FACTOR_ROLES, PANEL_KERNEL, STAGED_BYTES_PER_BLOCK, bytes_of_steps, factor_dtype, factor_group!,
    factor_on_gpu!, fill_failed_on_cpu!, first_step!, give_up!, kept_partial, origin_number,
    plan_batch, refuse_unhermitian!, retry_if_unconverged!, second_step!, stage_outputs!,
    staged_batch, staging_bytes, summarize_batch, wants_vectors, with_outputs

include("rule.jl")

"The rule on spectra at hand."
struct Ranks <: Operation
    description::Description
end

const TRUNCATION_RANKS = Ranks(Description(:truncation_ranks, "real values S[n] ->";
    options=RULE_OPTIONS, truncates=true))

const NO_WORK = Summary(0, 0.0, Span{PlanRow}(), Table())

plan_on_cpu(::Ranks, ::Job) = C_NULL
run_on_cpu(::Ranks, ::Caller, job::Job, _) = decide!(job, Rule(job), views(job.inputs[1]))
summarize_on_cpu(::Ranks, job::Job, _) = NO_WORK

"The truncation of whole factors that are at hand."
struct Cut <: Operation
    description::Description
end

"""
The leading part of the `whole` factorization, whose values descend by magnitude. That is `cut` of
its factors, but the vectors that are dropped need not be found.
"""
struct Truncated{F} <: Operation
    description::Description
    whole::Factorization{F}
    cut::Cut
end

const PADDED = Option(:padded, (false, true))

"Have the outputs made for what was decided, and return their tables."
function provide_kept!(caller::Caller, job::Job, rule::Rule)
    provide_outputs!(caller, job, rule.pads ? most_kept(job, rule) : job.results.ranks)
    return Factors(job)
end

"Only a `width` that was given can be too small for the ranks."
function require_room(outputs::Factors, job::Job)
    has_room(block) = job.results.ranks[block] <= outputs.values[block].rows
    require(all(has_room, 1:block_count(job)), "a block keeps more values than its width")
end

"The `summary` of the whole factorization, with the decision and so many `bytes` more."
function with_decision(summary::Summary, job::Job, bytes::Int)
    per_block = 2STAGED_BYTES_PER_BLOCK + 3sizeof(Int) + sizeof(Norm)
    per_value = 2sizeof(RankedValue) + sizeof(Int)
    return extended(summary, bytes + per_block * block_count(job) + per_value * value_count(job);
        widths=most_kept(job, Rule(job)))
end

value_count(job::Job) = sum(spectrum_lengths(job), 1:block_count(job); init=0)

"A factor with one column for each value."
by_columns(view::View, factor::Role) = factor == RIGHT_VECTORS ? transpose(view) : view

"The part of a factor that belongs to the first `rank` values."
leading_part((; data, rows, cols, row_stride, col_stride)::View, factor::Role, rank::Int) =
    View(data, factor == LEFT_VECTORS ? rows : rank, factor == LEFT_VECTORS ? rank : cols,
        row_stride, col_stride)

include("delivery.jl")
include("twins.jl")
include("pausing.jl")
include("cpu.jl")
include("gpu_rule.jl")
include("gpu.jl")
include("gpu_check.jl")
include("cut.jl")

end
