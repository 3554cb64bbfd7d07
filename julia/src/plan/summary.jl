# What the public `plan` shows of a plan, the same for all devices.

struct PlanRow
    kernel::NTuple{24,UInt8}    # a name, padded with zeros
    blocks::Int
    rows::Int
    cols::Int
end

PlanRow(name::String, blocks::Int, rows::Int, cols::Int) =
    PlanRow(ntuple(i -> i <= ncodeunits(name) ? codeunit(name, i) : 0x00, Val(24)), blocks, rows,
        cols)

struct PlanSummary
    workspace_bytes::Int
    flops::Float64
    rows::Span{PlanRow}
end

"""
Real operations for one oriented block: Golub and Van Loan's counts for the methods with QR
iteration, which exceed those with divide and conquer. Jacobi is counted at its limit of `sweeps`.
"""
function block_flops(options::Options, rows::Int, cols::Int; sweeps::Int=0)
    (; operation) = options
    m, n, k = Float64(rows), Float64(cols), Float64(min(rows, cols))
    vectors = has_vectors(operation)
    flops = if is_qr(operation)
        2m * n * k + 2m * k^2
    elseif is_eigh(operation)
        (vectors ? 9 : 4 / 3) * n^3 + 30n^2
    else
        (vectors ? 14 : 4) * m * n^2 + (vectors ? 8n^3 : 0) + 60n^2 +
        (operation == SVD_FULL ? 4m^2 * n : 0) + sweeps * (3n + (vectors ? 4(m + n) : 4n)) * n^2
    end
    return is_complex(options.dtype) ? 4flops : flops
end

function summarize_on_cpu(job::Job, tuning::Tuning)
    plan = plan_cpu(job, tuning)
    rows, flops = allocate(job.allocations, PlanRow, length(plan.groups)), 0.0
    for (index, group) in enumerate(plan.groups)
        rows[index] =
            PlanRow(kernel_name(group.kernel), length(group.members), group.rows, group.cols)
        sweeps = group.kernel == JACOBI_KERNEL ? tuning.jacobi_sweeps : 0
        flops += length(group.members) * block_flops(job.options, group.rows, group.cols; sweeps)
    end
    return PlanSummary(workspace_bytes(job, plan), flops, rows)
end
