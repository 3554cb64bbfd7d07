# What blocks cost on a GPU and beside it, in nanoseconds. The numbers are fitted to the tables in
# docs/gpu.md, from an H200 with 16 Xeon cores, unless they say otherwise.

"Work that is shared out among processors, but not within a block."
struct Load
    longest::Float64
    total::Float64
end

const NO_LOAD = Load(0, 0)

Base.:+(a::Load, b::Load) = Load(max(a.longest, b.longest), a.total + b.total)

duration(load::Load, processors::Int) = max(load.longest, load.total / processors)

"Those cores took so much longer than the CPU's cost models say."
const HOST_SLOWDOWN = 2.2

"Estimates: two launches, two copies, a wait and waking the threads; and 20 GB/s over the bus."
const TRIP_NANOSECONDS, NANOSECONDS_PER_BYTE = 100_000, 0.05

function host_load(family::Family, options::Options, m::Int, n::Int, count::Int)
    (lanes, single), tuning = cost_models(family, options), family.tuning
    alone = cost(single, m, n)
    shared = fits_lanes(lanes_area(options, tuning), tuning, m, n) ?
        cost(lanes, m, n) / lane_count(options.dtype, tuning) : Inf
    return Load(HOST_SLOWDOWN * alone, HOST_SLOWDOWN * count * min(alone, shared))
end

function bus_nanoseconds((; form, dtype)::Options, m::Int, n::Int, count::Int)
    entries = m * n + basis_size(form, m, n) * (m + !form.is_hermitian * n)
    return NANOSECONDS_PER_BYTE * count * entries * element_bytes(dtype)
end

"Against real double precision on the H200. Most GPUs for graphics are slow at double precision."
function arithmetic_share((; form, dtype)::Options, gpu::Gpu)
    precision = real_dtype(dtype) == FLOAT32 ? 0.65 : max(1.0, gpu.double_slowdown / 8)
    return precision * (is_complex(dtype) ? 1.8 : 1.0) * (form.has_vectors ? 1.0 : 0.6)
end

"An SVD in shared memory: eight sweeps of k rounds, or else its share of a busy processor."
function shared_load(share::Float64, m::Int, n::Int, count::Int)
    k = min(m, n)
    busy = share * (3000 + k^2 * (25 + 0.75(m + n)))
    return Load(max(busy, min(share, sqrt(share)) * 8k * (550 + 7.0(m + n))), count * busy)
end

"A vendor's SVD, one block after another."
vendor_nanoseconds(share::Float64, m::Int, n::Int, count::Int) =
    count * share * (min(m, n) * (28_000 + 90sqrt(Float64(m) * n)) + Float64(m) * n)

"""
Block Jacobi, which has not been timed: its sweeps, the idle launches after them, and a QR on one
processor. Three thread blocks share a processor.
"""
function blocked_load(form::Form, share::Float64, m::Int, n::Int, count::Int)
    (; usual, queued), rounds = block_sweeps(form), rounds_per_sweep(n)
    qr = form.is_hermitian ? 0.0 : n * (3000 + 0.12share * m * n)
    sweeps = usual * rounds * share * (20_000 + 45n)
    idle = (queued - usual) * rounds * 3000
    return Load(qr + sweeps + idle, count * (qr + sweeps * panel_pairs(n) / 3))
end

"Until it has, its model must beat the best other way by this factor."
const UNTIMED_MARGIN = 2
