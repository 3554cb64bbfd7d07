# The panels' kernels, products and ways to the host, on a GPU. panels.cu is the other side.

const PANEL_PROGRAM = Program(joinpath(@__DIR__, "panels.cu"))

kernel_name(::Type{Scaling}) = "scale_panels"
kernel_name(::Type{Gaussian}) = "draw_panels"
kernel_name(::Type{Gauge}) = "turn_panels"
kernel_name(::Type{Measure}) = "measure_panels"

geometry(items::Span{<:Union{PanelItem{Scaling},PanelItem{Gaussian}}}) =
    by_entries(length(items), maximum(item -> prod(size(item.target)), items))

"The others have a team per column."
geometry(items::Span) = Geometry(length(items),
    min(cld(maximum(item -> item.target.cols, items), TEAM), MOST_SLICES), TEAM, REDUCTION_BYTES)

@noinline function perform_on_gpu(queue::Queue, items::Span{PanelItem{Work}}) where {Work}
    can_launch(queue, kernel_name(Work), Probing{Work}(), slack(Work)) ?
        launch_items(queue, items) : perform_by_host(queue, items)
    return nothing
end

launch_items(queue::Queue, items::Span{PanelItem{Work}}) where {Work} =
    with_table(queue, items) do table
        launch(queue, PANEL_PROGRAM, kernel_name(Work), geometry(items), table)
    end

"""
Have `write(targets)` queue work that fills matrices of these `shapes`, and return them on the host.
Those after the first `count` are real.
"""
@inline function fetch_results(write::F, place::Place, memory::Allocations, shapes::Span{View},
    count::Int) where {F}
    dtype, copies = dtype_of(place), allocate(memory, View, length(shapes))
    buffer = allocate(memory, UInt8, end_to_end!(copies, shapes, count, Ptr{UInt8}(0), dtype))
    isempty(buffer) && return copies
    queue, remote = queue_of(place), take_from_slab!(place, memory, length(buffer))
    end_to_end!(copies, shapes, count, remote, dtype)
    write(copies)
    run_and_wait(() -> download(queue, buffer, remote), queue)
    end_to_end!(copies, shapes, count, buffer.data, dtype)
    return copies
end

"Lay them out from `start` on, and return their bytes."
function end_to_end!(placed::Span{View}, shapes::Span{View}, count::Int, start::Ptr{UInt8},
    dtype::DType)
    bytes = 0
    for (i, (; rows, cols)) in enumerate(shapes)
        element = i <= count ? element_bytes(dtype) : real_bytes(dtype)
        placed[i] = View(start + bytes, rows, cols, cols * element, element)
        bytes += rows * cols * element
    end
    return bytes
end

@noinline function fetch_together(place::Place, memory::Allocations, panels::Span{View},
    values::Span{View})
    count, total = length(panels), length(panels) + length(values)
    sources = tabulate(i -> i <= count ? panels[i] : values[i-count], memory, View, total)
    copies = fetch_results(place, memory, sources, count) do targets
        transfer_views(queue_of(place), memory, targets, sources, count)
    end
    return slice(copies, 1:count), slice(copies, count+1:total)
end

"Those after the first `count` are real. A target that is larger than its source gets NaN."
function transfer_views(queue::Queue, memory::Allocations, targets::Span{View},
    sources::Span{View}, count::Int)
    origins = map(origin_of, (sources, targets, targets, targets))
    transfers = tabulate(memory, Transfer, length(targets)) do i
        Transfer(Placed(sources[i], origins, 1), Placed(targets[i], origins, 2), i > count)
    end
    return transfer(queue, transfers, origins)
end

"As `multiply!`. A nested job would take a workspace for the vendor's gemm each time."
@noinline function multiply_pairs(place::Place, memory::Allocations, C::Span{View}, A::Span{View},
    B::Span{View}, forms::NTuple{2,Int}, scale::Span{Float64}, accumulates::Bool)
    sums = Sums(tabulate(i -> Term(i, i, i), memory, Term, length(C)),
        tabulate(i -> i - 1, memory, Int, length(C) + 1), Table())
    multiply_on_gpu(memory, queue_of(place), ProductInputs(A, B, forms, scale), sums, C,
        accumulates, place.blas_workspace)
    return nothing
end

"""
The driver for `cores` of which some may be graded. A vendor's SVD would lose their small values. So
they need our Jacobi kernels, or the host if one is too large for those.
"""
function driver_for_graded(place::Place, job::Job, cores::Span{View})
    gpu, options = find_gpu(place.settings), Options(SVD_COMPACT.form, job)
    fits(core) = takes(OWN_JACOBI, gpu, options, size(core)...) ||
        takes(BLOCKED_JACOBI, gpu, options, size(core)...)
    return all(fits, cores) ? JACOBI : HOST
end
