# Every number that decides speed but not correctness, for the CPU.

"`bytes` is the width of a register; the tests run the other machines' widths through it."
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

register_type(::Type{T}, ::Tuning{bytes}) where {T,bytes} = lanes_type(T, Val(bytes))

# A recurrence waits for each root and quotient. Two registers at a time overlap those waits.
lanes_bytes(::Tuning{bytes}) where {bytes} = min(2bytes, 64)
lanes_type(::Type{T}, tuning::Tuning) where {T} = lanes_type(T, Val(lanes_bytes(tuning)))
lane_count(dtype::DType, tuning::Tuning) = lanes_bytes(tuning) ÷ real_bytes(dtype)

"Nanoseconds on an m×n block, as a coefficient for each of its `cost_terms`."
const CostModel = NTuple{6,Float64}

@inline function cost_terms(m::Int, n::Int)
    k, area = Float64(min(m, n)), Float64(m) * n
    return (1.0, Float64(m + n), k, area, k * k, area * k)
end

@inline cost(model::CostModel, m::Int, n::Int) = +(map(*, model, cost_terms(m, n))...)

"""
The cost of one lane group and of one block in a panel. Only their ratio and order of magnitude matter.
Fitted by benchmarks/fit_costs.jl on an AMD Zen 3 core (AVX2), in double precision.
"""
function cost_models(operation::Operation, dtype::DType)
    family = is_qr(operation) ? 5 : (is_svd(operation) ? 1 : 3) + !has_vectors(operation)
    return COST_MODELS[2family-!is_complex(dtype)]
end

const COST_MODELS = NTuple{10,NTuple{2,CostModel}}((
    ((640, 1.4, 130, 10, 96, 5), (220, 8.7, 250, 3, 32, 0.17)),  # SVD_COMPACT Float64
    ((480, 0, 310, 25, 76, 11), (230, 12, 270, 4.7, 37, 0.65)),  # SVD_COMPACT ComplexF64
    ((160, 0, 380, 6.8, 29, 1.9), (0, 0, 180, 2.8, 24, 0.044)),  # SVD_VALS Float64
    ((93, 0, 450, 15, 14, 4.2), (0, 0.27, 210, 4.9, 25, 0.22)),  # SVD_VALS ComplexF64
    ((480, 87, 44, 25, 25, 3), (77, 140, 70, 16, 16, 0.12)),  # EIGH_FULL Float64
    ((470, 95, 48, 33, 33, 5.2), (130, 130, 65, 20, 20, 0.38)),  # EIGH_FULL ComplexF64
    ((380, 66, 33, 25, 25, 0.36), (0, 90, 45, 15, 15, 0.0026)),  # EIGH_VALS Float64
    ((380, 68, 34, 27, 27, 1.2), (0, 97, 49, 17, 17, 0.13)),  # EIGH_VALS ComplexF64
    ((570, 0, 38, 14, 0, 1.4), (320, 5.8, 34, 2.7, 0.98, 0.091)),  # QR_COMPACT Float64
    ((590, 0, 43, 29, 0, 3.7), (310, 10, 48, 5.3, 2.3, 0.34)),  # QR_COMPACT ComplexF64
))
