// The gemm of both vendors.
#pragma once
#include <complex>

#include "solver_call.h"

namespace gpusim {

// `form` is 0 for the matrix as it lies, 1 for its transpose and 2 for its adjoint.
struct GemmFactor {
    int form;
    const void* data;
    int leading;
};

template <class T>
void gemm(SolverCall& call, ElementType type, int m, int n, int k, const void* alpha, GemmFactor a,
          GemmFactor b, const void* beta, void* result, int leading) {
    const auto factor = [&](const char* name, GemmFactor x, int rows, int columns) {
        require(0 <= x.form && x.form <= 2, Error::invalid_value, "unknown operation");
        if (x.form) std::swap(rows, columns);
        Operand lying = call.constant(name, {type, x.data, rows, columns, x.leading, 0, 1});
        return [=](int i, int j) {
            T entry = *reinterpret_cast<T*>(x.form ? lying.at(0, j, i) : lying.at(0, i, j));
            if constexpr (!std::is_floating_point_v<T>) return x.form == 2 ? conj(entry) : entry;
            return entry;
        };
    };
    const T scale = *static_cast<const T*>(alpha), kept = *static_cast<const T*>(beta);
    const auto A = factor("A", a, m, k), B = factor("B", b, k, n);
    const Operand C = call.input("C", {type, result, m, n, leading, 0, 1});
    call.workspace(call.handle.workspace, std::min<size_t>(call.handle.workspace_bytes, 4096), 256);
    bool is_wrong = false;
    for (const Fault& fault : ledger().faults) is_wrong |= fault.driver == "gemm";
    call.submit("gemm", [=] {
        for (int j = 0; j < n; ++j)
            for (int i = 0; i < m; ++i) {
                T sum = is_wrong, &entry = *reinterpret_cast<T*>(C.at(0, i, j));
                for (int l = 0; l < k; ++l) sum += A(i, l) * B(l, j);
                entry = kept == T(0) ? scale * sum : scale * sum + kept * entry;
            }
    });
}

}  // namespace gpusim
