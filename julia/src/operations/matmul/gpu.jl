# One launch for all small products of a table, and the vendor's gemm for each large one. Nothing
# waits. matmul.cu is the other side.

const MATMUL_PROGRAM = Program(joinpath(@__DIR__, "matmul.cu"))

struct ProductTerm
    A::Placed
    B::Placed   # transposed
    factor::ComplexF64
end

struct ProductSum
    C::Placed
    first::Int
    count::Int
end

"The number of a sum, and the rows and columns before the tile."
const ProductTile = NTuple{3,Int}

const TILE = 2TEAM

"""
A call of gemm costs the host some microseconds. By estimate, our kernel takes as long for so many
multiplications, or for an inner side of this length, which it does not share out.
"""
const GEMM_VOLUME, GEMM_DEPTH = 2.0^22, 2048

plan_on_gpu(::Products, job::Job) = keep(job.allocations, Sums(job))

"Whether the terms of a sum are large, on average."
function is_large(terms::Span{Term}, inputs::ProductInputs)
    share(pair) = max(volume(pair) / GEMM_VOLUME, pair[1].cols / GEMM_DEPTH)
    return !isempty(terms) && sum(term -> share(factors(inputs, term)), terms) >= length(terms)
end

conjugations(inputs::ProductInputs) = map(>=(2), inputs.forms)

"A factor of zero hides NaN in its term, which BLAS need not do."
takes_gemm(dtype::DType, inputs::ProductInputs, terms::Span{Term}, C::View) =
    !isempty(C) && is_large(terms, inputs) && all(terms) do term
        !iszero(scale_of(ComplexF32, inputs.scales, term.row)) && fits_gemm(
            gemm_arguments(factors(inputs, term)..., C, conjugations(inputs), dtype))
    end

tile_count(rows::Int, cols::Int) = cld(rows, TILE) * cld(cols, TILE)

@inline table_layout(arena::Arena, sums::Sums, tiles::Int) = (
    tiles=carve(arena, ProductTile, tiles), sums=carve(arena, ProductSum, output_count(sums)),
    terms=carve(arena, ProductTerm, length(sums.terms)))

function run_on_gpu(::Products, caller::Caller, job::Job, planned::Ptr)
    queue, sums = Queue(caller, job), unsafe_load(Ptr{Sums}(planned))
    multiply_on_gpu(job.allocations, queue, ProductInputs(job), sums,
        provide_sums!(caller, job, sums), chosen(job, :accumulate) == 1,
        fill!(allocate(job.allocations, Ptr{UInt8}, 1), C_NULL))
end

"`blas_workspace` has an address, which is null until the first gemm of a call needs one."
function multiply_on_gpu(memory::Allocations, queue::Queue, inputs::ProductInputs, sums::Sums,
    outputs::Span{View}, accumulates::Bool, blas_workspace::Span{Ptr{UInt8}})
    by_gemm = map!(k -> takes_gemm(queue.dtype, inputs, terms_of(sums, k), outputs[k]),
        allocate(memory, Bool, length(outputs)), eachindex(outputs))
    if any(by_gemm)
        blas_workspace[1] == C_NULL &&
            (blas_workspace[1] = require_on_device(queue, BLAS_WORKSPACE_BYTES))
        can_call_gemm(queue, blas_workspace[1]) ?
            multiply_large(queue, inputs, sums, outputs, accumulates, by_gemm, blas_workspace[1]) :
            fill!(by_gemm, false)
    end
    all(k -> by_gemm[k] || isempty(outputs[k]), eachindex(outputs)) && return
    can_launch(queue, "multiply", multiply_probes) ?
        multiply_small(memory, queue, inputs, sums, outputs, accumulates, by_gemm) :
        multiply_by_host(queue, inputs, sums, outputs, accumulates, by_gemm)
end

function multiply_large(queue::Queue, inputs::ProductInputs, sums::Sums, outputs::Span{View},
    accumulates::Bool, by_gemm::Span{Bool}, workspace::Ptr{UInt8})
    with_blas_handle(queue, workspace) do handle
        for (k, C) in enumerate(outputs), (position, term) in enumerate(terms_of(sums, k))
            by_gemm[k] && gemm(queue, handle,
                gemm_arguments(factors(inputs, term)..., C, conjugations(inputs), queue.dtype),
                scale_of(ComplexF64, inputs.scales, term.row),
                ComplexF64(accumulates || position > 1))
        end
    end
end

function multiply_small(memory::Allocations, queue::Queue, inputs::ProductInputs, sums::Sums,
    outputs::Span{View}, accumulates::Bool, by_gemm::Span{Bool})
    count = sum(k -> by_gemm[k] ? 0 : tile_count(size(outputs[k])...), eachindex(outputs); init=0)
    filled = 0
    origins = map(origin_of, (inputs.A, inputs.B, outputs, outputs))
    table, parts = new_table(arena -> table_layout(arena, sums, count), memory)
    for (k, C) in enumerate(outputs)
        parts.sums[k] = ProductSum(Placed(C, origins, 3), sums.ends[k], length(terms_of(sums, k)))
        by_gemm[k] || isempty(C) || for top in 0:TILE:C.rows-1, left in 0:TILE:C.cols-1
            parts.tiles[filled+=1] = (k - 1, top, left)
        end
    end
    map!(parts.terms, sums.terms) do term
        A, B = factors(inputs, term)
        ProductTerm(Placed(A, origins, 1), Placed(transpose(B), origins, 2),
            scale_of(ComplexF64, inputs.scales, term.row))
    end
    geometry = Geometry(min(count, MOST_THREAD_BLOCKS), 1, TEAM,
        REDUCTION_BYTES + 2TILE * (TILE + 1) * element_bytes(queue.dtype))
    with_table(queue, table) do address
        launch(queue, MATMUL_PROGRAM, "multiply", geometry, address, count,
            part_at(address, table, parts.sums), part_at(address, table, parts.terms), origins,
            map(Int, conjugations(inputs))..., Int(accumulates))
    end
end

"Whether gemm can take a large product also depends on its strides, which a plan does not know."
function summarize_on_gpu(::Products, job::Job, planned::Ptr)
    sums, inputs = unsafe_load(Ptr{Sums}(planned)), ProductInputs(job)
    tiles, rows = 0, allocate(job.allocations, PlanRow, 2)
    rows[1], rows[2] = PlanRow(as_name("multiply"), 0, 0, 0), PlanRow(as_name("gemm"), 0, 0, 0)
    for k in 1:output_count(sums)
        m, n, terms = sums.shapes[2k-1], sums.shapes[2k], terms_of(sums, k)
        row = 1 + is_large(terms, inputs)
        old, tiles = rows[row], tiles + tile_count(m, n)
        rows[row] =
            PlanRow(old.kernel, old.blocks + length(terms), max(old.rows, m), max(old.cols, n))
    end
    count, has_large = tiles, rows[2].blocks > 0
    bytes = 2layout_bytes(arena -> table_layout(arena, sums, count)) +
        has_large * BLAS_WORKSPACE_BYTES
    used = slice(rows, 1+(has_large && rows[1].blocks == 0):1+has_large)
    return summarized(job, sums, used, bytes)
end
