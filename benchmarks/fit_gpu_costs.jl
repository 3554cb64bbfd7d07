# Prints the GPU's fitted.jl. gpu_publish.py runs it, with the GPU's processors and a description as
# arguments, and a line for each timing of gpu_costs.py as its input.

using BatchedLinalg: SVD_COMPACT
using BatchedLinalg.Jobs: AUTO, FLOAT64
using BatchedLinalg.Operations.Factorizations: Options, BOTH_TRIANGLES, GPU_COSTS, blocked_load,
    bus_bytes, busy_terms, duration, host_load, latency_terms, vendor_terms, weighted

include("fit_weights.jl")

const OPTIONS = Options(SVD_COMPACT.form, FLOAT64, AUTO, 1, true, BOTH_TRIANGLES, false)

"With less than this share in single precision, a GPU is one that the model scales by itself."
const LEAST_SINGLE_SHARE = 0.25

function read_timing(line::String)
    role, count, m, n, name, dtype, method, seconds = split(line, '\t')
    return (; role, count=parse(Int, count), m=parse(Int, m), n=parse(Int, n), name, dtype, method,
        nanoseconds=1e9 * parse(Float64, seconds))
end

refuse(message::String) = (println(stderr, "Cannot refit: ", message); exit(1))

two_digits(x::Real) = round(x; sigdigits=2)
typical(ratios) = two_digits(exp(sum(log, ratios) / length(ratios)))

"A block beyond this GPU's shared memory has gone another way than its role says."
is_as_meant((; role, method)) = role == "blocked" ? startswith(method, "block_jacobi") :
    !startswith(method, "block_jacobi") && (role in ("vendor", "vendor_share", "host", "trip") ||
        method in ("jacobi", "jacobi_eigh", "householder"))

function fit_costs(timings, processors::Int)
    function having(role::String, least::Int=1; fields...)
        found = filter(timings) do timing
            timing.role == role && all(timing[key] == value for (key, value) in fields)
        end
        length(found) >= least ||
            refuse("timings of the kind $role are missing. Finish the part `costs` first.")
        return found
    end
    # What every call takes is no part of the model. Noise may exceed what is left of a short one.
    overhead = having("overhead")[1].nanoseconds
    net(timing) = max(timing.nanoseconds - overhead, abs(timing.nanoseconds) / 10)
    function weights(terms, role, time=net)
        found = having(role, length(terms(1, 1)))
        return fit_weights([terms(x.m, x.n) for x in found], map(time, found))
    end
    busy = weights(busy_terms, "busy", x -> net(x) * processors / x.count)
    vendor, trips = weights(vendor_terms, "vendor"), having("trip", 2)

    function share(name, dtype="float64")
        timing = having("share"; name, dtype)[1]
        return two_digits(net(timing) / net(having("busy"; timing.count, timing.m, timing.n)[1]))
    end
    shares(name) = (kernel=share(name), vendor=typical([
        net(x) / weighted(vendor, vendor_terms(x.m, x.n)) for x in having("vendor_share"; name)]))
    share("svd_compact", "float32") >= LEAST_SINGLE_SHARE ||
        refuse("this GPU is slow in double precision. Fit the model on one that is not.")

    on_host(x) =
        host_load(SVD_COMPACT.family, OPTIONS, x.m, x.n, 1).longest / GPU_COSTS.host_slowdown
    blocked(x) = duration(blocked_load(SVD_COMPACT.form, 1.0, x.m, x.n, x.count), processors) /
        GPU_COSTS.blocked_slowdown
    return (; busy, latency=weights(latency_terms, "latency"), vendor,
        trip=fit_weights([(1.0, bus_bytes(OPTIONS, x.m, x.n, x.count)) for x in trips],
            [max(x.nanoseconds, 1000) for x in trips]),
        host_slowdown=typical([x.nanoseconds / on_host(x) for x in having("host")]),
        blocked_slowdown=typical([net(x) / blocked(x) for x in having("blocked")]),
        blocked_margin=1.0, single=share("svd_compact", "float32"),
        complex=share("svd_compact", "complex128"), values=share("svd_vals"),
        eigh=shares("eigh_full"), qr=shares("qr_compact"))
end

function print_fitted(timings, processors::Int, source::String)
    costs = fit_costs(timings, processors)
    println("""
        # The numbers of costs.jl, and the timings that they rest on. `python -m benchmarks.gpu_publish`
        # writes this file anew from a run of `python -m benchmarks.gpu`.
        #
        # These are from $source, end to end from Python, in ms.
        #""")
    for (; role, count, m, n, name, dtype, method, nanoseconds) in timings
        columns = (rpad(role, 14), rpad("$count of $m×$n", 18), rpad(name, 13), rpad(dtype, 12),
            rpad(method, 15), round(nanoseconds / 1e6; sigdigits=3))
        println("#   ", columns...)
    end
    println("\nconst GPU_COSTS = (")
    for (name, value) in pairs(costs)
        println("    $name=", replace(string(value), " = " => "="), ",")
    end
    println(")")
end

print_fitted(filter(is_as_meant, map(read_timing, readlines())), parse(Int, ARGS[1]), ARGS[2])
