# Where the panels and the formed blocks lie: with the factors, on the host or on their GPU. The
# iteration only names them by views, and reads nothing but what has been `fetched`.

"Memory on a GPU that lives as long as its `owner`. Small panels share a slab."
struct Slab
    owner::Allocations
    start::DevicePointer
    rest::Span{UInt8}
end

const SLAB_BYTES, SLAB_ALIGNMENT = 1 << 20, 256

struct Place
    caller::Caller
    settings::Settings
    slabs::Growing{Slab}
    blas_workspace::Span{DevicePointer}     # for all products of the call
end

"The nested jobs write to our own outputs, and leave their errors on the host."
Place(caller::Caller, job::Job) = Place(without(caller, bits(PROVIDE_OUTPUTS, PROVIDE_ERRORS)),
    job.settings, Growing{Slab}(job.allocations, 1), repeated(job.allocations, DevicePointer(0), 1))

is_host(place::Place) = place.settings.platform == CPU
dtype_of(place::Place) = place.settings.dtype

the_host((; caller, settings, slabs, blas_workspace)::Place) = Place(caller,
    Settings(settings.dtype, CPU, 0, AUTO, settings.threads, 1, 0, 1), slabs, blas_workspace)

"A capture has been refused by now."
queue_of((; caller, settings)::Place) = Queue(find_gpu(settings), caller, settings.dtype, false)

"Run `f(memory)`, then free all that it allocated. After an error the caller frees the slabs."
@inline function with_scratch(f::F, place::Place) where {F}
    memory = Allocations()
    try
        result = f(memory)
        free_slabs!(place, memory)
        return result
    finally
        free_all(memory)
    end
end

@noinline function free_slabs!((; caller, slabs)::Place, memory::Allocations)
    count = 0
    for slab in contents(slabs)
        slab.owner === memory ? ask(caller, FREE, slab.start) : (slabs[count+=1] = slab)
    end
    shorten!(slabs, count)
    return nothing
end

@noinline function take_from_slab!(place::Place, memory::Allocations, bytes::Int)
    bytes == 0 && return DevicePointer(0)
    slabs, taken = place.slabs, aligned(bytes, SLAB_ALIGNMENT)
    found = findlast(slab -> slab.owner === memory && length(slab.rest) >= taken, contents(slabs))
    position = found === nothing ? add_slab!(place, memory, max(taken, SLAB_BYTES)) : found
    (; start, rest) = slabs[position]
    slabs[position] = Slab(memory, start, slice(rest, taken+1:length(rest)))
    return rest.data
end

function add_slab!(place::Place, memory::Allocations, bytes::Int)
    start = require_on_device(queue_of(place), bytes)
    return add!(place.slabs, Slab(memory, start, Span{UInt8}(start, bytes)))
end

"A matrix by rows. `memory` is the job's, or comes from `with_scratch`."
function new_panel(place::Place, memory::Allocations, rows::Int, cols::Int,
    dtype::DType=dtype_of(place))
    element = element_bytes(dtype)
    bytes = rows * cols * element
    start = is_host(place) ? allocate(memory, UInt8, bytes).data :
        take_from_slab!(place, memory, bytes)
    return View(start, rows, cols, cols * element, element)
end

new_values(place::Place, memory::Allocations, count::Int) =
    new_panel(place, memory, count, 1, real_dtype(dtype_of(place)))

like(place::Place, memory::Allocations, panels::Span{View}) =
    tabulate(i -> new_panel(place, memory, size(panels[i])...), memory, View, length(panels))

"Small `panels` and real `values` where the host can read them. From a GPU that takes one wait."
fetched(place::Place, memory::Allocations, panels::Span{View}, values::Span{View}) =
    is_host(place) ? (panels, values) : fetch_together(place, memory, panels, values)

const NO_VIEWS = Span{View}()
