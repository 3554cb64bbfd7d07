# The records that the kernels read, and the sizes that they assume. kernels/ is the other side.

"A `Program` of the files at `paths`, which may use the headers of kernels/."
factoring_program(paths::String...) = Program(
    joinpath.(@__DIR__, "kernels", ["data", "householder", "load", "store", "tiles"] .* ".cuh")...,
    paths...)

const TILE_KERNELS =
    factoring_program(joinpath.(@__DIR__, "kernels", ["pack.cu", "unpack.cu", "verify.cu"])...)

const NOTE_BYTES, MEASURES_BYTES = 80, 24

"Of an own kernel, for an oriented block. With values, the right vectors lie below the left ones."
function shared_bytes((; form, dtype)::Options, m::Int, n::Int)
    height = (cld(form.has_values ? m + n : m, TEAM) | 1) * TEAM
    return REDUCTION_BYTES +
        max(n, basis_size(form, m, n)) * (NOTE_BYTES + height * element_bytes(dtype))
end

struct Item
    A::View
    X::View
    Y::View
    values::View
    is_transposed::Int
end

Item(batch::Batch, block::Int) = Item(oriented_input(batch, block),
    oriented_outputs(batch, block)..., entry(batch.outputs.values, block, NO_VIEW),
    is_transposed(batch, block))

struct DeviceBatch
    items::Ptr{Item}
    status::Ptr{Status}
    asymmetries::Ptr{Asymmetry}
    is_hermitian::Int
    by_magnitude::Int
    fixes_gauge::Int
    triangle::Triangle
end

const NO_DEVICE_BATCH = DeviceBatch(C_NULL, C_NULL, C_NULL, 0, 0, 0, BOTH_TRIANGLES)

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
