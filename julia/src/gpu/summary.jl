# What the public `plan` shows for a GPU. The rows and flops are those of the first round. The
# workspace, on the device and the host together, also covers the rounds that failures would cause.

function summarize_on_gpu(job::Job, device::Device, tuning::Tuning)
    gpu, count = find_gpu(device), length(job.inputs)
    truncating = is_truncating(job.options.operation)
    whole = truncating ? untruncated(job) : job
    attempts, rows, flops = Attempts(whole), Span{PlanRow}(), 0.0
    most = 2allocation_bytes(Transfer, 3count)     # to fill failed blocks, after the last round
    while choose_methods!(attempts, gpu, whole)
        round = with_handles(gpu, device.stream, any(is_vendors, attempts.methods)) do handles
            on_gpu(() -> plan_round(gpu, handles, whole, attempts.methods, GROUP_BYTES,
                job.allocations), gpu)
        end
        isempty(rows) && ((rows, flops) = describe_round(whole, round))
        most = max(most,
            round.device_bytes + tables_bytes(round) + host_method_bytes(whole, round, tuning))
        mark_tried!(attempts)
    end
    bytes =
        most + job_bytes(job.options.operation, count) + attempts_bytes(count) + round_bytes(count)
    return PlanSummary(bytes + (truncating ? truncation_bytes(whole) : 0), flops, rows)
end

function describe_round(job::Job, round::Round)
    rows, flops = allocate(job.allocations, PlanRow, length(round.groups)), 0.0
    for (index, group) in enumerate(round.groups)
        (; method, members) = group
        rows[index] = PlanRow(method_name(method), length(members), group.rows, group.cols)
        is_jacobi = method in (OWN_JACOBI, CU_GESVDJ_BATCHED, CU_GESVDJ, ROC_GESVDJ)
        for block in slice(round.order, members)
            m, n = is_vendors(method) ? (group.rows, group.cols) : size(oriented_input(job, block))
            flops += block_flops(job.options, m, n; sweeps=is_jacobi ? GPU_JACOBI_SWEEPS : 0)
        end
    end
    return rows, flops
end

"The most that one of the round's groups for the host takes there."
function host_method_bytes(job::Job, round::Round, tuning::Tuning)
    return maximum(round.groups; init=0) do group
        group.method == ON_HOST || return 0
        members = slice(round.order, group.members)
        copy = host_job(job, members, Ptr{UInt8}(0), job.allocations)
        return allocation_bytes(UInt8, host_method_bytes(job, members)) +
            summarize_on_cpu(copy, tuning).workspace_bytes
    end
end

function truncation_bytes(staged::Job)
    count, values = length(staged.inputs), value_count(staged)
    return layout_bytes(arena -> truncation_layout(arena, staged)) +
        job_bytes(staged.options.operation, count) + decision_bytes(count, values) +
        allocation_bytes(Float64, values) + allocation_bytes(Transfer, 3count)
end
