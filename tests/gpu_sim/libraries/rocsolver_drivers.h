// rocSOLVER's drivers, once for all element types: what each refuses, needs and returns.
#pragma once
#include <algorithm>
#include <cstdio>

#include "../core/memory.h"
#include "../core/solver_work.h"
#include "rocblas_status.h"

namespace {
using namespace gpusim;
using Pointer = const void*;
using Status = rocblas_status;

string version() {
    return ledger().rocsolver_version.empty() ? "3.35.0.0" : ledger().rocsolver_version;
}

bool has_faulty_gesvd() {
    int major = 0, minor = 0;
    std::sscanf(version().c_str(), "%d.%d", &major, &minor);
    return major == 3 && minor >= 32 && minor <= 34;
}

struct Matrices {
    Pointer data;
    int64_t leading, stride;
};

struct Vectors {
    Pointer data;
    int64_t stride;
};

struct SvdArguments {
    ElementType type;
    rocblas_svect left, right;
    int64_t m, n;
    Matrices a;
    Vectors s;
    Matrices u, v;
    int* info;
    int64_t batch;
    int64_t k() const { return std::min(m, n); }
};

struct EighArguments {
    ElementType type;
    rocblas_evect evect;
    rocblas_fill uplo;
    int64_t n;
    Matrices a;
    Vectors w;
    int* info;
    int64_t batch;
};

struct JacobiArguments {
    Pointer residual;
    int max_sweeps;
    int* sweeps;
};

Operand operand(ElementType type, Matrices x, int64_t rows, int64_t columns, int64_t batch) {
    return {type, x.data, rows, columns, x.leading, x.stride, batch};
}

// Answers a size query, or finds the workspace and lets `submit` queue the work.
Status with_workspace(SolverCall& call, const Operand& a, int weight,
                      const std::function<void()>& submit) {
    Handle& handle = call.handle;
    size_t needed = a.batch * (weight * a.rows * a.columns + 3 * a.columns) * a.type.bytes() + 77;
    if (handle.in_size_query) {
        if (needed <= handle.queried_bytes) return rocblas_status_size_unchanged;
        handle.queried_bytes = needed;
        return rocblas_status_size_increased;
    }
    if (handle.workspace) {
        require(handle.workspace_bytes >= needed, Error::small_workspace, "workspace too small");
        call.workspace(handle.workspace, handle.workspace_bytes, a.type.bytes());
    } else {
        check_room(*handle.device, needed);
        count("library_allocations");
    }
    submit();
    return rocblas_status_success;
}

SvdWork svd_work(SolverCall& call, const SvdArguments& x) {
    for (rocblas_svect job : {x.left, x.right})
        require(job == rocblas_svect_all || job == rocblas_svect_singular ||
                    job == rocblas_svect_none,
                Error::invalid_value, "svect other than all, singular and none");
    require(x.u.leading >= 1 && x.v.leading >= 1, Error::invalid_size, "ldu or ldv below 1");
    int64_t u_columns = x.left == rocblas_svect_all ? x.m : x.k();
    int64_t v_rows = x.right == rocblas_svect_all ? x.n : x.k();
    SvdWork work;
    work.a = call.input("A", operand(x.type, x.a, x.m, x.n, x.batch));
    work.s = call.output_vectors("S", x.type.real(), x.s.data, x.k(), x.s.stride, x.batch);
    if (x.left != rocblas_svect_none)
        work.u = call.output("U", operand(x.type, x.u, x.m, u_columns, x.batch));
    if (x.right != rocblas_svect_none)
        work.v = call.output("V", operand(x.type, x.v, v_rows, x.n, x.batch));
    work.v_is_adjoint = true;
    work.convergence.info = call.output_ints("info", x.info, x.batch);
    return work;
}

void add_jacobi(SolverCall& call, const Operand& a, JacobiArguments x, Convergence& convergence) {
    require(x.max_sweeps > 0, Error::invalid_size, "max_sweeps must be positive");
    call.output_vectors("residual", a.type.real(), x.residual, a.batch, 0, 1);
    call.output_ints("n_sweeps", x.sweeps, a.batch);
    convergence.max_sweeps = x.max_sweeps;
}

// Above this size the Jacobi eigensolver checks convergence on the host.
constexpr int largest_single_kernel_jacobi = 58;

Status gesvd(SolverCall& call, const SvdArguments& x, Vectors e, rocblas_workmode mode) {
    require(mode == rocblas_outofplace || mode == rocblas_inplace, Error::invalid_value,
            "invalid workmode");
    SvdWork work = svd_work(call, x);
    if (x.k()) call.output_vectors("E", x.type.real(), e.data, x.k() - 1, e.stride, x.batch);
    work.close_values_kill_context = has_faulty_gesvd();
    return with_workspace(call, work.a, mode == rocblas_outofplace ? 2 : 1, [&] {
        submit_svd(call, "gesvd", work);
        call.wait();
    });
}

Status gesvdx(SolverCall& call, const SvdArguments& x, rocblas_srange range, int* found,
              Vectors failed) {
    require(x.left != rocblas_svect_all && x.right != rocblas_svect_all, Error::invalid_value,
            "gesvdx has thin factors only");
    require(range == rocblas_srange_all, Error::invalid_value, "only srange all is simulated");
    SvdWork work = svd_work(call, x);
    work.skews_small = true;
    work.found_count = call.output_ints("nsv", found, x.batch);
    if (x.left != rocblas_svect_none || x.right != rocblas_svect_none)
        call.output_vectors("ifail", int32, failed.data, x.k(), failed.stride, x.batch);
    return with_workspace(call, work.a, 4, [&] { submit_svd(call, "gesvdx", work); });
}

Status gesvdj(SolverCall& call, const SvdArguments& x, JacobiArguments jacobi) {
    SvdWork work = svd_work(call, x);
    work.method = SvdMethod::gram_then_qr;
    add_jacobi(call, work.a, jacobi, work.convergence);
    return with_workspace(call, work.a, 3, [&] {
        submit_svd(call, "gesvdj", work);
        if (x.k() > largest_single_kernel_jacobi) call.wait();
    });
}

Status gesdd(SolverCall& call, const SvdArguments& x) {
    SvdWork work = svd_work(call, x);
    work.method = SvdMethod::gram_then_qr;
    return with_workspace(call, work.a, 5, [&] { submit_svd(call, "gesdd", work); });
}

EighWork eigh_work(SolverCall& call, const EighArguments& x) {
    require(x.evect == rocblas_evect_original || x.evect == rocblas_evect_none,
            Error::invalid_value, "invalid evect");
    require(x.uplo == rocblas_fill_lower || x.uplo == rocblas_fill_upper, Error::invalid_value,
            "invalid uplo");
    EighWork work;
    work.a = call.input("A", operand(x.type, x.a, x.n, x.n, x.batch));
    work.w = call.output_vectors("W", x.type.real(), x.w.data, x.n, x.w.stride, x.batch);
    work.vectors = x.evect == rocblas_evect_original;
    work.lower = x.uplo == rocblas_fill_lower;
    work.convergence.info = call.output_ints("info", x.info, x.batch);
    return work;
}

Status syevd(SolverCall& call, const EighArguments& x, Vectors e) {
    EighWork work = eigh_work(call, x);
    call.output_vectors("E", x.type.real(), e.data, x.n, e.stride, x.batch);
    return with_workspace(call, work.a, 3, [&] { submit_eigh(call, "syevd", work); });
}

Status syevj(SolverCall& call, const EighArguments& x, rocblas_esort sort, JacobiArguments jacobi) {
    require(sort == rocblas_esort_none || sort == rocblas_esort_ascending, Error::invalid_value,
            "invalid esort");
    EighWork work = eigh_work(call, x);
    work.convergence.sorted = sort == rocblas_esort_ascending;
    add_jacobi(call, work.a, jacobi, work.convergence);
    return with_workspace(call, work.a, 2, [&] {
        submit_eigh(call, "syevj", work);
        if (x.n > largest_single_kernel_jacobi) call.wait();
    });
}

Status geqrf(SolverCall& call, const Operand& a, Vectors tau) {
    int64_t k = std::min(a.rows, a.columns);
    QrWork work{call.input("A", a),
                call.output_vectors("tau", a.type, tau.data, k, tau.stride, a.batch)};
    return with_workspace(call, a, 1, [&] { submit_geqrf(call, work); });
}

Status orgqr(SolverCall& call, const Operand& a, int64_t k, Pointer tau) {
    require(a.rows >= a.columns && a.columns >= k, Error::invalid_size, "needs m >= n >= k");
    QrWork work{call.input("A", a), call.input("tau", {a.type, tau, k, 1, k, 0, 1})};
    return with_workspace(call, a, 2, [&] { submit_orgqr(call, work); });
}

}  // namespace
