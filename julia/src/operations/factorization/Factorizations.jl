"""
What the factorizations share: the way of a block through packing, a solver and unpacking, on the
CPU and on a GPU. It knows them by their `Form`, and through the methods of their `Family`.
"""
module Factorizations

using ...Jobs: Allocations, Arena, Caller, Crew, DType, Description, Job, Name, Operand, Operation,
    Option, PlanRow, Role, Slot, Span, Status, Summary, Table, View, ALLOCATE, AUTO,
    CHECK_INTERRUPT, DEVICE, DEVICE_FAULT, FLOAT32, FREE, HOST, LEFT_VECTORS, MISSING_LIBRARY,
    NOBODY, NONFINITE_INPUT, NOT_CONVERGED, NOT_HERMITIAN, NO_VIEW, OUT_OF_MEMORY, OVERFLOW, REAL,
    RIGHT_VECTORS, SUCCESS, VALUES, address, aligned, allocate, as_name, ask, block_count,
    carve, chosen, column_major, distribute!, element_bytes, entry, extended, fail,
    find_role, first_fault, in_parts, is_complex, keep, layout_bytes, option, part_count,
    part_range, provide_outputs!, real_bytes, real_dtype, remainder, slice, slot_dtype,
    stable_sort!, usable_cores, views, with_allocations, with_eltype
import ...Jobs: plan_on_cpu, run_on_cpu, run_on_gpu, summarize_on_cpu, summarize_on_gpu
using ...Kernels: Bidiagonal, Lanes, LineSizes, Panel, PartialReduction, Pivots, Reflectors, Scale,
    Scratch, Tile, BUNDLE, REGISTER_BYTES, TO_THE_END, UNDIVIDED_SIDE, @plain, add_abs2,
    add_phase_cotangent!, any_lane, asymmetry_squares, at_most, average_with_adjoint!,
    begin_reduction!, below, carve_bidiagonal, carve_panel, carve_partial, carve_pivots,
    carve_reflectors, carve_sections, carve_sizes, carve_strip, chunk_scratch, column, column_abs2,
    divided_results, divided_scratch, divided_vectors!, eigenvalue_scratch, embed, epsilon,
    fill_view!, fix_gauge!, float_type, fold_chunk!, from_lanes, in_precision, inner, is_paused,
    lane, lane_numbers, larger, largest_part, leading, least_tied, load_block!, load_lane,
    load_runs, measure_lines!, measure_overlaps!, modulus, near_factor, noise_share,
    normalizing_scale, not, park!, pivot!, reduce_lanes, reduction_scratch, reflect_strip!,
    register, register_of, registers, rounded_results!, same, scalar_type, scale_column!, select,
    set_out!, set_zero!, side, splat, store_lane!, store_lanes!, store_multiple!, strip_vectors,
    sum_lanes, trailing, twisted_results, twisted_scratch, twisted_vectors!, unfold_chunk!,
    unpivot!, values_bytes, vector_entries, window
import ...Kernels: lane_count, lanes_type
using ...CpuRuntime: Group, Kernel, Schedule, new_scratch, schedule_groups, sweep!, with_blas,
    with_help
import ...CpuRuntime: run_group!
using ...GpuRuntime: DevicePointer, Geometry, Gpu, Origins, Placed, Program, Queue, Solver,
    SolverHandles, SolverReply, Staging, Transfer, Work, MOST_THREAD_BLOCKS, MUST_WAIT, NO_HANDLES,
    REDUCTION_BYTES, SIZE_QUERY, TEAM, borrow_handles, download, fetch_into, find_symbol, is_query,
    is_sound, launch, load_solver!, on_gpu, origin_of, refuse_capture, require_on_device,
    run_and_wait, transfer, upload, vendor, verdict, wait_for, wait_until_filled, with_staging,
    with_table

include("batch.jl")
include("hermitian.jl")
include("family.jl")
include("pullback.jl")
foreach(name -> include("cpu/$name.jl"), ["tuning", "plan", "hermitian", "pack", "unpack",
    "zeros", "values_first", "vectors_later", "fold", "group"])
foreach(name -> include("gpu/$name.jl"), ["records", "methods", "block_jacobi", "fitted", "costs",
    "placement", "round_plan", "launches", "host_method", "round", "self_check", "execute",
    "summary"])

end
