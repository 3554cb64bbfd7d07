# What blocks cost on a GPU and beside it, in nanoseconds. fitted.jl has the numbers.

"Work that is shared out among processors, but not within a block."
struct Load
    longest::Float64
    total::Float64
end

const NO_LOAD = Load(0, 0)

Base.:+(a::Load, b::Load) = Load(max(a.longest, b.longest), a.total + b.total)
Base.:*(factor::Float64, load::Load) = Load(factor * load.longest, factor * load.total)

duration(load::Load, processors::Int) = max(load.longest, load.total / processors)

weighted(weights::Tuple, terms::Tuple) = +(map(*, weights, terms)...)

"For two launches, two copies, a wait and waking the threads; and for each byte over the bus."
const TRIP_NANOSECONDS, NANOSECONDS_PER_BYTE = GPU_COSTS.trip

"The host beside a GPU is slower than the CPU's cost models say."
function host_load(family::Family, options::Options, m::Int, n::Int, count::Int)
    (lanes, single), tuning = cost_models(family, options), family.tuning
    alone = cost(single, m, n)
    shared = fits_lanes(lanes_area(options, tuning), tuning, m, n) ?
        cost(lanes, m, n) / lane_count(options.dtype, tuning) : Inf
    return GPU_COSTS.host_slowdown * Load(alone, count * min(alone, shared))
end

function bus_bytes((; form, dtype)::Options, m::Int, n::Int, count::Int)
    entries = m * n + basis_size(form, m, n) * (m + !form.is_hermitian * n)
    return Float64(count) * entries * element_bytes(dtype)
end

"Against real double precision where that is fast. On most GPUs for graphics it is slow."
function arithmetic_share((; form, dtype)::Options, gpu::Gpu)
    precision = real_dtype(dtype) == FLOAT32 ? GPU_COSTS.single : max(1.0, gpu.double_slowdown / 8)
    return precision * (is_complex(dtype) ? GPU_COSTS.complex : 1.0) *
        (form.has_vectors ? 1.0 : GPU_COSTS.values)
end

"An SVD's share of a busy processor: starting, the rotations, and their entries."
busy_terms(m::Int, n::Int) = (1.0, Float64(min(m, n))^2, Float64(min(m, n))^2 * (m + n))

"Its time on an idle one, which goes by the rounds of a sweep."
latency_terms(m::Int, n::Int) = (Float64(min(m, n)), Float64(min(m, n)) * (m + n))

"An SVD in shared memory."
function shared_load(share::Float64, m::Int, n::Int, count::Int)
    busy = share * weighted(GPU_COSTS.busy, busy_terms(m, n))
    latency = min(share, sqrt(share)) * weighted(GPU_COSTS.latency, latency_terms(m, n))
    return Load(max(busy, latency), count * busy)
end

vendor_terms(m::Int, n::Int) =
    (Float64(min(m, n)), min(m, n) * sqrt(Float64(m) * n), Float64(m) * n)

"A vendor's SVD, one block after another."
vendor_nanoseconds(share::Float64, m::Int, n::Int, count::Int) =
    count * share * weighted(GPU_COSTS.vendor, vendor_terms(m, n))

"""
Block Jacobi: its sweeps, the idle launches after them, and a QR on one processor. Three thread
blocks share a processor. The parts grow too much alike to be fitted apart.
"""
function blocked_load(form::Form, share::Float64, m::Int, n::Int, count::Int)
    (; usual, queued), rounds = block_sweeps(form), rounds_per_sweep(n)
    qr = form.is_hermitian ? 0.0 : n * (3000 + 0.12share * m * n)
    sweeps = usual * rounds * share * (20_000 + 45n)
    idle = (queued - usual) * rounds * 3000
    return GPU_COSTS.blocked_slowdown *
        Load(qr + sweeps + idle, count * (qr + sweeps * panel_pairs(n) / 3))
end
