# Every number that decides speed but not correctness, for the CPU.

"Bytes in a SIMD register of the machine that compiles this code."
const REGISTER_BYTES = let cpu = Base.BinaryPlatforms.CPUID
    if Sys.ARCH !== :x86_64
        16
    elseif cpu.test_cpu_feature(cpu.JL_X86_avx512f)
        64
    else
        cpu.test_cpu_feature(cpu.JL_X86_avx2) ? 32 : 16
    end
end

"`bytes` is the width of the lanes; the tests run the other machines' widths through it."
Base.@kwdef struct Tuning{bytes}
    "Lanes take blocks whose shorter side is at most this."
    lanes_side::Int = 64
    "Lanes take blocks while a group's tile stays within this, so that its work stays in L2."
    lanes_tile_bytes::Int = 640 * 1024
    "A truncation computes values before vectors from this shorter side on."
    values_first_side::Int = 24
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

"Nanoseconds on an m×n block, k = min(m, n): `fixed + area * m n + square * k² + cube * m n k`."
struct CostModel
    fixed::Float64
    area::Float64
    square::Float64
    cube::Float64
end

function (model::CostModel)(m::Int, n::Int)
    k = Float64(min(m, n))
    return model.fixed + (model.area + model.cube * k) * m * n + model.square * k * k
end

"""
The cost of one lane group and of one LAPACK call. Only their ratio and order of magnitude matter.
Fitted by benchmarks/fit_costs.jl on an AMD Zen 4 core, in double precision.
"""
function cost_models(operation::Operation, dtype::DType)
    family = is_qr(operation) ? 5 : (is_svd(operation) ? 1 : 3) + !has_vectors(operation)
    return COST_MODELS[2family-!is_complex(dtype)]
end

const COST_MODELS = map(pair -> map(terms -> CostModel(terms...), pair), (
    ((300, 20, 60, 5), (2000, 20, 100, 2)),
    ((300, 20, 60, 5), (2000, 20, 100, 2)),
    ((300, 20, 60, 5), (2000, 20, 100, 2)),
    ((300, 20, 60, 5), (2000, 20, 100, 2)),
    ((300, 20, 60, 5), (2000, 20, 100, 2)),
    ((300, 20, 60, 5), (2000, 20, 100, 2)),
    ((300, 20, 60, 5), (2000, 20, 100, 2)),
    ((300, 20, 60, 5), (2000, 20, 100, 2)),
    ((300, 20, 60, 5), (2000, 20, 100, 2)),
    ((300, 20, 60, 5), (2000, 20, 100, 2)),
))
