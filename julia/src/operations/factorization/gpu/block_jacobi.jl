# Block Jacobi, for blocks beyond shared memory. All of a group share its launches: one per round of
# a sweep, and those of their family before and after. kernels/rotate_panels.cu is the other side.

"A `Program` of the files at `paths`, around `rotate_panels`."
blocked_program(paths::String...) = factoring_program(
    joinpath.(@__DIR__, "kernels", ["workspace.cuh", "rotate_panels.cu"])..., paths...)

# The first launch has one thread block per matrix, which is too little for larger ones.
blocked_method(name::String, drivers::Vector{Int}) =
    GpuMethod(; name, maker=BLOCKED, drivers, most_rows=4096, most_cols=512)

# As in the kernels.
const PANEL, PROGRESS_BYTES, ROTATION_BYTES = 16, 64, 32

"""
The sweeps that a block usually takes, and those that are queued, since nothing waits to see.
Launches after a block's last sweep return at once. At side 512 the worst seen are 15 for the SVD,
and 35 for eigh, which has no QR to set clusters apart.
"""
block_sweeps(form::Form) = form.is_hermitian ? (usual=22, queued=56) : (usual=9, queued=24)

panel_pairs(cols::Int) = cld(cols, 2PANEL)
rounds_per_sweep(cols::Int) = 2panel_pairs(cols) - 1

"Of the `Workspace` of an oriented block."
function blocked_bytes((; form, dtype)::Options, m::Int, n::Int)
    width = max(n, basis_size(form, m, n))
    entries = (2n + m) * n + (form.has_vectors && has_two_bases(form)) * (m * width + n * n)
    return aligned(PROGRESS_BYTES + 2width * NOTE_BYTES + entries * element_bytes(dtype))
end

blocked_bytes(batch::Batch, block::Int) =
    blocked_bytes(batch.options, size(oriented_input(batch, block))...)

"A group of `count` blocks, whose sides are at most `rows` and `cols`."
struct BlockedCall
    queue::Queue
    form::Form
    batch::DeviceBatch
    workspace::DevicePointer
    count::Int
    rows::Int
    cols::Int
end

"Launch a kernel with a thread block per matrix."
launch_per_block(call::BlockedCall, program::Program, name::String, more::Vararg{Int,N}) where {N} =
    launch(call.queue, program, name, Geometry(call.count, call.rows), call.batch, call.workspace,
        more...)

"Launch a kernel with a team per column of each left factor."
function launch_per_column(call::BlockedCall, program::Program, name::String)
    columns = max(call.cols, basis_size(call.form, call.rows, call.cols))
    launch(call.queue, program, name, by_column_teams(call.count, columns), call.batch,
        call.workspace)
end

"Few teams per thread block spread a large matrix over the device."
by_column_teams(count::Int, columns::Int; teams=8) =
    Geometry(count, cld(columns, teams), teams, REDUCTION_BYTES)

"The shared memory of `rotate_panels`. In complex double precision that is more than 48 KiB."
rotating_bytes(dtype::DType) =
    REDUCTION_BYTES + PANEL * ROTATION_BYTES + 3 * 2PANEL * (2PANEL + 1) * element_bytes(dtype)

"Queue all sweeps, and return the number of their launches."
function rotate_panels(call::BlockedCall, program::Program)
    geometry = Geometry(call.count, panel_pairs(call.cols), PANEL^2 ÷ TEAM,
        rotating_bytes(call.queue.dtype))
    launches = block_sweeps(call.form).queued * rounds_per_sweep(call.cols)
    for number in 0:launches-1
        launch(call.queue, program, "rotate_panels", geometry, call.batch, call.workspace, number)
    end
    return launches
end
