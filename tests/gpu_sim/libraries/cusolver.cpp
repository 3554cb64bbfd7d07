// libcusolver: the exported prototypes.
#include "cusolver_drivers.h"

namespace {
using Status = cusolverStatus_t;
using Solver = cusolverDnHandle_t;
using Job = cusolverEigMode_t;
using Fill = cublasFillMode_t;

Status to_status(int error) {
    if (error == 0) return CUSOLVER_STATUS_SUCCESS;
    switch (Error(error)) {
        case Error::invalid_context:
        case Error::invalid_handle: return CUSOLVER_STATUS_NOT_INITIALIZED;
        case Error::illegal_address:
        case Error::launch_failure: return CUSOLVER_STATUS_EXECUTION_FAILED;
        case Error::small_workspace: return CUSOLVER_STATUS_INVALID_WORKSPACE;
        default: return CUSOLVER_STATUS_INVALID_VALUE;
    }
}
}  // namespace

#define ENTRY(...) return to_status(enter(__func__, [&] { __VA_ARGS__; }))
#define CALL(...) \
    return to_status(enter_with_handle(__func__, cuda, h, [&](SolverCall& call) { __VA_ARGS__; }))

#define JACOBI_OPTIONS(Name, name)                                                     \
    Status cusolverDnCreate##Name##Info(name##Info_t* p) {                             \
        ENTRY(*p = name##Info_t(create_options(Options::name)));                       \
    }                                                                                  \
    Status cusolverDnX##name##SetTolerance(name##Info_t p, double) {                   \
        ENTRY(options_from(p, Options::name));                                         \
    }                                                                                  \
    Status cusolverDnX##name##SetMaxSweeps(name##Info_t p, int sweeps) {               \
        ENTRY(options_from(p, Options::name).max_sweeps = sweeps > 0 ? sweeps : 100);  \
    }                                                                                  \
    Status cusolverDnX##name##SetSortEig(name##Info_t p, int sorted) {                 \
        ENTRY(options_from(p, Options::name).sorted = sorted);                         \
    }

#define SVD_DRIVERS(P, T, R, type)                                                                \
    Status cusolverDn##P##gesvdjBatched_bufferSize(                                               \
        Solver h, Job jobz, int m, int n, const T* A, int lda, const R* S, const T* U, int ldu,   \
        const T* V, int ldv, int* lwork, gesvdjInfo_t p, int batch) {                             \
        CALL(gesvdj_batched(call, jobz, {type, m, n, {A, lda}, {S}, {U, ldu}, {V, ldv}, batch},   \
                            Workspace::query(lwork), nullptr, p));                                \
    }                                                                                             \
    Status cusolverDn##P##gesvdjBatched(Solver h, Job jobz, int m, int n, T* A, int lda, R* S,    \
                                        T* U, int ldu, T* V, int ldv, T* work, int lwork,         \
                                        int* info, gesvdjInfo_t p, int batch) {                   \
        CALL(gesvdj_batched(call, jobz, {type, m, n, {A, lda}, {S}, {U, ldu}, {V, ldv}, batch},   \
                            {work, lwork}, info, p));                                             \
    }                                                                                             \
    Status cusolverDn##P##gesvdj_bufferSize(Solver h, Job jobz, int econ, int m, int n,           \
                                            const T* A, int lda, const R* S, const T* U, int ldu, \
                                            const T* V, int ldv, int* lwork, gesvdjInfo_t p) {    \
        CALL(gesvdj(call, jobz, econ, {type, m, n, {A, lda}, {S}, {U, ldu}, {V, ldv}},            \
                    Workspace::query(lwork), nullptr, p));                                        \
    }                                                                                             \
    Status cusolverDn##P##gesvdj(Solver h, Job jobz, int econ, int m, int n, T* A, int lda, R* S, \
                                 T* U, int ldu, T* V, int ldv, T* work, int lwork, int* info,     \
                                 gesvdjInfo_t p) {                                                \
        CALL(gesvdj(call, jobz, econ, {type, m, n, {A, lda}, {S}, {U, ldu}, {V, ldv}},            \
                    {work, lwork}, info, p));                                                     \
    }                                                                                             \
    Status cusolverDn##P##gesvdaStridedBatched_bufferSize(                                        \
        Solver h, Job jobz, int rank, int m, int n, const T* A, int lda, long long sA,            \
        const R* S, long long sS, const T* U, int ldu, long long sU, const T* V, int ldv,         \
        long long sV, int* lwork, int batch) {                                                    \
        CALL(gesvda(call, jobz, rank,                                                             \
                    {type, m, n, {A, lda, sA}, {S, 1, sS}, {U, ldu, sU}, {V, ldv, sV}, batch},    \
                    Workspace::query(lwork), nullptr, nullptr));                                  \
    }                                                                                             \
    Status cusolverDn##P##gesvdaStridedBatched(                                                   \
        Solver h, Job jobz, int rank, int m, int n, const T* A, int lda, long long sA, R* S,      \
        long long sS, T* U, int ldu, long long sU, T* V, int ldv, long long sV, T* work,          \
        int lwork, int* info, double* residuals, int batch) {                                     \
        CALL(gesvda(call, jobz, rank,                                                             \
                    {type, m, n, {A, lda, sA}, {S, 1, sS}, {U, ldu, sU}, {V, ldv, sV}, batch},    \
                    {work, lwork}, info, residuals));                                             \
    }                                                                                             \
    Status cusolverDn##P##gesvd_bufferSize(Solver h, int m, int n, int* lwork) {                  \
        CALL(gesvd(call, 'N', 'N', {type, m, n, {nullptr, std::max(m, 1)}, {}, {}, {}},           \
                   Workspace::query(lwork), nullptr, nullptr));                                   \
    }                                                                                             \
    Status cusolverDn##P##gesvd(Solver h, signed char jobu, signed char jobvt, int m, int n,      \
                                T* A, int lda, R* S, T* U, int ldu, T* VT, int ldvt, T* work,     \
                                int lwork, R* rwork, int* info) {                                 \
        CALL(gesvd(call, jobu, jobvt, {type, m, n, {A, lda}, {S}, {U, ldu}, {VT, ldvt}},          \
                   {work, lwork}, rwork, info));                                                  \
    }

#define EIGH_DRIVERS(P, sy, T, R, type)                                                           \
    Status cusolverDn##P##sy##evjBatched_bufferSize(Solver h, Job jobz, Fill uplo, int n,         \
                                                    const T* A, int lda, const R* W, int* lwork,  \
                                                    syevjInfo_t p, int batch) {                   \
        CALL(syevj_batched(call, {type, jobz, uplo, n, {A, lda}, W, batch},                       \
                           Workspace::query(lwork), nullptr, p));                                 \
    }                                                                                             \
    Status cusolverDn##P##sy##evjBatched(Solver h, Job jobz, Fill uplo, int n, T* A, int lda,     \
                                         R* W, T* work, int lwork, int* info, syevjInfo_t p,      \
                                         int batch) {                                             \
        CALL(syevj_batched(call, {type, jobz, uplo, n, {A, lda}, W, batch}, {work, lwork}, info,  \
                           p));                                                                   \
    }                                                                                             \
    Status cusolverDn##P##sy##evd_bufferSize(Solver h, Job jobz, Fill uplo, int n, const T* A,    \
                                             int lda, const R* W, int* lwork) {                   \
        CALL(syevd(call, {type, jobz, uplo, n, {A, lda}, W}, Workspace::query(lwork), nullptr));  \
    }                                                                                             \
    Status cusolverDn##P##sy##evd(Solver h, Job jobz, Fill uplo, int n, T* A, int lda, R* W,      \
                                  T* work, int lwork, int* info) {                                \
        CALL(syevd(call, {type, jobz, uplo, n, {A, lda}, W}, {work, lwork}, info));               \
    }

#define QR_DRIVERS(P, form_q, T, type)                                                            \
    Status cusolverDn##P##geqrf_bufferSize(Solver h, int m, int n, T* A, int lda, int* lwork) {   \
        CALL(geqrf(call, type, m, n, {A, lda}, nullptr, Workspace::query(lwork), nullptr));       \
    }                                                                                             \
    Status cusolverDn##P##geqrf(Solver h, int m, int n, T* A, int lda, T* tau, T* work,           \
                                int lwork, int* info) {                                           \
        CALL(geqrf(call, type, m, n, {A, lda}, tau, {work, lwork}, info));                        \
    }                                                                                             \
    Status cusolverDn##P##form_q##_bufferSize(Solver h, int m, int n, int k, const T* A, int lda, \
                                              const T* tau, int* lwork) {                         \
        CALL(orgqr(call, type, m, n, k, {A, lda}, tau, Workspace::query(lwork), nullptr));        \
    }                                                                                             \
    Status cusolverDn##P##form_q(Solver h, int m, int n, int k, T* A, int lda, const T* tau,      \
                                 T* work, int lwork, int* info) {                                 \
        CALL(orgqr(call, type, m, n, k, {A, lda}, tau, {work, lwork}, info));                     \
    }

#define DRIVERS(P, sy, form_q, T, R, type) \
    SVD_DRIVERS(P, T, R, type) EIGH_DRIVERS(P, sy, T, R, type) QR_DRIVERS(P, form_q, T, type)

extern "C" {

Status cusolverDnCreate(Solver* h) { ENTRY(*h = Solver(create_handle(cuda))); }

Status cusolverDnSetStream(Solver h, cudaStream_t stream) {
    CALL(call.handle.stream = &stream_on(*call.handle.device, stream));
}

Status cusolverDnCreateParams(cusolverDnParams_t* p) {
    ENTRY(*p = cusolverDnParams_t(create_options(Options::generic)));
}

JACOBI_OPTIONS(Gesvdj, gesvdj)
JACOBI_OPTIONS(Syevj, syevj)

DRIVERS(S, sy, orgqr, float, float, float32)
DRIVERS(D, sy, orgqr, double, double, float64)
DRIVERS(C, he, ungqr, cuComplex, float, complex64)
DRIVERS(Z, he, ungqr, cuDoubleComplex, double, complex128)

Status cusolverDnXgesvdp_bufferSize(Solver h, cusolverDnParams_t p, Job jobz, int econ, int64_t m,
                                    int64_t n, cudaDataType tA, const void* A, int64_t lda,
                                    cudaDataType tS, const void* S, cudaDataType tU, const void* U,
                                    int64_t ldu, cudaDataType tV, const void* V, int64_t ldv,
                                    cudaDataType compute, size_t* bytes, size_t* host_bytes) {
    CALL(ElementType type = element_type(tA, tS, {tU, tV, compute});
         gesvdp(call, p, jobz, econ, {type, m, n, {A, lda}, {S}, {U, ldu}, {V, ldv}},
                Workspace::query(bytes, host_bytes), nullptr, nullptr));
}

Status cusolverDnXgesvdp(Solver h, cusolverDnParams_t p, Job jobz, int econ, int64_t m, int64_t n,
                         cudaDataType tA, void* A, int64_t lda, cudaDataType tS, void* S,
                         cudaDataType tU, void* U, int64_t ldu, cudaDataType tV, void* V,
                         int64_t ldv, cudaDataType compute, void* work, size_t bytes,
                         void* host_work, size_t host_bytes, int* info, double* err_sigma) {
    CALL(ElementType type = element_type(tA, tS, {tU, tV, compute});
         gesvdp(call, p, jobz, econ, {type, m, n, {A, lda}, {S}, {U, ldu}, {V, ldv}},
                {work, int64_t(bytes), host_work, host_bytes}, info, err_sigma));
}

Status cusolverDnXsyevBatched_bufferSize(Solver h, cusolverDnParams_t p, Job jobz, Fill uplo,
                                         int64_t n, cudaDataType tA, const void* A, int64_t lda,
                                         cudaDataType tW, const void* W, cudaDataType compute,
                                         size_t* bytes, size_t* host_bytes, int64_t batch) {
    CALL(syev_batched(call, p, {element_type(tA, tW, {compute}), jobz, uplo, n, {A, lda}, W, batch},
                      Workspace::query(bytes, host_bytes), nullptr));
}

Status cusolverDnXsyevBatched(Solver h, cusolverDnParams_t p, Job jobz, Fill uplo, int64_t n,
                              cudaDataType tA, void* A, int64_t lda, cudaDataType tW, void* W,
                              cudaDataType compute, void* work, size_t bytes, void* host_work,
                              size_t host_bytes, int* info, int64_t batch) {
    CALL(syev_batched(call, p, {element_type(tA, tW, {compute}), jobz, uplo, n, {A, lda}, W, batch},
                      {work, int64_t(bytes), host_work, host_bytes}, info));
}

}  // extern "C"
