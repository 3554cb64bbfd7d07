# One thread computes all of an output, or of a part of a large one. The parts follow from shapes
# alone and BLAS gets one thread, so the bits do not depend on the thread count.

const PRODUCTS_KERNEL = Kernel("products")

"BLAS takes a product with at least this side and this many multiplications, where its copies pay."
const BLAS_SIDE, BLAS_VOLUME = 96, 160^3

"A part has at least so many rows or columns, since each part reads all of the other factor."
const PART_SIDE = 192

"Nanoseconds for starting a product, for an entry of its result, and for a real multiplication."
const COSTS = (25.0, 0.3, 0.05)

"""
The outputs in the order of work. If one side's factors outweigh all else, it is the order in which
those lie in memory, so that each is read from there only once.
"""
function output_order(job::Job, sums::Sums, inputs::ProductInputs)
    order, spare = ntuple(_ -> allocate(job.allocations, Int, output_count(sums)), Val(2))
    map!(identity, order, 1:output_count(sums))
    entries(X::View) = Float64(X.rows) * X.cols
    left, right = ntuple(Val(2)) do side
        sum(term -> entries(factors(inputs, term)[side]), sums.terms; init=0.0)
    end
    results = sum(k -> Float64(sums.shapes[2k-1]) * sums.shapes[2k], order; init=0.0)
    max(left, right) > 4 * (min(left, right) + results) || return order
    place(k) = isempty(terms_of(sums, k)) ? UInt(0) :
        UInt(factors(inputs, terms_of(sums, k)[1])[left > right ? 1 : 2].data)
    return stable_sort!(order, spare, (a, b) -> place(a) < place(b))
end

function plan_on_cpu(::Products, job::Job)
    sums, inputs, weight = Sums(job), ProductInputs(job), is_complex(job.settings.dtype) ? 4 : 1
    order = output_order(job, sums, inputs)
    schedule = schedule_runs(PRODUCTS_KERNEL, job, order, PRODUCT_SCRATCH_BYTES) do k
        m, n = sums.shapes[2k-1], sums.shapes[2k]
        cost = sum(terms_of(sums, k); init=0.0) do term
            COSTS[1] + COSTS[2] * m * n + COSTS[3] * weight * volume(factors(inputs, term))
        end
        (cost, max(m, n) ÷ PART_SIDE)
    end
    return keep(job.allocations, (sums, schedule))
end

planned_sums(planned::Ptr) = unsafe_load(Ptr{Tuple{Sums,Schedule}}(planned))

function summarize_on_cpu(::Products, job::Job, planned::Ptr)
    sums, schedule = planned_sums(planned)
    rows = allocate(job.allocations, PlanRow, 1)
    largest(axis) = maximum(k -> sums.shapes[2k-2+axis], 1:output_count(sums); init=0)
    rows[1] = PlanRow(as_name("products"), length(sums.terms), largest(1), largest(2))
    return summarized(job, sums, rows, sweep_bytes(schedule) + 4bytecount(schedule.groups))
end

struct Multiplying
    inputs::ProductInputs
    outputs::Span{View}
    sums::Sums
    accumulates::Bool
end

function run_on_cpu(::Products, caller::Caller, job::Job, planned::Ptr)
    sums, schedule = planned_sums(planned)
    outputs = provide_sums!(caller, job, sums)
    sweep!(Multiplying(ProductInputs(job), outputs, sums, chosen(job, :accumulate) == 1), caller,
        schedule, job.settings.dtype, new_scratch(schedule, job.allocations))
end

function run_group!(task::Multiplying, ::Type{T}, group::Group, _, scratch) where {T}
    (; inputs, sums), forms = task, task.inputs.forms
    for output in group.members
        whole, adds = task.outputs[output], task.accumulates
        rows, cols = 1:whole.rows, 1:whole.cols
        if group.cols > 1
            whole.rows >= whole.cols ? (rows = part_of(group, whole.rows)) :
                (cols = part_of(group, whole.cols))
        end
        C = window(whole, rows, cols)
        isempty(C) && continue
        for term in terms_of(sums, output)
            (A, B), factor = factors(inputs, term), scale_of(T, inputs.scales, term.row)
            # As in BLAS, a factor of zero hides NaN.
            (A.cols == 0 || factor == 0) && continue
            form, adds = ProductForm(factor, forms[1] >= 2, forms[2] >= 2, adds), true
            A, B = window(A, rows, 1:A.cols), window(B, 1:B.rows, cols)
            is_large = min(A.rows, A.cols, B.cols) >= BLAS_SIDE && volume((A, B)) >= BLAS_VOLUME
            is_large && by_blas!(C, A, B, form) || multiply!(C, A, B, form, scratch)
        end
        adds || fill_view!(T, C, 0.0)
    end
end

@noinline by_blas!(C::View, A::View, B::View, form::ProductForm) =
    with_blas(() -> multiply_by_blas!(C, A, B, form))
