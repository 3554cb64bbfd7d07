// librocblas: handles, and the workspace that belongs to them.
#include "rocblas_status.h"

using namespace gpusim;

extern "C" {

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
