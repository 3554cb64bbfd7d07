# Where `auto` and `device` send each block first. In order of falling cost, some blocks go to the
# vendor, the next to the host, and the rest to our kernels, which work while the host does. The two
# cuts follow from shapes and configuration alone, so bits repeat. Equal shapes stay together.

"The blocks of one oriented shape. `maker` is `VENDOR` if none of our kernels can take them."
struct ShapeRun
    members::Span{Int}
    maker::Maker
    kernel::Load
    host::Load
    bus::Float64
    vendor::Float64
end

function ShapeRun((; family, queue, methods)::Pipeline, batch::Batch, members::Span{Int},
    first_method::Int, blocked::Int)
    (m, n), count, options = size(oriented_input(batch, members[1])), length(members), batch.options
    shares, share = gpu_cost_shares(family), arithmetic_share(options, queue.gpu)
    maker = methods[first_method].maker == OWN ? OWN :
        blocked > 0 && takes(methods[blocked], queue.gpu, options, m, n) ? BLOCKED : VENDOR
    kernel = maker == OWN ? shared_load(shares.kernel * share, m, n, count) :
        maker == BLOCKED ? blocked_load(options.form, share, m, n, count) : Load(Inf, Inf)
    return ShapeRun(members, maker, kernel, host_load(family, options, m, n, count),
        NANOSECONDS_PER_BYTE * bus_bytes(options, m, n, count),
        vendor_nanoseconds(shares.vendor * share, m, n, count))
end

"The blocks that have a `chosen` method, with those that we are worst at first."
function shape_runs(pipeline::Pipeline, batch::Batch, chosen::Span{Int}, blocked::Int, allocations)
    @inline shape(block) = size(oriented_input(batch, block))
    order = sorted_blocks((a, b) -> shape(a) > shape(b), chosen, allocations)
    ends_run(i) = i == length(order) || shape(order[i+1]) != shape(order[i])
    total = count(ends_run, eachindex(order))
    runs, filled, first = allocate(allocations, ShapeRun, 2total), 0, 1
    for last in eachindex(order)
        ends_run(last) || continue
        runs[filled+=1] =
            ShapeRun(pipeline, batch, slice(order, first:last), chosen[order[first]], blocked)
        first = last + 1
    end
    precedes(a, b) = (Int(a.maker), a.host.longest) > (Int(b.maker), b.host.longest)
    return stable_sort!(slice(runs, 1:total), slice(runs, total+1:2total), precedes)
end

function sorted_blocks(precedes::F, chosen::Span{Int}, allocations::Allocations) where {F}
    buffer, count = allocate(allocations, Int, 2length(chosen)), 0
    for block in eachindex(chosen)
        chosen[block] == 0 || (buffer[count+=1] = block)
    end
    return stable_sort!(slice(buffer, 1:count), slice(buffer, count+1:2count), precedes)
end

"For each position, and one past the last, how long our kernels take for the runs from there on."
function own_durations(runs::Span{ShapeRun}, gpu::Gpu, allocations::Allocations)
    durations, shared, blocked = allocate(allocations, Float64, length(runs) + 1), NO_LOAD, NO_LOAD
    durations[end] = 0
    for i in length(runs):-1:1
        runs[i].maker == OWN ? (shared += runs[i].kernel) : (blocked += runs[i].kernel)
        durations[i] = duration(shared, gpu.processors) + duration(blocked, gpu.processors)
    end
    return durations
end

"The last runs of the vendor and of the host. The vendors' drivers hold up the host, too."
function best_cuts(runs::Span{ShapeRun}, kernel_durations::Span{Float64}, cores::Int)
    large, vendor = count(run -> run.maker != OWN, runs), 0.0
    plain = with_blocked = (Inf, large, large)
    for vendors_last in 0:large
        vendors_last > 0 && (vendor += runs[vendors_last].vendor) >= plain[1] && break
        host, trip = NO_LOAD, 0.0
        for hosts_last in vendors_last:(cores > 0 ? length(runs) : vendors_last)
            if hosts_last > vendors_last
                host += runs[hosts_last].host
                trip = max(trip, TRIP_NANOSECONDS) + runs[hosts_last].bus
            end
            cuts = (vendor + trip + max(duration(host, max(cores, 1)),
                kernel_durations[hosts_last+1]), vendors_last, hosts_last)
            hosts_last >= large ? (plain = min(plain, cuts)) :
                (with_blocked = min(with_blocked, cuts))
        end
    end
    return Base.tail(GPU_COSTS.blocked_margin * with_blocked[1] <= plain[1] ? with_blocked : plain)
end

"Revise the first methods, which are `chosen` by their order alone. `unsound` has a bit for each."
function place!(pipeline::Pipeline, batch::Batch, chosen::Span{Int}, unsound::Int)
    (; methods, queue), (; driver, threads) = pipeline, batch.options
    driver == AUTO || driver == DEVICE || return
    found = something(findfirst(method -> method.maker == BLOCKED, methods), 0)
    blocked = isodd(unsound >> found) ? 0 : found
    with_allocations() do allocations
        runs = shape_runs(pipeline, batch, chosen, blocked, allocations)
        vendors_last, hosts_last = best_cuts(runs, own_durations(runs, queue.gpu, allocations),
            driver == AUTO ? min(threads, usable_cores()) : 0)
        for i in vendors_last+1:length(runs), block in runs[i].members
            i <= hosts_last ? (chosen[block] = length(methods)) :
                runs[i].maker == BLOCKED && (chosen[block] = blocked)
        end
    end
    return
end
