# A job is one call as plain data. Both languages build the same job, so everything below the
# front ends is written once. python/batched_linalg/_protocol.py mirrors the enums.

@enum Operation::Int32 begin
    SVD_COMPACT
    SVD_FULL
    SVD_VALS
    SVD_TRUNC
    EIGH_FULL
    EIGH_VALS
    EIGH_TRUNC
    QR_COMPACT
    LQ_COMPACT
end

is_svd(operation::Operation) = operation <= SVD_TRUNC
is_eigh(operation::Operation) = EIGH_FULL <= operation <= EIGH_TRUNC
is_qr(operation::Operation) = operation >= QR_COMPACT
is_truncating(operation::Operation) = operation == SVD_TRUNC || operation == EIGH_TRUNC
has_vectors(operation::Operation) = operation != SVD_VALS && operation != EIGH_VALS

@enum Driver::Int32 AUTO GESVDJ GESVDX GESVD GESDD GESVDA GESVDP JACOBI HOST SYEVD NO_SUCH_DRIVER

@enum Platform::Int32 CPU CUDA ROCM

struct Device
    platform::Platform
    ordinal::Int
    stream::Ptr{Cvoid}
end

const HOST_DEVICE = Device(CPU, 0, C_NULL)

"The drivers that `operation` has on `platform`, as a set of bits."
function available_drivers(operation::Operation, platform::Platform)
    common = bits(AUTO, HOST)
    is_eigh(operation) && platform == CPU && return common | bits(SYEVD)
    is_svd(operation) || return common
    common |= bits(GESVDJ, GESVD, JACOBI)
    return common | (platform == CUDA ? bits(GESVDA, GESVDP) : bits(GESVDX, GESDD))
end

bits(members::Enum...) = mapreduce(member -> 1 << Int(member), |, members)
has_bit(set::Int, member::Enum) = set & bits(member) != 0

function check_driver(operation::Operation, platform::Platform, driver::Driver)
    available = available_drivers(operation, platform)
    has_bit(available, driver) || fail(UNKNOWN_DRIVER; detail=available)
    return nothing
end

@enum DType::Int32 FLOAT32 FLOAT64 COMPLEX64 COMPLEX128

is_complex(dtype::DType) = dtype >= COMPLEX64
real_dtype(dtype::DType) = DType(Int32(dtype) & Int32(1))
element_bytes(dtype::DType) = (real_dtype(dtype) == FLOAT32 ? 4 : 8) << is_complex(dtype)
real_bytes(dtype::DType) = element_bytes(real_dtype(dtype))

"Call `f(T)` with the element type as a constant: four static calls, no dynamic dispatch."
@inline function with_eltype(f::F, dtype::DType) where {F}
    # Unless inlined, `f` is not specialized on a type by Julia 1.10, and allocates.
    dtype == FLOAT32 && return @inline f(Float32)
    dtype == FLOAT64 && return @inline f(Float64)
    dtype == COMPLEX64 && return @inline f(ComplexF32)
    return @inline f(ComplexF64)
end

"Where a caller's matrix lies. Strides count bytes. A vector is a matrix of one column."
struct View
    data::Ptr{UInt8}
    rows::Int
    cols::Int
    row_stride::Int
    col_stride::Int
end

const NO_VIEW = View(C_NULL, 0, 0, 0, 0)

column_major(data::Ptr, rows, cols, element) = View(data, rows, cols, element, rows * element)

Base.size(view::View) = (view.rows, view.cols)
Base.isempty(view::View) = view.rows == 0 || view.cols == 0
Base.transpose(view::View) = View(view.data, view.cols, view.rows, view.col_stride, view.row_stride)

shifted(view::View, bytes::Int) =
    View(view.data + bytes, view.rows, view.cols, view.row_stride, view.col_stride)

@inline address(::Type{T}, view::View, i, j=1) where {T} =
    Ptr{T}(view.data + (i - 1) * view.row_stride + (j - 1) * view.col_stride)

"Every operation writes a block as `left * Diagonal(values) * right`, or a part of that."
@enum Factor::Int32 LEFT = 1 VALUES RIGHT

"The factors of `operation`, in the order in which its public function returns them."
function returned_factors(operation::Operation)
    has_vectors(operation) || return FACTOR_ORDERS[1]
    return FACTOR_ORDERS[is_eigh(operation) ? 2 : is_qr(operation) ? 3 : 4]
end

const FACTOR_ORDERS = ([VALUES], [VALUES, LEFT], [LEFT, RIGHT], [LEFT, VALUES, RIGHT])

factor_dtype(dtype::DType, factor::Factor) = factor == VALUES ? real_dtype(dtype) : dtype

function factor_shape(operation::Operation, factor::Factor, m::Int, n::Int, rank::Int=min(m, n))
    factor == VALUES && return (rank, 1)
    full = operation == SVD_FULL
    return factor == LEFT ? (m, full ? m : rank) : (full ? n : rank, n)
end

"One view per block for each factor. A factor that the operation lacks has none."
struct Outputs
    left::Span{View}
    values::Span{View}
    right::Span{View}
end

Base.getindex(outputs::Outputs, factor::Factor) =
    factor == LEFT ? outputs.left : factor == VALUES ? outputs.values : outputs.right

function Outputs(allocations::Allocations, operation::Operation, count::Int)
    table(factor) =
        factor in returned_factors(operation) ? allocate(allocations, View, count) : Span{View}()
    return Outputs(table(LEFT), table(VALUES), table(RIGHT))
end

outputs_bytes(operation::Operation, count::Int) =
    length(returned_factors(operation)) * allocation_bytes(View, count)

"What eigh reads of a block."
@enum Triangle::Int32 BOTH_TRIANGLES LOWER_TRIANGLE UPPER_TRIANGLE

struct Options
    operation::Operation
    dtype::DType
    driver::Driver
    fix_gauge::Bool
    threads::Int
    triangle::Triangle
    "Whether a failed block gets NaN, in place of failing the call."
    gives_nan::Bool
end

"The same options, but for those that are named."
Options(like::Options; operation=like.operation, driver=like.driver) =
    Options(operation, like.dtype, driver, like.fix_gauge, like.threads, like.triangle,
        like.gives_nan)

"What a back end learns of a block for `refuse_unhermitian!`, in the block's own scale."
struct Asymmetry
    "The largest |A[i, j] - conj(A[j, i])|, or 0 if the block is Hermitian to √ε‖A‖."
    defect::Float64
    "ε times the largest |A[i, j]|."
    rounding::Float64
end

struct Job
    options::Options
    inputs::Span{View}
    outputs::Outputs
    status::Span{Status}
    "Empty, unless the blocks have to be Hermitian."
    asymmetries::Span{Asymmetry}
    allocations::Allocations
end

function Job(options::Options, inputs::Span{View}, allocations::Allocations)
    count = length(inputs)
    checks = is_eigh(options.operation) && options.triangle == BOTH_TRIANGLES
    asymmetries = checks ? allocate(allocations, Asymmetry, count; zeroed=true) : Span{Asymmetry}()
    return Job(options, inputs, Outputs(allocations, options.operation, count),
        successes(allocations, count), asymmetries, allocations)
end

with_outputs(job::Job, outputs::Outputs) =
    Job(job.options, job.inputs, outputs, job.status, job.asymmetries, job.allocations)

"What a job's tables take, with that of its inputs and that of `refuse_unhermitian!`."
job_bytes(operation::Operation, count::Int) =
    allocation_bytes(View, count) + outputs_bytes(operation, count) +
    allocation_bytes(Status, count) +
    is_eigh(operation) * (allocation_bytes(Asymmetry, count) + allocation_bytes(Float64, count + 1))

"Whether the front end will raise an error for a block, so that further work is in vain."
will_raise(job::Job) = !job.options.gives_nan && first_fault(job.status) != SUCCESS

function output_shape(job::Job, factor::Factor, block::Int, ranks::Span{Int})
    m, n = size(job.inputs[block])
    rank = isempty(ranks) ? min(m, n) : ranks[block]
    return factor_shape(job.options.operation, factor, m, n, rank)
end

# Kernels see only tall SVDs and only QR. The rest is the same problem on transposed views, with
# no conjugation: if Aᵀ = X Yᵀ, then A = Y Xᵀ.
is_transposed(operation::Operation, input::View) =
    operation == LQ_COMPACT || (is_svd(operation) && input.rows < input.cols)

oriented(operation::Operation, input::View) =
    is_transposed(operation, input) ? transpose(input) : input

oriented_input(job::Job, block::Int) = oriented(job.options.operation, job.inputs[block])

"Views of `X` and `Y` in `oriented_input(job, block) = X * Diagonal(values) * transpose(Y)`."
function oriented_outputs(job::Job, block::Int)
    left = isempty(job.outputs.left) ? NO_VIEW : job.outputs.left[block]
    right = isempty(job.outputs.right) ? NO_VIEW : transpose(job.outputs.right[block])
    return is_transposed(job.options.operation, job.inputs[block]) ? (right, left) : (left, right)
end

"""
Point the job's outputs into the buffer at `base`, untruncated, and return the bytes they span. The
blocks that are `deferred` get room for their values only.
"""
function stage_outputs!(job::Job, base::Ptr{UInt8}, deferred::Span{Bool}=Span{Bool}())
    # All values come first, so that one copy fetches the spectra.
    offset = aligned(lay_end_to_end!(job, VALUES, base))
    for factor in (LEFT, RIGHT)
        offset += aligned(lay_end_to_end!(job, factor, base + offset, deferred))
    end
    return offset
end

"The same for one factor, in C order and without gaps."
function lay_end_to_end!(job::Job, factor::Factor, base::Ptr{UInt8},
    deferred::Span{Bool}=Span{Bool}())
    (; operation, dtype), offset = job.options, 0
    views, element = job.outputs[factor], element_bytes(factor_dtype(dtype, factor))
    for block in eachindex(views)
        m, n = size(job.inputs[block])
        rank = !isempty(deferred) && deferred[block] ? 0 : min(m, n)
        rows, cols = factor_shape(operation, factor, m, n, rank)
        views[block] = View(base + offset, rows, cols, cols * element, element)
        offset += rows * cols * element
    end
    return offset
end

staging_bytes(job::Job, deferred::Span{Bool}=Span{Bool}()) =
    stage_outputs!(job, Ptr{UInt8}(0), deferred)

"""
Whoever makes the call, and so owns the arrays and the threads. A caller has methods for
`provide_outputs!`, `run_workers` and `check_interrupt`, and for `allocate_on_device` and
`warn_of_driver` if it passes GPU arrays.
"""
abstract type Caller end

"""
    provide_outputs!(caller, job, ranks)

Fill `job.outputs` with arrays of the caller's library. `ranks` is empty unless truncating.
"""
function provide_outputs! end

"""
    run_workers(caller, sweep, count)

Call `work(sweep, caller, 1)` here and offer `work(sweep, nothing, i)`, `i` in `2:count`, to other
threads. Return once none of them is running.
"""
function run_workers end

"What `provide_outputs!` has put off. Called on the calling thread, while others already work."
finish_outputs!(::Union{Caller,Nothing}, ::Job) = nothing

"Throw if the user has asked to stop. Called between groups, on the calling thread."
check_interrupt(::Union{Caller,Nothing}) = nothing
