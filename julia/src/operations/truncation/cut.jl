# The truncation of factors that are at hand. Derivatives need the discarded vectors too, so they
# factor wholly and then cut, and so does a cluster, whose client decides for all workers.

"""
For a caller that has decided already, and passes the ranks as `block_maxrank`: what to divide the
kept values by in place of `normalize`, and how many columns `padded` blocks get.
"""
const DECIDED_OPTIONS = [Option(:divisor, PER_GROUP), Option(:width, PER_BLOCK)]

"The cut that takes all options of the truncation `like`, and gives what that gives."
Cut(name::Symbol, signature::String, like::Description) = Cut(Description(name, signature;
    options=[like.options; DECIDED_OPTIONS], last_driver=AUTO, truncates=true))

whole_factors(job::Job) = Factors(job.description.inputs, job.inputs)

plan_on_cpu(::Cut, ::Job) = C_NULL

function run_on_cpu(::Cut, caller::Caller, job::Job, _)
    rule, whole = Rule(job), whole_factors(job)
    divisors = decide!(job, rule, whole.values)
    will_raise(job) && return
    delivery = Delivery(caller, job, rule, divisors)
    with_eltype(job.settings.dtype) do T
        foreach(block -> copy_kept!(T, delivery, block, whole, block), 1:block_count(job))
    end
end

summarize_on_cpu(::Cut, job::Job, _) = with_decision(NO_WORK, job, 0)

function run_on_gpu(::Cut, caller::Caller, job::Job, _)
    queue, rule, given = Queue(caller, job), Rule(job), whole_factors(job)
    whole = Factors(given.left, end_to_end(queue, given.values, job), given.right)
    can_decide_on_gpu(queue, job, rule) ? cut_on_gpu(queue, job, rule, whole) :
        cut_by_host(queue, job, rule, whole)
end

summarize_on_gpu(::Cut, job::Job, _) =
    with_decision(NO_WORK, job, gpu_cut_bytes(job) + gathering_bytes(job))
