// What the drivers compute. Each function queues its work, with the faults injected for `driver`.
#pragma once
#include "solver_call.h"

namespace gpusim {

enum class SvdMethod {
    stable,
    gram_then_qr,       // rocSOLVER: S = abs(diag R) of the QR of A V, not sorted again
    gram_then_scaling,  // gesvda: U = A V / S
};

struct Convergence {
    int* info = nullptr;
    int failure_code = 1;
    int max_sweeps = 100;
    bool sorted = true;
};

struct SvdWork {
    Operand a, s, u, v;  // u and v are left empty if not wanted
    bool v_is_adjoint = false;
    bool keeps_a = false;
    SvdMethod method = SvdMethod::stable;
    Convergence convergence;
    double perturbation = 0;     // Xgesvdp
    int* found_count = nullptr;  // gesvdx
    bool skews_small = false;    // gesvdx: the vector of a value s errs by ε ‖A‖ / s
    bool close_values_kill_context = false;
};

struct EighWork {
    Operand a, w;
    bool vectors = true, lower = true;
    bool needs_zeroed_workspace = false;
    Convergence convergence;
};

struct QrWork {
    Operand a, tau;
    int* info = nullptr;
};

void submit_svd(SolverCall& call, const string& driver, const SvdWork& work);
void submit_eigh(SolverCall& call, const string& driver, const EighWork& work);
void submit_geqrf(SolverCall& call, const QrWork& work);
void submit_orgqr(SolverCall& call, const QrWork& work);

}  // namespace gpusim
