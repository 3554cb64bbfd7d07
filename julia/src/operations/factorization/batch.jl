# A job as a factorization sees it. Each block is written as left * Diagonal(values) * right.

"""
Kernels see only tall SVDs and only QR. The rest is the same problem on transposed views, with no
conjugation: if Aᵀ = X Yᵀ, then A = Y Xᵀ.
"""
@enum Orientation AS_GIVEN TALL TRANSPOSED

"Which factors an operation gives, and how."
Base.@kwdef struct Form
    orientation::Orientation = AS_GIVEN
    has_values::Bool = true  # without values, the right factor of the oriented block is a triangle
    has_vectors::Bool = true
    "Then the right factor is the adjoint of the left, and is not stored."
    is_hermitian::Bool = false
    is_full::Bool = false  # whether the left factor of the oriented block is square
    "Whether values descend by magnitude. If not, they ascend."
    by_magnitude::Bool = true
    "Whether a large SVD with vectors resolves as many small values as one without."
    resolves_all::Bool = false
end

has_two_bases(form::Form) = form.has_values && !form.is_hermitian

"The columns of an oriented block's left factor."
basis_size(form::Form, m::Int, n::Int) = !form.has_vectors ? 0 : form.is_full ? m : min(m, n)

@enum Triangle::Int BOTH_TRIANGLES LOWER_TRIANGLE UPPER_TRIANGLE

const FIX_GAUGE, UPLO = Option(:fix_gauge, (true, false)), Option(:uplo, (nothing, :L, :U))

struct Options
    form::Form
    dtype::DType
    driver::Int
    threads::Int
    fix_gauge::Bool
    triangle::Triangle
    is_cut::Bool  # whether a truncation decides between a kernel's two steps
end

Options(form::Form, job::Job; is_cut=false) = Options(form, job.settings.dtype, job.settings.driver,
    job.settings.threads, form.has_values && chosen(job, :fix_gauge) == 0,
    Triangle(chosen(job, :uplo)), is_cut)

const FACTOR_ROLES = (LEFT_VECTORS, VALUES, RIGHT_VECTORS)

factor_dtype(dtype::DType, factor::Role) = factor == VALUES ? real_dtype(dtype) : dtype

function has_factor(form::Form, factor::Role)
    factor == VALUES && return form.has_values
    return form.has_vectors && !(factor == RIGHT_VECTORS && form.is_hermitian)
end

"One view per block for each factor. A factor that the form lacks has none."
struct Factors
    left::Span{View}
    values::Span{View}
    right::Span{View}
end

const NO_FACTORS = Factors(Span{View}(), Span{View}(), Span{View}())

Base.getindex(factors::Factors, factor::Role) =
    factor == LEFT_VECTORS ? factors.left : factor == VALUES ? factors.values : factors.right

function Factors(allocations::Allocations, form::Form, count::Int)
    table(factor) = has_factor(form, factor) ? allocate(allocations, View, count) : Span{View}()
    return Factors(table(LEFT_VECTORS), table(VALUES), table(RIGHT_VECTORS))
end

"Those of the `operands` whose `slots` have the roles of factors."
function Factors(slots::Vector{Slot}, operands::Span{Operand})
    return Factors(map(FACTOR_ROLES) do role
        position = find_role(slots, role)
        position === nothing ? Span{View}() : views(operands[position])
    end...)
end

Factors(job::Job) = Factors(job.description.outputs, job.results.outputs)

"What a back end learns of a block for `refuse_unhermitian!`, in the block's own scale."
struct Asymmetry
    "The largest |A[i, j] - conj(A[j, i])|, or 0 if the block is Hermitian to √ε‖A‖."
    defect::Float64
    rounding::Float64  # ε times the largest |A[i, j]|
end

struct Batch
    options::Options
    inputs::Span{View}
    outputs::Factors
    status::Span{Status}
    asymmetries::Span{Asymmetry}  # empty, unless the blocks have to be Hermitian
    allocations::Allocations
end

function Batch(options::Options, inputs::Span{View}, outputs::Factors, status::Span{Status},
    allocations::Allocations)
    checks = options.form.is_hermitian && options.triangle == BOTH_TRIANGLES
    asymmetries =
        checks ? allocate(allocations, Asymmetry, length(status); zeroed=true) : Span{Asymmetry}()
    return Batch(options, inputs, outputs, status, asymmetries, allocations)
end

Batch(options::Options, job::Job, outputs::Factors=NO_FACTORS) =
    Batch(options, views(job.inputs[1]), outputs, job.results.status, job.allocations)

"A batch of its own, whose outputs are still to be staged."
Batch(options::Options, inputs::Span{View}, allocations::Allocations) =
    Batch(options, inputs, Factors(allocations, options.form, length(inputs)),
        fill!(allocate(allocations, Status, length(inputs)), SUCCESS), allocations)

with_outputs(batch::Batch, outputs::Factors) =
    Batch(batch.options, batch.inputs, outputs, batch.status, batch.asymmetries, batch.allocations)

is_transposed((; orientation)::Form, input::View) =
    orientation == TRANSPOSED || (orientation == TALL && input.rows < input.cols)
is_transposed(batch::Batch, block::Int) = is_transposed(batch.options.form, batch.inputs[block])

oriented_input(batch::Batch, block::Int) =
    is_transposed(batch, block) ? transpose(batch.inputs[block]) : batch.inputs[block]

"Views of `X` and `Y` in `oriented_input(batch, block) = X * Diagonal(values) * transpose(Y)`."
function oriented_outputs(batch::Batch, block::Int)
    left = isempty(batch.outputs.left) ? NO_VIEW : batch.outputs.left[block]
    right = isempty(batch.outputs.right) ? NO_VIEW : transpose(batch.outputs.right[block])
    return is_transposed(batch, block) ? (right, left) : (left, right)
end

function factor_shape(batch::Batch, factor::Role, block::Int)
    form, (m, n) = batch.options.form, size(batch.inputs[block])
    factor == VALUES && return (min(m, n), 1)
    form.has_values && form.is_full && return factor == LEFT_VECTORS ? (m, m) : (n, n)
    inner = basis_size(form, size(oriented_input(batch, block))...)
    return factor == LEFT_VECTORS ? (m, inner) : (inner, n)
end

"""
Point the batch's outputs into the buffer at `base`, in C order, and return the bytes they span. All
values come first, so that one copy fetches them. Blocks that are `deferred` get no vectors.
"""
function stage_outputs!(batch::Batch, base::Ptr{UInt8}, deferred::Span{Bool}=Span{Bool}())
    offset = 0
    for factor in (VALUES, LEFT_VECTORS, RIGHT_VECTORS)
        element = element_bytes(factor_dtype(batch.options.dtype, factor))
        for block in eachindex(batch.outputs[factor])
            rows, cols = factor != VALUES && entry(deferred, block, false) ? (0, 0) :
                factor_shape(batch, factor, block)
            batch.outputs[factor][block] = View(base + offset, rows, cols, cols * element, element)
            offset += rows * cols * element
        end
        offset = aligned(offset)
    end
    return offset
end

staging_bytes(batch::Batch, deferred::Span{Bool}=Span{Bool}()) =
    stage_outputs!(batch, Ptr{UInt8}(0), deferred)

"A batch on the job's inputs and status whose outputs are still to be staged."
staged_batch(options::Options, job::Job) =
    Batch(options, job, Factors(job.allocations, options.form, block_count(job)))

"What the tables of such a batch take."
const STAGED_BYTES_PER_BLOCK = 3sizeof(View)
