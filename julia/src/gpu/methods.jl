# The ways to factor a block on a GPU, and the order in which a block tries them.

@enum GpuMethod::UInt8 begin
    NO_METHOD
    # Our kernels, which take any mix of shapes in one launch.
    OWN_JACOBI
    OWN_QR
    # cuSOLVER
    CU_GESVDJ_BATCHED
    CU_GESVDJ
    CU_GESVD
    CU_GESVDA
    CU_GESVDP
    CU_SYEVJ_BATCHED
    CU_SYEV_BATCHED
    CU_SYEVD
    CU_GEQRF
    # rocSOLVER, all batched
    ROC_GESVD
    ROC_GESVDX
    ROC_GESVDJ
    ROC_GESDD
    ROC_SYEVD
    ROC_SYEVJ
    ROC_GEQRF
    # The CPU back end, between two copies. It comes last in a round, too.
    ON_HOST
end

const METHOD_NAMES = ("", "jacobi", "householder", "gesvdjBatched", "gesvdj", "gesvd", "gesvda",
    "gesvdp", "syevjBatched", "XsyevBatched", "syevd", "geqrf", "gesvd", "gesvdx", "gesvdj",
    "gesdd", "syevd", "syevj", "geqrf", "host")

method_name(method::GpuMethod) = METHOD_NAMES[Int(method)+1]

is_own(method::GpuMethod) = method == OWN_JACOBI || method == OWN_QR
is_vendors(method::GpuMethod) = OWN_QR < method < ON_HOST
is_geqrf(method::GpuMethod) = method == CU_GEQRF || method == ROC_GEQRF

"Whether the method loses small values, mostly by going through AᴴA."
is_lossy(method::GpuMethod) = method in (CU_GESVDA, CU_GESVDP, ROC_GESVDJ, ROC_GESDD)

"Whether one call takes a whole group, singular blocks included, so that padding to a shape pays."
takes_padding(method::GpuMethod) = is_vendors(method) && !is_geqrf(method) &&
    !(method in (CU_GESVDJ, CU_GESVD, CU_GESVDA, CU_GESVDP, CU_SYEVD))

"Whether the right factor comes as V, not as Vᴴ."
returns_V(method::GpuMethod) = method in (CU_GESVDJ_BATCHED, CU_GESVDJ, CU_GESVDA, CU_GESVDP)

"Whether the method can give the square U of a full SVD."
has_full_U(method::GpuMethod) = method != CU_GESVDA && method != ROC_GESVDX

"The error that a result may have, over the longer side. The contract allows 50 for the 30."
function tolerance(method::GpuMethod, dtype::DType)
    ε = real_dtype(dtype) == FLOAT32 ? Float64(eps(Float32)) : eps(Float64)
    return 30 * (is_lossy(method) ? sqrt(ε) : ε)
end

# rocSOLVER's gesvd has killed the context with an illegal address before this version.
const FIRST_SOUND_ROCSOLVER_GESVD = 3_035

"What a driver's name stands for. If those methods fail on a block, `auto`'s take over."
function named_methods(platform::Platform, driver::Driver)
    only(method) = (method, NO_METHOD)
    driver == JACOBI && return only(OWN_JACOBI)
    driver == HOST && return only(ON_HOST)
    driver == GESVDJ && return platform == CUDA ? (CU_GESVDJ_BATCHED, CU_GESVDJ) : only(ROC_GESVDJ)
    driver == GESVD && return only(platform == CUDA ? CU_GESVD : ROC_GESVD)
    driver == GESVDX && return only(ROC_GESVDX)
    driver == GESDD && return only(ROC_GESDD)
    driver == GESVDA && return only(CU_GESVDA)
    return only(driver == GESVDP ? CU_GESVDP : NO_METHOD)
end

# docs/gpu.md has the measurements behind the order on CUDA.
const CUDA_CHAINS = (
    [OWN_JACOBI, CU_GESVDJ_BATCHED, CU_GESVDJ, CU_GESVD, ON_HOST],
    [CU_SYEVJ_BATCHED, CU_SYEV_BATCHED, CU_SYEVD, ON_HOST],
    [OWN_QR, CU_GEQRF, ON_HOST])

const ROCM_CHAINS = (
    [ROC_GESVD, OWN_JACOBI, ROC_GESVDX, ON_HOST],
    [ROC_SYEVD, ROC_SYEVJ, ON_HOST],
    [OWN_QR, ROC_GEQRF, ON_HOST])

automatic_methods(platform::Platform, operation::Operation) =
    (platform == CUDA ? CUDA_CHAINS : ROCM_CHAINS)[Int(family(operation))+1]

"Of an own kernel, for an oriented block."
function shared_bytes(options::Options, m::Int, n::Int)
    width = options.operation == SVD_FULL ? m : n
    height = shared_height(is_svd(options.operation) ? m + n : m)
    return REDUCTION_BYTES + width * (NOTE_BYTES + height * element_bytes(options.dtype))
end

# cuSOLVER's batched Jacobi SVD stops here, and its batched Jacobi eigh turns slow.
const JACOBI_BATCHED_SIDE = 32

function fits(method::GpuMethod, gpu::Gpu, options::Options, m::Int, n::Int)
    is_own(method) && return shared_bytes(options, m, n) <= gpu.shared_bytes
    method == CU_GESVDJ_BATCHED || method == CU_SYEVJ_BATCHED || return method == ON_HOST || n > 0
    return 0 < n && m <= JACOBI_BATCHED_SIDE
end

verdict(gpu::Gpu, dtype::DType, method::GpuMethod) = gpu.verdicts[Int(dtype)+1, Int(method)+1]

"The first method that suits an oriented block and is not in the set `tried`."
function next_method(gpu::Gpu, options::Options, m::Int, n::Int, tried::Int)
    suits(method) = method != NO_METHOD && !has_bit(tried, method) &&
        verdict(gpu, options.dtype, method) != FAILED && fits(method, gpu, options, m, n)
    for method in named_methods(gpu.platform, options.driver)
        suits(method) || continue
        is_present(gpu, method, options.dtype) && return method
        fail(MISSING_LIBRARY; message="this version of " * vendor(gpu).solver.base * " has no " *
                                      method_name(method) * "; update it or use another driver")
    end
    for method in automatic_methods(gpu.platform, options.operation)
        suits(method) && is_present(gpu, method, options.dtype) || continue
        method == ROC_GESVD && gpu.solver_version < FIRST_SOUND_ROCSOLVER_GESVD || return method
    end
    return NO_METHOD
end
