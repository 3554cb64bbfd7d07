// How rocBLAS and rocSOLVER report the outcome of a call.
#pragma once
#include "../core/solver_call.h"
#include "amd_types.h"

namespace gpusim {

inline rocblas_status to_rocblas_status(int error) {
    if (error == 0) return rocblas_status_success;
    switch (Error(error)) {
        case Error::invalid_handle: return rocblas_status_invalid_handle;
        case Error::invalid_pointer: return rocblas_status_invalid_pointer;
        case Error::invalid_size: return rocblas_status_invalid_size;
        case Error::invalid_value: return rocblas_status_invalid_value;
        case Error::out_of_memory:
        case Error::small_workspace: return rocblas_status_memory_error;
        default: return rocblas_status_internal_error;
    }
}

// `body` returns the status of a call that was not refused.
inline rocblas_status enter_rocblas(const char* entry_point, void* handle,
                                    const std::function<rocblas_status(SolverCall&)>& body) {
    rocblas_status status = rocblas_status_success;
    int error = enter_with_handle(entry_point, rocm, handle,
                                  [&](SolverCall& call) { status = body(call); });
    return error ? to_rocblas_status(error) : status;
}

}  // namespace gpusim
