# What a factorization has to supply. m and n are the sides of an oriented block.

"The solvers that several operations share. It is plain data, with a field `tuning`."
abstract type Family end

struct Factorization{F<:Family} <: Operation
    description::Description
    family::F
    form::Form
end

"`block_flops(family, form, m, n, kernel::Name)`: real operations, were the block real."
function block_flops end

"`cost_models(family, options)`: a `CostModel` for a lane group, and one for a single block."
function cost_models end

"The most rows that a block may have on lanes."
most_lane_rows(::Family) = typemax(Int)

"Whether its blocks can be thin."
can_fold(::Family) = true

"`single_kernel(family, options, m, n)`, for a block that shares no lane group."
function single_kernel end

"`retry_kernels(family, kernel)`: the two kernels of one step that a block tries next, in turn."
function retry_kernels end

"""
    solver_scratch(family, arena, V, kernel, form, m, n)
    factor_tiles!(family, tiles, kernel, batch, members)

A kernel of one step. It gets the tiles of `group_layout`, and its own scratch as their `rest`.
"""
function solver_scratch end
function factor_tiles! end

"""
    values_first!(family, T, batch, group, kept, scratch)
    vectors_later!(family, T, batch, group, kept, scratch)

A kernel of two steps, for which `two_step_bytes` sizes the memory.
"""
function values_first! end
function vectors_later! end

"`gpu_methods(family, platform)`: each `GpuMethod` in the order of trial, and `ON_HOST` last."
function gpu_methods end

"`launch_our_kernel(family, queue, batch::DeviceBatch, count, cols, shared_bytes)`."
function launch_our_kernel end

"""
`launch_blocked(family, call::BlockedCall)`, for the kernels around `rotate_panels`. A family with
no `BLOCKED` method never gets here, but the call has to resolve when the core is compiled.
"""
launch_blocked(::Family, _) = nothing

"The time of a block on our kernel and on the vendor's driver, as shares of an SVD's."
gpu_cost_shares(::Family) = (kernel=1.0, vendor=1.0)

"`run_driver(family, method, call::DriverCall)`: factor the tiles, unpack them, and reply."
function run_driver end
