# One launch for a whole table. matmul.cu is the other side.

const MATMUL_PROGRAM = Program(joinpath(@__DIR__, "matmul.cu"))

struct DeviceTerm
    A::View
    B::View
    factor::ComplexF64
end

struct DeviceSum
    C::View
    first::Int
    count::Int
end

table_bytes(sums::Sums) =
    aligned(output_count(sums) * sizeof(DeviceSum)) + length(sums.terms) * sizeof(DeviceTerm)

function run_on_gpu(::Products, caller::Caller, job::Job)
    queue, sums, inputs = Queue(caller, job), Sums(job), Inputs(job)
    outputs = provide_sums!(caller, job, sums)
    entries = maximum(C -> C.rows * C.cols, outputs; init=0)
    entries == 0 && return
    terms = map!(allocate(job.allocations, DeviceTerm, length(sums.terms)), sums.terms) do term
        DeviceTerm(factors(inputs, term)..., scale_of(ComplexF64, inputs.scales, term.row))
    end
    items = map!(k -> DeviceSum(outputs[k], sums.ends[k], length(terms_of(sums, k))),
        allocate(job.allocations, DeviceSum, length(outputs)), eachindex(outputs))
    table = require_on_device(queue, table_bytes(sums))
    remote_terms = table + aligned(bytecount(items))
    run_and_wait(queue) do
        upload(queue, table, items)
        upload(queue, remote_terms, terms)
        launch(queue, MATMUL_PROGRAM, "multiply", by_entries(length(items), entries), table,
            remote_terms, inputs.forms[1] ÷ 2, inputs.forms[2] ÷ 2, chosen(job, :accumulate))
    end
end

function summarize_on_gpu(::Products, job::Job)
    sums = Sums(job)
    return summarized(job, sums, "multiply", 2table_bytes(sums))
end
