# The numbers that decide a factorization's speed or memory on the CPU, but not its correctness.

"`bytes` is the width of a register; the tests run the other machines' widths through it."
Base.@kwdef struct Tuning{bytes}
    lanes_side::Int = 64  # lanes take blocks whose shorter side is at most this
    "Lanes take blocks while a group's tile stays within this, so that its work stays in L2."
    lanes_tile_bytes::Int = 160 * 1024
    "Multiplies the cost of lanes. With 0 they take every block that they can."
    lanes_penalty::Float64 = 1
    "A panel's longest side. It counts its rows in the block's own precision."
    panel_side::Int = 2^24 - 64
    "The most bytes for fewer than four columns, which a panel pads to many times their size."
    thin_panel_bytes::Int = 128 * 1024
    "An SVD whose right vectors take more parks their reflectors, which bounds the workspace."
    parking_bytes::Int = 4 * 1024 * 1024
    "From this side on, slicing finds a reduced matrix's values sooner than dqds."
    sliced_side::Int = 16
    section_columns::Int = 64  # of a QR on a panel
    "A QR forms its basis in its panel up to this size, and beyond it in strips, for a crew."
    basis_bytes::Int = 512 * 1024
    "A block may be folded with at most so many columns, and at least so many rows for each."
    fold_side::Int = 256
    fold_aspect::Int = 32
    fold_bytes::Int = 512 * 1024    # beyond this, an SVD with vectors gains from that
    thin_side::Int = 8              # so few vectors would leave most lanes of a strip idle
    "The chunks of a fold have this size, which L1 holds twice, or else so many rows per column."
    chunk_bytes::Int = 16 * 1024
    chunk_aspect::Int = 16
    "A QR with so many times as many columns as rows multiplies the further ones by its Q."
    wide_aspect::Int = 4
    "A truncation lets reductions pause from this side on, first after what it may keep and more."
    pausing_side::Int = 32
    spare_steps::Int = 8
    "Of the blocks with sides up to the first, so many consecutive ones are grouped at a time."
    tiny_side::Int = 16
    sorted_blocks::Int = 2048
    sweeps_per_value::Int = 30  # bounds on the iterations, after which a block is retried on LAPACK
    jacobi_sweeps::Int = 40
end

const HostTuning = Tuning{REGISTER_BYTES}

register_type(::Type{T}, ::Tuning{bytes}) where {T,bytes} = lanes_type(T, Val(bytes))

# A recurrence waits for each root and quotient. Two registers at a time overlap those waits.
lanes_bytes(::Tuning{bytes}) where {bytes} = min(2bytes, 64)
lanes_type(::Type{T}, tuning::Tuning) where {T} = lanes_type(T, Val(lanes_bytes(tuning)))
lane_count(dtype::DType, tuning::Tuning) = lanes_bytes(tuning) ÷ real_bytes(dtype)

"""
Nanoseconds on an m×n block, as a coefficient for each of its `cost_terms`. Only their ratios and
order of magnitude matter. benchmarks/fit_costs.jl has fitted each family's on an AMD Zen 4 core
(AVX-512), in double precision.
"""
const CostModel = NTuple{6,Float64}

"Setting up, vectors, one step per value, copying, iterating on values, and reducing."
@inline function cost_terms(m::Int, n::Int)
    k, area = Float64(min(m, n)), Float64(m) * n
    return (1.0, Float64(m + n), k, area, k * k, area * k)
end

@inline cost(model::CostModel, m::Int, n::Int) = +(map(*, model, cost_terms(m, n))...)

"From models for real and then complex blocks, with vectors and then without."
pick_models(models::Vector{NTuple{2,CostModel}}, options::Options) =
    models[1+is_complex(options.dtype)+2*!options.form.has_vectors]
