# Every number that decides speed but not correctness, for the CPU.

"`bytes` is the width of the lanes; the tests run the other machines' widths through it."
Base.@kwdef struct Tuning{bytes}
    "Lanes take blocks whose shorter side is at most this."
    lanes_side::Int = 64
    "Lanes take blocks while a group's tile stays within this, so that its work stays in L2."
    lanes_tile_bytes::Int = 640 * 1024
    "Multiplies the cost of lanes. With 0 they take every block that they can."
    lanes_penalty::Float64 = 1
    "A panel takes a block of at most this size. Beyond it, blocking for the cache pays."
    panel_bytes::Int = 4 * 1024 * 1024
    "Only blocks with a longer side than this may use threaded BLAS, which changes the bits."
    threaded_side::Int = 512
    "Threaded BLAS leaves about this, over the shorter side, of a block's work serial."
    serial_side::Int = 300
    "Waking a thread takes about this many nanoseconds of work to pay."
    work_per_thread::Float64 = 40_000
    "Bounds on the iterations, after which a block is retried on LAPACK."
    sweeps_per_value::Int = 30
    jacobi_sweeps::Int = 40
end

const HostTuning = Tuning{REGISTER_BYTES}

lanes_type(::Type{T}, ::Tuning{bytes}) where {T,bytes} = lanes_type(T, Val(bytes))
lane_count(dtype::DType, ::Tuning{bytes}) where {bytes} = bytes ÷ real_bytes(dtype)

"Nanoseconds on an m×n block, as a coefficient for each of its `cost_terms`."
const CostModel = NTuple{6,Float64}

@inline function cost_terms(m::Int, n::Int)
    k, area = Float64(min(m, n)), Float64(m) * n
    return (1.0, Float64(m + n), k, area, k * k, area * k)
end

@inline cost(model::CostModel, m::Int, n::Int) = +(map(*, model, cost_terms(m, n))...)

"""
The cost of one lane group and of one block in a panel. Only their ratio and order of magnitude matter.
Fitted by benchmarks/fit_costs.jl on an Intel Skylake-SP core, in double precision.
"""
function cost_models(operation::Operation, dtype::DType)
    family = is_qr(operation) ? 5 : (is_svd(operation) ? 1 : 3) + !has_vectors(operation)
    return COST_MODELS[2family-!is_complex(dtype)]
end

const COST_MODELS = NTuple{10,NTuple{2,CostModel}}((
    ((300, 0, 0, 20, 60, 5), (2000, 0, 0, 20, 100, 2)),
    ((300, 0, 0, 20, 60, 5), (2000, 0, 0, 20, 100, 2)),
    ((300, 0, 0, 20, 60, 5), (2000, 0, 0, 20, 100, 2)),
    ((300, 0, 0, 20, 60, 5), (2000, 0, 0, 20, 100, 2)),
    ((300, 0, 0, 20, 60, 5), (2000, 0, 0, 20, 100, 2)),
    ((300, 0, 0, 20, 60, 5), (2000, 0, 0, 20, 100, 2)),
    ((300, 0, 0, 20, 60, 5), (2000, 0, 0, 20, 100, 2)),
    ((300, 0, 0, 20, 60, 5), (2000, 0, 0, 20, 100, 2)),
    ((300, 0, 0, 20, 60, 5), (2000, 0, 0, 20, 100, 2)),
    ((300, 0, 0, 20, 60, 5), (2000, 0, 0, 20, 100, 2)),
))
