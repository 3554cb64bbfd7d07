"C[k] = Σ scale * op(A[i]) * op(B[j]), over the rows (i, j, k) of a table."
module Matmul

using ...Jobs: Allocations, Arena, Caller, DType, Description, Job, Operation, Option, PlanRow,
    Span, Summary, Table, View, BAD_ROW, INTEGERS, MOST_ENTRIES, OUT_OF_MEMORY, allocate, as_name,
    bytecount, carve, check_scales, chosen, element_bytes, fail, is_complex, keep, layout_bytes,
    numbers, option, provide_outputs!, repeated, require, scale_of, slice, stable_sort!, tabulate,
    views, with_allocations, with_eltype
import ...Jobs: plan_on_cpu, plan_on_gpu, run_on_cpu, run_on_gpu, summarize_on_cpu, summarize_on_gpu
using ...Kernels: ProductForm, BAND_SCRATCH_BYTES, PRODUCT_SCRATCH_BYTES, along_rows, fill_view!,
    has_rows, is_slow_in_place, multiply_along_rows!, multiply_by_blas!, multiply_large!, window
using ...CpuRuntime: Group, Kernel, Schedule, new_scratch, part_of, schedule_runs, sweep!,
    sweep_bytes, with_blas
import ...CpuRuntime: run_group!
using ...GpuRuntime: Geometry, Placed, Probes, Program, Queue, BLAS_WORKSPACE_BYTES,
    MOST_THREAD_BLOCKS, REDUCTION_BYTES, TEAM, agrees_with_host, can_launch, fetch_matrix,
    fits_gemm, gemm, gemm_arguments, is_sound, launch, new_table, origin_of, part_at, probe,
    require_on_device, store_matrix, with_blas_handle, with_table

struct Products <: Operation
    description::Description
end

"BLAS's letters, and the conjugate alone for gradients. Bit 0 of a position transposes."
const FORMS = (:N, :T, :conjugate, :C)

# `pairs` counts from 0, and without it block i meets block i. `outputs` is the number of C's blocks
# if the caller has them, and then some may get no product.
const MATMUL = Products(Description(:matmul, "A[a,b], B[c,d] -> C[p,q]";
    options=[Option.((:pairs, :outputs, :scale), INTEGERS)...,
        Option.((:transa, :transb), (FORMS,))...,
        Option.((:has_pairs, :accumulate), ((false, true),))...]))

const OPERATIONS = (MATMUL,)

"The blocks of a job's factors, as they are multiplied."
struct ProductInputs
    A::Span{View}
    B::Span{View}
    forms::NTuple{2,Int}
    scales::Span{Float64}
end

ProductInputs(job::Job) = ProductInputs(views(job.inputs[1]), views(job.inputs[2]),
    (chosen(job, :transa), chosen(job, :transb)), numbers(job, :scale))

struct Term
    i::Int
    j::Int
    row::Int
end

@inline factors((; A, B, forms)::ProductInputs, (; i, j)::Term) =
    (isodd(forms[1]) ? transpose(A[i]) : A[i], isodd(forms[2]) ? transpose(B[j]) : B[j])

"The products by output, and within each in the table's order, which fixes the bits."
struct Sums
    terms::Span{Term}
    ends::Span{Int}     # after a 0, where each output's terms end
    shapes::Span{Int}   # rows and columns of each output
end

output_count(sums::Sums) = length(sums.ends) - 1
terms_of(sums::Sums, output::Int) = slice(sums.terms, sums.ends[output]+1:sums.ends[output+1])

refuse(row::Int, message::String) = fail(BAD_ROW; index=row, message)

function Sums(job::Job)
    inputs, pairs, given = ProductInputs(job), option(job, :pairs), option(job, :outputs)
    rows = chosen(job, :has_pairs) == 1 ? length(pairs) ÷ 3 : length(inputs.A)
    require(length(pairs) % 3 == 0 && all(>=(0), given), "the table is cut short")
    check_scales(job, rows)
    index(row, column) = 3row > length(pairs) ? row - 1 : pairs[3(row-1)+column]
    count = isempty(given) ? 0 : given[1]
    for row in 1:rows
        0 <= index(row, 1) < length(inputs.A) && 0 <= index(row, 2) < length(inputs.B) ||
            refuse(row, "names a block that A or B lacks; check pairs")
        0 <= index(row, 3) < (isempty(given) ? rows : count) ||
            refuse(row, isempty(given) ? GAP : "names a block that out lacks; check pairs")
        count = max(count, index(row, 3) + 1)
    end
    ends = fill!(allocate(job.allocations, Int, count + 2), 0)
    foreach(row -> ends[index(row, 3)+3] += 1, 1:rows)
    for k in 3:count+2
        ends[k] == 0 && isempty(given) && refuse(argmax(row -> index(row, 3), 1:rows), GAP)
        ends[k] += ends[k-1]
    end
    terms = allocate(job.allocations, Term, rows)
    for row in 1:rows
        terms[ends[index(row, 3)+2]+=1] = Term(index(row, 1) + 1, index(row, 2) + 1, row)
    end
    sums = Sums(terms, slice(ends, 1:count+1), allocate(job.allocations, Int, 2count))
    find_shapes!(sums, inputs)
    return sums
end

const GAP = "skips a block of the result; number them without gaps in pairs, or pass out"

function find_shapes!(sums::Sums, inputs::ProductInputs)
    entries = 0.0
    for output in 1:output_count(sums)
        shape = (0, 0)
        for (position, term) in enumerate(terms_of(sums, output))
            A, B = factors(inputs, term)
            A.cols == B.rows ||
                refuse(term.row, "has factors whose inner sides differ; check transa and transb")
            position == 1 || shape == (A.rows, B.cols) ||
                refuse(term.row, "has another shape than the first of its sum; check pairs")
            shape = (A.rows, B.cols)
        end
        sums.shapes[2output-1], sums.shapes[2output] = shape
        entries += Float64(shape[1]) * shape[2]
    end
    entries < MOST_ENTRIES || fail(OUT_OF_MEMORY)
end

"Have the outputs made, check them, and return them."
function provide_sums!(caller::Caller, job::Job, sums::Sums)
    require(job.results.outputs[1].count == output_count(sums), "the outputs do not fit the table")
    provide_outputs!(caller, job, sums.shapes)
    outputs = views(job.results.outputs[1])
    for (output, C) in enumerate(outputs)
        terms = terms_of(sums, output)
        isempty(terms) || size(C) == (sums.shapes[2output-1], sums.shapes[2output]) ||
            refuse(terms[1].row, "has another shape than its block of out")
    end
    return outputs
end

volume((A, B)::NTuple{2,View}) = Float64(A.rows) * A.cols * B.cols

function summarized(job::Job, sums::Sums, rows::Span{PlanRow}, bytes::Int)
    inputs = ProductInputs(job)
    flops = sum(term -> volume(factors(inputs, term)), sums.terms; init=0.0)
    tables = bytecount(sums.terms) + 16 * sizeof(Int) * output_count(sums)
    flops *= is_complex(job.settings.dtype) ? 8 : 2
    return Summary(bytes + tables, flops, rows, sums.shapes)
end

include("cpu.jl")
include("gpu.jl")
include("gpu_check.jl")

end
