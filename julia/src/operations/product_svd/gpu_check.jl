# The self-checks of the panels' kernels, and the host's way that they are held to.

@noinline function perform_by_host(queue::Queue, items::Span{PanelItem{Work}}) where {Work}
    dtype = queue.dtype
    for (; target, source, work) in items
        with_allocations() do memory
            copy = PanelItem(fetch_matrix(memory, queue, target, dtype),
                fetch_matrix(memory, queue, source, dtype), work)
            perform!(copy, dtype)
            store_matrix(memory, queue, target, copy.target, dtype)
            work isa Gauge && store_matrix(memory, queue, source, copy.source, dtype)
        end
    end
end

struct Probing{Work} <: Function end

function (::Probing{Work})(memory::Allocations, queue::Queue, probes::Probes,
    on_device::Bool) where {Work}
    # The probes are all positive, which would leave a real gauge nothing to do.
    perform_by_host(queue, repeated(memory, gaussian(probe(probes, 1, 37, 19), 0), 1))
    pair = probe_items(Work, probes)
    items = tabulate(i -> pair[i], memory, PanelItem{Work}, 2)
    return on_device ? launch_items(queue, items) : perform_by_host(queue, items)
end

"The absolute error that a check allows, in units of ε. Only a scaling is exact."
slack(::Type{Scaling}) = 0
slack(::Type) = 256

probe_items(::Type{Scaling}, probes::Probes) = (
    scaling(probe(probes, 2, 19, 37), transpose(probe(probes, 1, 37, 19)), -5, true),
    scaling(probe(probes, 3, 3, 2), probe(probes, 3, 3, 2), 7))

probe_items(::Type{Gaussian}, probes::Probes) =
    (gaussian(probe(probes, 2, 37, 19), 3), gaussian(probe(probes, 3, 2, 3), -8))

"The second has ties."
probe_items(::Type{Gauge}, probes::Probes) = (
    gauge(probe(probes, 1, 37, 19), probe(probes, 2, 19, 11)),
    gauge(transpose(probe(probes, 3, 2, 20)), probe(probes, 4, 2, 3)))

probe_items(::Type{Measure}, probes::Probes) = (
    PanelItem(probe(probes, 2, 1, 19), probe(probes, 1, 37, 19), Measure(false, 1.0)),
    PanelItem(probe(probes, 3, 1, 37), transpose(probe(probes, 1, 37, 19)), Measure(true, 4.0)))
