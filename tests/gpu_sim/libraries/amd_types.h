// The types in the rocBLAS and rocSOLVER prototypes; see nvidia_types.h for the switch.
#pragma once
#ifdef GPUSIM_VENDOR_HEADERS
#include <rocsolver/rocsolver.h>
#else
#include <cstdint>

struct rocblas_float_complex;
struct rocblas_double_complex;
using hipStream_t = void*;
using rocblas_handle = void*;
using rocblas_stride = std::int64_t;
enum rocblas_status : int {
    rocblas_status_success = 0,
    rocblas_status_invalid_handle = 1,
    rocblas_status_invalid_pointer = 3,
    rocblas_status_invalid_size = 4,
    rocblas_status_memory_error = 5,
    rocblas_status_internal_error = 6,
    rocblas_status_size_query_mismatch = 8,
    rocblas_status_size_increased = 9,
    rocblas_status_size_unchanged = 10,
    rocblas_status_invalid_value = 11,
};
enum rocblas_operation : int { rocblas_operation_none = 111 };
enum rocblas_atomics_mode : int { rocblas_atomics_not_allowed = 0 };
enum rocblas_fill : int { rocblas_fill_upper = 121, rocblas_fill_lower = 122 };
enum rocblas_svect : int {
    rocblas_svect_all = 191,
    rocblas_svect_singular = 192,
    rocblas_svect_none = 194,
};
enum rocblas_workmode : int { rocblas_outofplace = 201, rocblas_inplace = 202 };
enum rocblas_evect : int { rocblas_evect_original = 211, rocblas_evect_none = 213 };
enum rocblas_esort : int { rocblas_esort_none = 251, rocblas_esort_ascending = 252 };
enum rocblas_srange : int { rocblas_srange_all = 261 };

#endif
