# Every number that decides speed or memory but not correctness, for the CPU.

"`bytes` is the width of a register; the tests run the other machines' widths through it."
Base.@kwdef struct Tuning{bytes}
    "Lanes take blocks whose shorter side is at most this."
    lanes_side::Int = 64
    "Lanes take blocks while a group's tile stays within this, so that its work stays in L2."
    lanes_tile_bytes::Int = 160 * 1024
    "Multiplies the cost of lanes. With 0 they take every block that they can."
    lanes_penalty::Float64 = 1
    "A panel takes a block of at most this size. Beyond it, blocking for the cache pays."
    panel_bytes::Int = 4 * 1024 * 1024
    "The same for QR, all of which LAPACK can block."
    panel_qr_bytes::Int = 1536 * 1024
    "The same for fewer than four columns, which a panel pads to many times their size."
    thin_panel_bytes::Int = 128 * 1024
    "A Q of at most so many columns would leave a strip's lanes idle, and is formed in its panel."
    thin_side::Int = 12
    "A QR with more rows than this fills a panel's registers, and gains nothing from lanes."
    lanes_qr_rows::Int = 64
    "Only blocks with a longer side than this may use threaded BLAS, which changes the bits."
    threaded_side::Int = 512
    "Threaded BLAS leaves about this, over the shorter side, of a block's work serial."
    serial_side::Int = 300
    "Waking a thread takes about this many nanoseconds of work to pay."
    work_per_thread::Float64 = 40_000
    "So many consecutive blocks are grouped by shape at a time."
    sorted_blocks::Int = 2048
    "Groups of fewer nanoseconds than this keep their order, and with it the cache."
    unsorted_cost::Float64 = 25_000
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
The cost of one lane group and of one block in a panel. Only their ratio and order of magnitude
matter. Fitted by benchmarks/fit_costs.jl on an AMD Zen 3 core (AVX2), in double precision.
"""
function cost_models(operation::Operation, dtype::DType)
    family = is_qr(operation) ? 5 : (is_svd(operation) ? 1 : 3) + !has_vectors(operation)
    return COST_MODELS[2family-!is_complex(dtype)]
end

const COST_MODELS = NTuple{10,NTuple{2,CostModel}}((
    ((620, 3.8, 140, 9, 75, 5.1), (200, 8.6, 270, 2.9, 30, 0.17)),  # SVD_COMPACT Float64
    ((510, 0, 280, 25, 65, 11), (230, 12, 260, 4.1, 38, 0.66)),  # SVD_COMPACT ComplexF64
    ((180, 0, 360, 6.6, 16, 1.8), (0, 0, 180, 2.7, 23, 0.043)),  # SVD_VALS Float64
    ((110, 0, 440, 15, 1.7, 4.1), (0, 0.17, 210, 5, 24, 0.22)),  # SVD_VALS ComplexF64
    ((510, 72, 36, 25, 25, 3), (63, 140, 72, 16, 16, 0.12)),  # EIGH_FULL Float64
    ((530, 65, 33, 36, 36, 4.9), (130, 130, 65, 20, 20, 0.39)),  # EIGH_FULL ComplexF64
    ((390, 59, 30, 22, 22, 0.4), (0, 92, 46, 14, 14, 0.0024)),  # EIGH_VALS Float64
    ((410, 56, 28, 27, 27, 1), (0, 95, 48, 16, 16, 0.13)),  # EIGH_VALS ComplexF64
    ((550, 0, 63, 12, 0, 1.4), (290, 5.7, 36, 2.6, 0.81, 0.091)),  # QR_COMPACT Float64
    ((560, 0, 51, 29, 0, 3.4), (290, 10, 52, 5.1, 2, 0.35)),  # QR_COMPACT ComplexF64
))
