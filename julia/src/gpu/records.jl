# The records that the kernels read, and the sizes that they assume. kernels/data.cuh, tiles.cuh
# and transfer.cu are the other side.

const TEAM = 8
const MAX_THREADS = 512
const REDUCTION_BYTES = MAX_THREADS ÷ TEAM * sizeof(Float64)
const NOTE_BYTES = 80
const MEASURES_BYTES = 24

shared_height(rows::Int) = (cld(rows, TEAM) | 1) * TEAM

@enum Family::Int64 SVD_FAMILY EIGH_FAMILY QR_FAMILY

family(operation::Operation) =
    is_svd(operation) ? SVD_FAMILY : is_eigh(operation) ? EIGH_FAMILY : QR_FAMILY

const DevicePointer = Ptr{UInt8}

struct Item
    A::View
    X::View
    Y::View
    values::View
    is_transposed::Int
end

function Item(job::Job, block::Int)
    values = isempty(job.outputs.values) ? NO_VIEW : job.outputs.values[block]
    return Item(oriented_input(job, block), oriented_outputs(job, block)..., values,
        is_transposed(job.options.operation, job.inputs[block]))
end

struct Batch
    items::Ptr{Item}
    status::Ptr{Status}
    asymmetries::Ptr{Asymmetry}
    family::Family
    fixes_gauge::Int
    triangle::Int
end

struct Tiles
    A::DevicePointer
    U::DevicePointer
    V::DevicePointer
    values::DevicePointer
    info::DevicePointer
    measures::DevicePointer
    notes::DevicePointer
    rows::Int
    cols::Int
    left_cols::Int
end

@enum(Content::Int64, VECTORS, VECTORS_TIMES_VALUES, VECTORS_TIMES_ROOTS, VALUES_ALONE, NAN_VECTORS,
    NAN_VALUES)

struct Transfer
    source::View
    target::View
    values::DevicePointer
    scale::Float64
    norm::Float64
    content::Content
    ascending_count::Int
end

"A plain copy of one factor. The source of `VALUES` must be contiguous."
Transfer(source::View, target::View, factor::Factor) =
    Transfer(source, target, source.data, 1, 1, factor == VALUES ? VALUES_ALONE : VECTORS, 0)
