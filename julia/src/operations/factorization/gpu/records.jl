# The records that the kernels read, and the sizes that they assume. kernels/ is the other side.

"A `Program` of the files at `paths`, which may use the headers of kernels/."
factoring_program(paths::String...) = Program(joinpath.(@__DIR__, "kernels",
    ["data.cuh", "householder.cuh", "load.cuh", "rotations.cuh", "store.cuh", "tiles.cuh",
        "failures.cu"])..., paths...)

const TILE_KERNELS =
    factoring_program(joinpath.(@__DIR__, "kernels", ["pack.cu", "unpack.cu", "verify.cu"])...)

const NOTE_BYTES, MEASURES_BYTES = 80, 24

"Of an own kernel, for an oriented block. With values, the right vectors lie below the left ones."
function shared_bytes((; form, dtype)::Options, m::Int, n::Int)
    side = n + isodd(n)
    form.is_hermitian && return REDUCTION_BYTES +
        side * (NOTE_BYTES + (1 + form.has_vectors) * (side + 1) * element_bytes(dtype))
    height = (cld(form.has_values ? m + n : m, TEAM) | 1) * TEAM
    return REDUCTION_BYTES +
        max(n, basis_size(form, m, n)) * (NOTE_BYTES + height * element_bytes(dtype))
end

"The inputs, and then each of the `FACTOR_ROLES`."
origins_of((; inputs, outputs)::Batch) =
    map(origin_of, (inputs, outputs.left, outputs.values, outputs.right))

origin_number(factor::Role) = 1 + Int(factor)

struct Item
    A::Placed
    X::Placed
    Y::Placed
    values::Placed
    is_transposed::Int
    group::Int
    workspace::Int
end

function Item(batch::Batch, block::Int, origins::Origins, group::Int, workspace::Int)
    (X, Y), turned = oriented_outputs(batch, block), is_transposed(batch, block)
    placed(view, factor) = Placed(view, origins, origin_number(factor))
    return Item(Placed(oriented_input(batch, block), origins, 1),
        placed(X, turned ? RIGHT_VECTORS : LEFT_VECTORS),
        placed(Y, turned ? LEFT_VECTORS : RIGHT_VECTORS),
        placed(entry(batch.outputs.values, block, NO_VIEW), VALUES), turned, group, workspace)
end

struct DeviceBatch
    items::Ptr{Item}
    status::Ptr{Status}
    asymmetries::Ptr{Asymmetry}
    origins::Origins
    is_hermitian::Int
    by_magnitude::Int
    fixes_gauge::Int
    triangle::Triangle
end

const NO_DEVICE_BATCH =
    DeviceBatch(C_NULL, C_NULL, C_NULL, ntuple(_ -> DevicePointer(0), 4), 0, 0, 0, BOTH_TRIANGLES)

"The same without its first `count` items."
skipping(all::DeviceBatch, count::Int) = DeviceBatch(all.items + count * sizeof(Item),
    all.status + count * sizeof(Status), all.asymmetries + count * sizeof(Asymmetry), all.origins,
    all.is_hermitian, all.by_magnitude, all.fixes_gauge, all.triangle)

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
