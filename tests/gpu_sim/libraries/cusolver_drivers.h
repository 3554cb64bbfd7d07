// cuSOLVER's drivers, once for all element types: what each refuses, needs and returns.
#pragma once
#include <algorithm>
#include <climits>
#include <set>

#include "../core/memory.h"
#include "../core/solver_work.h"
#include "nvidia_types.h"

namespace {
using namespace gpusim;
using Pointer = const void*;

struct Options {
    enum Kind { gesvdj, syevj, generic } kind;
    int max_sweeps = 100;
    bool sorted = true;
};
auto& known_options = *new std::set<void*>;

void* create_options(Options::Kind kind) { return *known_options.insert(new Options{kind}).first; }

Options& options_from(void* handle, Options::Kind kind) {
    require(known_options.count(handle) && static_cast<Options*>(handle)->kind == kind,
            Error::invalid_value, "not a parameter object of the right kind");
    return *static_cast<Options*>(handle);
}

void require_valid(bool condition, const char* why) {
    require(condition, Error::invalid_value, why);
}

// The workspace arguments of a driver, or where its _bufferSize function reports them. Both go
// through the same code, so they refuse the same arguments and agree on the size.
struct Workspace {
    Pointer device = nullptr;
    int64_t size = 0;  // elements, or bytes in the X functions
    void* host = nullptr;
    size_t host_bytes = 0;
    bool is_query = false;
    int* queried_elements = nullptr;
    size_t *queried_bytes = nullptr, *queried_host_bytes = nullptr;

    static Workspace query(int* elements) { return {nullptr, 0, nullptr, 0, true, elements}; }
    static Workspace query(size_t* bytes, size_t* host_bytes) {
        return {nullptr, 0, nullptr, 0, true, nullptr, bytes, host_bytes};
    }

    // Both return whether the call goes on to compute.
    bool take_elements(SolverCall& call, ElementType type, int64_t needed) const {
        needed |= 1;
        require_valid(needed <= INT_MAX, "lwork overflows");
        if (is_query) {
            require_host("lwork", queried_elements);
            *queried_elements = needed;
            return false;
        }
        require_valid(size >= needed, "workspace too small");
        call.workspace(device, size * type.bytes(), type.bytes());
        return true;
    }

    bool take_bytes(SolverCall& call, ElementType type, int64_t elements, size_t on_host) const {
        int64_t needed = elements * type.bytes() + 13;
        if (is_query) {
            require_host("the device size", queried_bytes);
            require_host("the host size", queried_host_bytes);
            *queried_bytes = needed;
            *queried_host_bytes = on_host;
            return false;
        }
        require(size >= needed && host_bytes >= on_host, Error::small_workspace,
                "workspace too small");
        require_host("host workspace", host);
        std::fill_n(static_cast<char*>(host), on_host, char(poison));
        call.workspace(device, size, type.bytes());
        return true;
    }
};

struct Matrices {
    Pointer data;
    int64_t leading = 1, stride = 0;
};

struct SvdArguments {
    ElementType type;
    int64_t m, n;
    Matrices a, s, u, v;
    int64_t batch = 1;
    int64_t k() const { return std::min(m, n); }
};

struct EighArguments {
    ElementType type;
    cusolverEigMode_t jobz;
    cublasFillMode_t uplo;
    int64_t n;
    Matrices a;
    Pointer w;
    int64_t batch = 1;
};

bool wants_vectors(cusolverEigMode_t jobz) {
    require_valid(jobz == CUSOLVER_EIG_MODE_VECTOR || jobz == CUSOLVER_EIG_MODE_NOVECTOR,
                  "invalid jobz");
    return jobz == CUSOLVER_EIG_MODE_VECTOR;
}

ElementType element_type(cudaDataType matrix, cudaDataType values,
                         std::initializer_list<cudaDataType> like_matrix) {
    bool single = matrix == CUDA_R_32F || matrix == CUDA_C_32F;
    bool is_complex = matrix == CUDA_C_32F || matrix == CUDA_C_64F;
    require_valid(single || is_complex || matrix == CUDA_R_64F, "invalid type code");
    require_valid(values == (single ? CUDA_R_32F : CUDA_R_64F), "values need the real type code");
    for (cudaDataType other : like_matrix) require_valid(other == matrix, "type codes differ");
    return {single ? 4 : 8, is_complex};
}

Operand operand(ElementType type, Matrices x, int64_t rows, int64_t columns, int64_t batch) {
    require_valid(x.leading >= 1, "leading dimension too small");
    return {type, x.data, rows, columns, x.leading, x.stride, batch};
}

SvdWork values_only(SolverCall& call, const SvdArguments& x, int* info) {
    SvdWork work;
    work.a = call.input("A", operand(x.type, x.a, x.m, x.n, x.batch));
    work.s = call.output_vectors("S", x.type.real(), x.s.data, x.k(), x.s.stride, x.batch);
    work.convergence.info = call.output_ints("info", info, x.batch);
    return work;
}

// These drivers use U and V as scratch space when no vectors are wanted.
SvdWork with_u_and_v(SolverCall& call, const SvdArguments& x, cusolverEigMode_t jobz, bool thin,
                     int* info) {
    SvdWork work = values_only(call, x, info);
    Operand u = call.output("U", operand(x.type, x.u, x.m, thin ? x.k() : x.m, x.batch));
    Operand v = call.output("V", operand(x.type, x.v, x.n, thin ? x.k() : x.n, x.batch));
    if (wants_vectors(jobz)) work.u = u, work.v = v;
    return work;
}

void gesvdj_batched(SolverCall& call, cusolverEigMode_t jobz, SvdArguments x, Workspace space,
                    int* info, void* parameters) {
    require_valid(x.m <= 32 && x.n <= 32, "m and n must not exceed 32");
    require_valid(x.batch >= 1, "empty batch");
    x.a.stride = x.a.leading * x.n;
    x.s.stride = x.k();
    x.u.stride = x.u.leading * x.m;
    x.v.stride = x.v.leading * x.n;
    const Options& options = options_from(parameters, Options::gesvdj);
    SvdWork work = with_u_and_v(call, x, jobz, false, info);
    work.convergence = {info, int(x.k() + 1), options.max_sweeps, options.sorted};
    if (space.take_elements(call, x.type, x.batch * (x.m * x.n + 3 * x.m + 5) + 17))
        submit_svd(call, "gesvdjBatched", work);
}

void gesvdj(SolverCall& call, cusolverEigMode_t jobz, int econ, SvdArguments x, Workspace space,
            int* info, void* parameters) {
    SvdWork work = with_u_and_v(call, x, jobz, econ, info);
    work.convergence = {info, int(x.k() + 1), options_from(parameters, Options::gesvdj).max_sweeps};
    if (space.take_elements(call, x.type, 2 * x.m * x.n + (econ ? 3 : 7) * x.n + 129))
        submit_svd(call, "gesvdj", work);
}

void gesvda(SolverCall& call, cusolverEigMode_t jobz, int rank, SvdArguments x, Workspace space,
            int* info, double* residuals) {
    require_valid(x.m >= x.n, "m must not be less than n");
    require_valid(rank == x.n, "only rank = n is simulated");
    require_valid(x.batch >= 1, "empty batch");
    SvdWork work = with_u_and_v(call, x, jobz, true, info);
    work.method = SvdMethod::gram_then_scaling;
    work.keeps_a = true;
    if (!space.take_elements(call, x.type, x.batch * (3 * x.n * x.n + x.m) + 61)) return;
    if (residuals) require_host("R_nrmF", residuals);
    submit_svd(call, "gesvdaStridedBatched", work);
    if (!residuals) return;
    call.wait();
    std::fill_n(residuals, x.batch, 0.0);
}

void gesvd(SolverCall& call, char jobu, char jobvt, SvdArguments x, Workspace space, Pointer rwork,
           int* info) {
    require_valid(x.m >= x.n, "m must not be less than n");
    for (char job : {jobu, jobvt})
        require_valid(job == 'A' || job == 'S' || job == 'N', "jobs other than A, S and N");
    SvdWork work = values_only(call, x, info);
    work.v_is_adjoint = true;
    if (jobu != 'N')
        work.u = call.output("U", operand(x.type, x.u, x.m, jobu == 'A' ? x.m : x.n, 1));
    if (jobvt != 'N') work.v = call.output("VT", operand(x.type, x.v, x.n, x.n, 1));
    if (rwork && x.n) call.output_vectors("rwork", x.type.real(), rwork, x.n - 1, 0, 1);
    if (space.take_elements(call, x.type, x.m * x.n + 5 * x.m + 67 * x.n + 3))
        submit_svd(call, "gesvd", work);
}

void gesvdp(SolverCall& call, void* parameters, cusolverEigMode_t jobz, int econ, SvdArguments x,
            Workspace space, int* info, double* err_sigma) {
    if (parameters) options_from(parameters, Options::generic);
    SvdWork work = wants_vectors(jobz) ? with_u_and_v(call, x, jobz, econ, info)
                                       : values_only(call, x, info);
    work.perturbation = ledger().settings.err_sigma;
    if (!space.take_bytes(call, x.type, 3 * x.m * x.n + 11 * x.n, 8 * x.n + 5)) return;
    require_host("err_sigma", err_sigma);
    submit_svd(call, "Xgesvdp", work);
    call.wait();
    *err_sigma = work.perturbation;
}

EighWork eigh_work(SolverCall& call, EighArguments x, int* info) {
    require_valid(x.uplo == CUBLAS_FILL_MODE_LOWER || x.uplo == CUBLAS_FILL_MODE_UPPER,
                  "invalid uplo");
    require_valid(x.batch >= 1, "empty batch");
    x.a.stride = x.a.leading * x.n;
    EighWork work;
    work.a = call.input("A", operand(x.type, x.a, x.n, x.n, x.batch));
    work.w = call.output_vectors("W", x.type.real(), x.w, x.n, x.n, x.batch);
    work.vectors = wants_vectors(x.jobz);
    work.lower = x.uplo == CUBLAS_FILL_MODE_LOWER;
    work.convergence.info = call.output_ints("info", info, x.batch);
    return work;
}

void syevj_batched(SolverCall& call, EighArguments x, Workspace space, int* info,
                   void* parameters) {
    const Options& options = options_from(parameters, Options::syevj);
    EighWork work = eigh_work(call, x, info);
    work.convergence = {info, int(x.n + 1), options.max_sweeps, options.sorted};
    if (space.take_elements(call, x.type, x.batch * (1009 + x.n * x.n)))
        submit_eigh(call, "syevjBatched", work);
}

void syevd(SolverCall& call, EighArguments x, Workspace space, int* info) {
    EighWork work = eigh_work(call, x, info);
    if (space.take_elements(call, x.type, (1 + work.vectors) * x.n * x.n + 6 * x.n + 35))
        submit_eigh(call, "syevd", work);
}

void syev_batched(SolverCall& call, void* parameters, EighArguments x, Workspace space, int* info) {
    if (parameters) options_from(parameters, Options::generic);
    require_valid(x.batch <= 32000 && x.n * x.a.leading * x.batch <= INT_MAX, "batch too large");
    EighWork work = eigh_work(call, x, info);
    work.needs_zeroed_workspace = true;
    if (space.take_bytes(call, x.type, x.batch * (2 * x.n * x.n + 7), 4 * x.n + 3))
        submit_eigh(call, "XsyevBatched", work);
}

void geqrf(SolverCall& call, ElementType type, int64_t m, int64_t n, Matrices a, Pointer tau,
           Workspace space, int* info) {
    QrWork work{call.input("A", operand(type, a, m, n, 1)),
                call.output_vectors("tau", type, tau, std::min(m, n), 0, 1),
                call.output_ints("info", info, 1)};
    if (space.take_elements(call, type, 33 * n + m + 9)) submit_geqrf(call, work);
}

void orgqr(SolverCall& call, ElementType type, int64_t m, int64_t n, int64_t k, Matrices a,
           Pointer tau, Workspace space, int* info) {
    require_valid(m >= n && n >= k, "needs m >= n >= k");
    QrWork work{call.input("A", operand(type, a, m, n, 1)),
                call.input("tau", {type, tau, k, 1, k, 0, 1}), call.output_ints("info", info, 1)};
    if (space.take_elements(call, type, 37 * n + 2 * m + k + 21)) submit_orgqr(call, work);
}

}  // namespace
