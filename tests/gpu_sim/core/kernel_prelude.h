// The part of CUDA C and HIP that g++ needs to compile kernel source for a simulated device.
#pragma once
#include "kernel_interface.h"

typedef __SIZE_TYPE__ size_t;

#define __device__
#define __host__
#define __global__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// On a local variable this attribute is an error, which rules out static shared memory.
#define __shared__ __attribute__((visibility("default")))
#define shared_memory gpusim_shared_memory

#define threadIdx (gpusim_position.thread)
#define blockIdx (gpusim_position.block)
#define blockDim (gpusim_position.block_size)
#define gridDim (gpusim_position.grid_size)
#define warpSize (gpusim_position.warp_size)

__forceinline__ void __syncthreads(int line = __builtin_LINE()) { gpusim_barrier(0, line); }
__forceinline__ int __syncthreads_or(int predicate, int line = __builtin_LINE()) {
    return gpusim_barrier(predicate, line);
}

#ifdef __CUDACC_RTC__
#define GPUSIM_SHUFFLE(T)                                                    \
    __forceinline__ T __shfl_xor_sync(unsigned mask, T value, int offset) {  \
        union { unsigned long bits; T value; } word{};                       \
        word.value = value;                                                  \
        word.bits = gpusim_shuffle_masked(mask, word.bits, offset);          \
        return word.value;                                                   \
    }
#else
#define GPUSIM_SHUFFLE(T)                                                            \
    __forceinline__ T __shfl_xor(T value, int offset, int line = __builtin_LINE()) { \
        union { unsigned long bits; T value; } word{};                               \
        word.value = value;                                                          \
        word.bits = gpusim_shuffle_lockstep(word.bits, offset, line);                \
        return word.value;                                                           \
    }
#endif
GPUSIM_SHUFFLE(int)
GPUSIM_SHUFFLE(float)
GPUSIM_SHUFFLE(double)

#define GPUSIM_MATH(T, suffix)                                                        \
    __forceinline__ T sqrt(T x) { return __builtin_sqrt##suffix(x); }                 \
    __forceinline__ T rsqrt(T x) { return 1 / __builtin_sqrt##suffix(x); }            \
    __forceinline__ T fabs(T x) { return __builtin_fabs##suffix(x); }                 \
    __forceinline__ T fmax(T x, T y) { return __builtin_fmax##suffix(x, y); }         \
    __forceinline__ T fmin(T x, T y) { return __builtin_fmin##suffix(x, y); }         \
    __forceinline__ T hypot(T x, T y) { return __builtin_hypot##suffix(x, y); }       \
    __forceinline__ T fma(T x, T y, T z) { return __builtin_fma##suffix(x, y, z); }   \
    __forceinline__ T copysign(T x, T y) { return __builtin_copysign##suffix(x, y); } \
    __forceinline__ T ldexp(T x, int e) { return __builtin_ldexp##suffix(x, e); }     \
    __forceinline__ T frexp(T x, int* e) { return __builtin_frexp##suffix(x, e); }    \
    __forceinline__ int ilogb(T x) { return __builtin_ilogb##suffix(x); }             \
    __forceinline__ bool isnan(T x) { return __builtin_isnan(x); }                    \
    __forceinline__ bool isfinite(T x) { return __builtin_isfinite(x); }
GPUSIM_MATH(float, f)
GPUSIM_MATH(double, )

__forceinline__ double log(double x) { return __builtin_log(x); }
__forceinline__ double sinpi(double x) { return __builtin_sinl(x * 3.14159265358979323846L); }
__forceinline__ double cospi(double x) { return __builtin_cosl(x * 3.14159265358979323846L); }

#define GPUSIM_MIN_MAX(T)                                     \
    __forceinline__ T min(T x, T y) { return x < y ? x : y; } \
    __forceinline__ T max(T x, T y) { return x > y ? x : y; }
GPUSIM_MIN_MAX(int)
GPUSIM_MIN_MAX(unsigned)
GPUSIM_MIN_MAX(long long)

// Threads switch only at barriers and shuffles, so plain code is atomic.
__forceinline__ int atomicMax(int* address, int value) {
    int old = *address;
    *address = max(old, value);
    return old;
}

extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _end[];

namespace gpusim {

template <int... indices> struct Indices {};

template <auto kernel> struct Exported;
template <class... Arguments, void (*kernel)(Arguments...)> struct Exported<kernel> {
    // The argument values are host memory, which the kernel proper must not touch.
    template <int... i> __attribute__((no_sanitize("address", "kernel-address"), noinline))
    static void unpack(void** values, Indices<i...>) {
        kernel(*static_cast<Arguments*>(values[i])...);
    }
    static void invoke(void** values) {
        unpack(values, Indices<__integer_pack(int(sizeof...(Arguments)))...>{});
    }
    static constexpr KernelEntry entry(int max_threads = 1024, int /* min_blocks */ = 1) {
        return {max_threads, sizeof...(Arguments), {sizeof(Arguments)...}, invoke,
                __ehdr_start, _end};
    }
};

}  // namespace gpusim

#define GPUSIM_EXPORT(kernel, launch_bounds)                             \
    extern "C" __attribute__((visibility("default")))                    \
    constexpr gpusim::KernelEntry gpusim_entry_##kernel =                \
        gpusim::Exported<kernel>::entry launch_bounds;
