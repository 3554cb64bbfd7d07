// libcublas: handles, and gemm.
#include "../core/gemm.h"
#include "nvidia_types.h"

using namespace gpusim;

namespace {
cublasStatus_t to_status(int error) {
    return error ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}
}  // namespace

#define CALL(...) \
    return to_status(enter_with_handle(__func__, cuda, h, [&](SolverCall& call) { __VA_ARGS__; }))

#define GEMM(P, T, Number, type)                                                                  \
    cublasStatus_t cublas##P##gemm_v2(cublasHandle_t h, cublasOperation_t transa,                 \
                                      cublasOperation_t transb, int m, int n, int k,              \
                                      const T* alpha, const T* A, int lda, const T* B, int ldb,   \
                                      const T* beta, T* C, int ldc) {                             \
        CALL(gemm<Number>(call, type, m, n, k, alpha, {transa, A, lda}, {transb, B, ldb}, beta,   \
                          C, ldc));                                                               \
    }

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
    return to_status(enter(__func__, [&] { *handle = cublasHandle_t(create_handle(cuda)); }));
}

// As in cuBLAS, this takes the workspace away.
cublasStatus_t cublasSetStream_v2(cublasHandle_t h, cudaStream_t stream) {
    CALL(call.handle.stream = &stream_on(*call.handle.device, stream);
         call.handle.workspace_bytes = 0);
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t h, void* address, size_t bytes) {
    CALL(call.handle.workspace = address; call.handle.workspace_bytes = bytes);
}

GEMM(S, float, float, float32)
GEMM(D, double, double, float64)
GEMM(C, cuComplex, std::complex<float>, complex64)
GEMM(Z, cuDoubleComplex, std::complex<double>, complex128)

}  // extern "C"
