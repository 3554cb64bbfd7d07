// librocsolver: the exported prototypes.
#include "rocsolver_drivers.h"

using Solver = rocblas_handle;
using Svect = rocblas_svect;
using Stride = rocblas_stride;

#define CALL(...) return enter_rocblas(__func__, h, [&](SolverCall& call) { return __VA_ARGS__; })
#define SVD_ARGUMENTS(type) \
    {type, left, right, m, n, {A, lda, sA}, {S, sS}, {U, ldu, sU}, {V, ldv, sV}, info, batch}
#define EIGH_ARGUMENTS(type) {type, evect, uplo, n, {A, lda, sA}, {W, sW}, info, batch}

#define DRIVERS(p, sy, form_q, T, R, type)                                                        \
    Status rocsolver_##p##gesvd_strided_batched(                                                  \
        Solver h, Svect left, Svect right, int m, int n, T* A, int lda, Stride sA, R* S,          \
        Stride sS, T* U, int ldu, Stride sU, T* V, int ldv, Stride sV, R* E, Stride sE,           \
        rocblas_workmode mode, int* info, int batch) {                                            \
        CALL(gesvd(call, SVD_ARGUMENTS(type), {E, sE}, mode));                                    \
    }                                                                                             \
    Status rocsolver_##p##gesvdx_strided_batched(                                                 \
        Solver h, Svect left, Svect right, rocblas_srange range, int m, int n, T* A, int lda,     \
        Stride sA, R, R, int, int, int* nsv, R* S, Stride sS, T* U, int ldu, Stride sU, T* V,     \
        int ldv, Stride sV, int* ifail, Stride sF, int* info, int batch) {                        \
        CALL(gesvdx(call, SVD_ARGUMENTS(type), range, nsv, {ifail, sF}));                         \
    }                                                                                             \
    Status rocsolver_##p##gesvdj_strided_batched(                                                 \
        Solver h, Svect left, Svect right, int m, int n, T* A, int lda, Stride sA, R,             \
        R* residual, int max_sweeps, int* sweeps, R* S, Stride sS, T* U, int ldu, Stride sU,      \
        T* V, int ldv, Stride sV, int* info, int batch) {                                         \
        CALL(gesvdj(call, SVD_ARGUMENTS(type), {residual, max_sweeps, sweeps}));                  \
    }                                                                                             \
    Status rocsolver_##p##sy##evd_strided_batched(                                                \
        Solver h, rocblas_evect evect, rocblas_fill uplo, int n, T* A, int lda, Stride sA, R* W,  \
        Stride sW, R* E, Stride sE, int* info, int batch) {                                       \
        CALL(syevd(call, EIGH_ARGUMENTS(type), {E, sE}));                                         \
    }                                                                                             \
    Status rocsolver_##p##sy##evj_strided_batched(                                                \
        Solver h, rocblas_esort sort, rocblas_evect evect, rocblas_fill uplo, int n, T* A,        \
        int lda, Stride sA, R, R* residual, int max_sweeps, int* sweeps, R* W, Stride sW,         \
        int* info, int batch) {                                                                   \
        CALL(syevj(call, EIGH_ARGUMENTS(type), sort, {residual, max_sweeps, sweeps}));            \
    }                                                                                             \
    Status rocsolver_##p##geqrf_strided_batched(Solver h, int m, int n, T* A, int lda, Stride sA, \
                                                T* tau, Stride sTau, int batch) {                 \
        CALL(geqrf(call, {type, A, m, n, lda, sA, batch}, {tau, sTau}));                          \
    }                                                                                             \
    Status rocsolver_##p##form_q(Solver h, int m, int n, int k, T* A, int lda, T* tau) {          \
        CALL(orgqr(call, {type, A, m, n, lda, 0, 1}, k, tau));                                    \
    }

#define GESDD(p, T, R, type)                                                                      \
    Status rocsolver_##p##gesdd_strided_batched(                                                  \
        Solver h, Svect left, Svect right, int m, int n, T* A, int lda, Stride sA, R* S,          \
        Stride sS, T* U, int ldu, Stride sU, T* V, int ldv, Stride sV, int* info, int batch) {    \
        CALL(gesdd(call, SVD_ARGUMENTS(type)));                                                   \
    }

extern "C" {

Status rocsolver_get_version_string(char* buffer, size_t length) {
    return to_rocblas_status(enter(__func__, [&] {
        require_host("buffer", buffer);
        require(length > version().size(), Error::invalid_size, "buffer too small");
        std::snprintf(buffer, length, "%s", version().c_str());
    }));
}

DRIVERS(s, sy, orgqr, float, float, float32)
DRIVERS(d, sy, orgqr, double, double, float64)
DRIVERS(c, he, ungqr, rocblas_float_complex, float, complex64)
DRIVERS(z, he, ungqr, rocblas_double_complex, double, complex128)

GESDD(s, float, float, float32)
GESDD(d, double, double, float64)
GESDD(c, rocblas_float_complex, float, complex64)
GESDD(z, rocblas_double_complex, double, complex128)

}  // extern "C"
