# Where the front ends hand over: each job goes to the back end of its device.

"Carry out a job, and return the error of each truncated group."
function execute(caller::Caller, job::Job, rule::Rule, device::Device, tuning::Tuning)
    check_driver(job.options.operation, device.platform, job.options.driver)
    return execute_on_cpu(caller, job, rule, tuning)
end

"What `execute` would do with a job whose inputs have shapes but no data."
function summarize(job::Job, device::Device, tuning::Tuning)
    check_driver(job.options.operation, device.platform, job.options.driver)
    return summarize_on_cpu(job, tuning)
end
