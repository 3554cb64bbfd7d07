# Where the front ends hand over: each job goes to the back end of its device.

function check_job(job::Job, device::Device)
    (; operation, driver) = job.options
    check_driver(operation, device.platform, driver)
    index = is_eigh(operation) ? findfirst(input -> input.rows != input.cols, job.inputs) : nothing
    index === nothing || fail(NOT_SQUARE; index)
    # Zero strides make such shapes cheap to ask for, and their sizes would overflow.
    entries(m, n) = operation == SVD_FULL ? Float64(max(m, n))^2 : Float64(m) * n
    sum(input -> entries(size(input)...), job.inputs; init=0.0) < 2.0^52 || fail(OUT_OF_MEMORY)
    return nothing
end

"A caller may hide it from inference, so that its GPU code is compiled only if it is used."
gpu_back_end(::Caller) = execute_on_gpu

"Carry out a job, and return the error of each truncated group. Faults of blocks are in its status."
function execute(caller::Caller, job::Job, rule::Rule, device::Device, tuning::Tuning)
    check_job(job, device)
    device.platform == CPU && return execute_on_cpu(caller, job, rule, tuning)
    return gpu_back_end(caller)(caller, job, rule, device, tuning)::Span{Float64}
end

"What `execute` would do with a job whose inputs have shapes but no data."
function summarize(job::Job, device::Device, tuning::Tuning)
    check_job(job, device)
    device.platform == CPU && return summarize_on_cpu(job, tuning)
    return summarize_on_gpu(job, device, tuning)
end
