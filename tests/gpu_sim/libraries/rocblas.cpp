// librocblas: handles, the workspace that belongs to them, and gemm.
#include "../core/gemm.h"
#include "rocblas_status.h"

using namespace gpusim;

#define GEMM(P, T, Number, type)                                                                  \
    rocblas_status rocblas_##P##gemm(rocblas_handle handle, rocblas_operation transa,             \
                                     rocblas_operation transb, int m, int n, int k,               \
                                     const T* alpha, const T* A, int lda, const T* B, int ldb,    \
                                     const T* beta, T* C, int ldc) {                              \
        return enter_rocblas(__func__, handle, [&](SolverCall& call) {                            \
            gemm<Number>(call, type, m, n, k, alpha, {transa - rocblas_operation_none, A, lda},   \
                         {transb - rocblas_operation_none, B, ldb}, beta, C, ldc);                \
            return rocblas_status_success;                                                        \
        });                                                                                       \
    }

extern "C" {

GEMM(s, float, float, float32)
GEMM(d, double, double, float64)
GEMM(c, rocblas_float_complex, std::complex<float>, complex64)
GEMM(z, rocblas_double_complex, std::complex<double>, complex128)

rocblas_status rocblas_create_handle(rocblas_handle* handle) {
    auto create = [&] { *handle = rocblas_handle(create_handle(rocm)); };
    return to_rocblas_status(enter(__func__, create));
}

rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream) {
    return enter_rocblas(__func__, handle, [&](SolverCall& call) {
        call.handle.stream = &stream_on(*call.handle.device, stream);
        return rocblas_status_success;
    });
}

rocblas_status rocblas_set_atomics_mode(rocblas_handle handle, rocblas_atomics_mode mode) {
    return enter_rocblas(__func__, handle, [&](SolverCall& call) {
        call.handle.allows_atomics = mode != rocblas_atomics_not_allowed;
        return rocblas_status_success;
    });
}

rocblas_status rocblas_set_workspace(rocblas_handle handle, void* address, size_t bytes) {
    return enter_rocblas(__func__, handle, [&](SolverCall& call) {
        call.handle.workspace = bytes ? address : nullptr;
        call.handle.workspace_bytes = bytes;
        return rocblas_status_success;
    });
}

rocblas_status rocblas_start_device_memory_size_query(rocblas_handle handle) {
    return enter_rocblas(__func__, handle, [&](SolverCall& call) {
        if (std::exchange(call.handle.in_size_query, true)) {
            record_violation("a size query is already running");
            return rocblas_status_size_query_mismatch;
        }
        call.handle.queried_bytes = 0;
        return rocblas_status_success;
    });
}

rocblas_status rocblas_stop_device_memory_size_query(rocblas_handle handle, size_t* bytes) {
    return enter_rocblas(__func__, handle, [&](SolverCall& call) {
        require(bytes, Error::invalid_pointer, "null pointer: size");
        if (!std::exchange(call.handle.in_size_query, false)) {
            record_violation("no size query is running");
            return rocblas_status_size_query_mismatch;
        }
        *bytes = call.handle.queried_bytes;
        return rocblas_status_success;
    });
}

}  // extern "C"
