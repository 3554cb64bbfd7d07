# Some operations only work out where blocks go, so that every binding shares that knowledge.

"An operation that is planned and never run. Its `answer` is the widths of its summary."
abstract type Question <: Operation end

"`answer(question, job)` is a table that lives as long as the job."
function answer end

plan_on_cpu(question::Question, job::Job) = keep(job.allocations, (answer(question, job),))

summarize_on_cpu(::Question, ::Job, planned::Ptr) =
    Summary(0, 0.0, Span{PlanRow}(), only(unsafe_load(Ptr{Tuple{Table}}(planned))))

run_on_cpu(::Question, ::Caller, ::Job, ::Ptr) = fail(BAD_REQUEST; message="it has nothing to run")
