# A stage is one launch of the kernels for moves or for products, and a call of gemm for each large
# product. Slices are as large as the workspace may be, so most plans have one. Nothing waits.

plan_on_gpu(::Contracting, job::Job) = keep(job.allocations, write_program(job))

planned_on_gpu(planned::Ptr) = unsafe_load(Ptr{Tuple{Program,Span{Int}}}(planned))

function run_on_gpu(::Contracting, caller::Caller, job::Job, planned::Ptr)
    (program, widths), queue = planned_on_gpu(planned), Queue(caller, job)
    result, element = provide_result!(caller, job, widths), element_bytes(job.settings.dtype)
    shared = room_for(program, SHARED) * element
    workspace = require_on_device(queue, shared + scratch_entries(program) * element)
    places = Places(program.buffers, views(job.inputs[1]), result, workspace, C_NULL, element)
    blas_workspace = repeated(job.allocations, Ptr{UInt8}(0), 1)
    for (; tasks, cleared) in program.rounds
        cleared > 0 && clear_vector(queue, vector_of(places, cleared, NO_TASK, workspace))
        for task in tasks, stage in task.stages
            vectors = map(buffer -> vector_of(places, buffer, task, workspace + shared),
                (stage.sources..., stage.target))
            with_allocations() do memory
                isempty(stage.moves) ?
                    multiply(memory, queue, stage.products, vectors, blas_workspace) :
                    move_on_gpu(memory, queue, stage.moves, stage.axes, vectors[1], vectors[3])
            end
        end
    end
end

"The products that add to one result follow each other."
function multiply(memory::Allocations, queue::Queue, products::Span{Product},
    (first, second, target)::NTuple{3,View}, blas_workspace::Span{Ptr{UInt8}})
    count = length(products)
    A = tabulate(i -> placed(products[i].A, first), memory, View, count)
    B = tabulate(i -> placed(products[i].B, second), memory, View, count)
    leaders = positions_where(i -> !products[i].adds, memory, count)
    C = tabulate(k -> placed(products[leaders[k]].C, target), memory, View, length(leaders))
    ends = tabulate(k -> k > length(C) ? count : leaders[k] - 1, memory, Int, length(C) + 1)
    sums = Sums(tabulate(i -> Matmul.Term(i, i, i), memory, Matmul.Term, count), ends, Table())
    multiply_on_gpu(memory, queue, ProductInputs(A, B, (0, 0), Span{Float64}()), sums, C, false,
        blas_workspace)
end

function summarize_on_gpu(::Contracting, job::Job, planned::Ptr)
    program, widths = planned_on_gpu(planned)
    on_host = summarized(job, program, widths, 0)
    # A table that the ring cannot take goes to the workspace. It is larger than the host's.
    tables = on_host.workspace_bytes - room_for(program, SHARED) * element_bytes(job.settings.dtype)
    return extended(on_host, 3tables + BLAS_WORKSPACE_BYTES +
        scratch_entries(program) * element_bytes(job.settings.dtype))
end
