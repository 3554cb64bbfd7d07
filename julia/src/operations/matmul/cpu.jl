# One thread computes all of an output, or of a part of a large one. The parts follow from shapes
# alone and BLAS gets one thread, so the bits do not depend on the thread count.

const PRODUCTS_KERNEL = Kernel("products")

"""
A part has at least so many rows or columns, since each part reads all of the other factor. If that
is large too, BLAS copies it from beyond L2, and a part has twice as many.
"""
const PART_SIDE = 256

"For starting a product, for the entries of its result, and for its real multiplications."
product_nanoseconds(A::View, B::View, dtype::DType) =
    25.0 + 0.3 * A.rows * B.cols + 0.05 * (is_complex(dtype) ? 4 : 1) * volume((A, B))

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
    sums, inputs = Sums(job), ProductInputs(job)
    order = output_order(job, sums, inputs)
    entry_bytes = element_bytes(job.settings.dtype)
    has_large = any(term -> is_large(factors(inputs, term), entry_bytes), sums.terms)
    scratch = has_large ? PRODUCT_SCRATCH_BYTES : BAND_SCRATCH_BYTES
    schedule = schedule_runs(PRODUCTS_KERNEL, job, order, scratch) do k
        m, n = sums.shapes[2k-1], sums.shapes[2k]
        cost = sum(terms_of(sums, k); init=0.0) do term
            product_nanoseconds(factors(inputs, term)..., job.settings.dtype)
        end
        (cost, max(m, n) ÷ (min(m, n) < BLAS_SIDE ? PART_SIDE : 2PART_SIDE))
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

# The gate takes as long as a small product. So a run that begins with BLAS passes it only once.
function run_group!(task::Multiplying, ::Type{T}, group::Group, _, scratch) where {T}
    length(group.members) > 1 && begins_with_blas(task, T, group.members[1]) ||
        return sum_products!(task, T, group, scratch, false)
    return with_blas(() -> sum_products!(task, T, group, scratch, true))
end

function begins_with_blas(task::Multiplying, ::Type{T}, output::Int) where {T}
    terms, form = terms_of(task.sums, output), ProductForm(one(T), false, false, false)
    isempty(terms) && return false
    _, A, B = along_rows(task.outputs[output], factors(task.inputs, terms[1])..., form)
    return suits_blas(T, A, B)
end

@noinline function sum_products!(task::Multiplying, ::Type{T}, group::Group, scratch,
    holds_gate::Bool) where {T}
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
            multiply_fastest!(C, A, B, form, scratch, holds_gate)
        end
        adds || fill_view!(T, C, 0.0)
    end
end

"""
The product, by our kernel or by BLAS. The choice follows from shapes and strides alone. No side may
be zero. `scratch` has `PRODUCT_SCRATCH_BYTES`, of which only `BAND_SCRATCH_BYTES` are used unless
the product `is_large`. A caller inside `with_blas` must say so.
"""
@inline function multiply_fastest!(C::View, A::View, B::View, form::ProductForm{T},
    scratch::Ptr{UInt8}, holds_gate::Bool=false) where {T}
    C, A, B, form = along_rows(C, A, B, form)
    suits_blas(T, A, B) && by_blas!(C, A, B, form, holds_gate) && return nothing
    is_large((A, B), sizeof(T)) ? multiply_large!(C, A, B, form, scratch) :
        multiply_along_rows!(C, A, B, form, scratch)
    return nothing
end

"OpenBLAS gives one thread to a product with fewer multiplications, even to one with a vector."
const UNTHREADED_VOLUME = 4096

@noinline function by_blas!(C::View, A::View, B::View, form::ProductForm, holds_gate::Bool)
    holds_gate && return multiply_by_blas!(C, A, B, form)
    side = volume((A, B)) < UNTHREADED_VOLUME ? 0 : typemax(Int)
    return with_blas(() -> multiply_by_blas!(C, A, B, form), side)
end

"A product with a vector pays for a call of BLAS from this inner side on, or from this volume."
const LONG_SIDE, VECTOR_VOLUME = 128, 1024

"BLAS's copies pay from these sides on: both outer ones, and the inner one."
const BLAS_SIDE, BLAS_DEPTH = 96, 160

"Whether a product takes about two microseconds or more. Up to 8, a side changes that little."
@inline is_large((A, B)::NTuple{2,View}, entry_bytes::Int) =
    Float64(max(A.rows, 8)) * A.cols * max(B.cols, 8) * entry_bytes >= 1 << 18

"Whether BLAS is at least as fast as our kernel, on factors that `along_rows` has given."
@inline function suits_blas(::Type{T}, A::View, B::View) where {T}
    m, k, n = A.rows, A.cols, B.cols
    # With one column our registers are all but empty. One row is as fast while its sums are short.
    is_long = k >= LONG_SIDE || volume((A, B)) >= VECTOR_VOLUME
    n == 1 && return is_long && k > 1
    m == 1 && return is_long && k > 8
    is_large((A, B), sizeof(T)) || return false
    min(m, n) >= BLAS_SIDE && k > BLAS_DEPTH && return true
    # BLAS reads a scattered B in long runs. It also transposes entries of two lanes faster.
    has_rows(T, B) || return sizeof(T) == 16 && 6 < m <= 32 && min(k, n) > 8
    return (k > 32 || k * sizeof(T) > 384) && is_slow_in_place(B.row_stride, k, m)
end
