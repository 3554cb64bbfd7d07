// libcuda: the part of the CUDA driver interface that the library uses.
#include "../core/runtime.h"
#include "nvidia_types.h"

using namespace gpusim;

#define ENTRY(...) return CUresult(enter_runtime(__func__, [&] { __VA_ARGS__; }))

namespace {
bool initialized = false;

Device& device_after_init(int ordinal) {
    require(initialized, Error::not_initialized, "cuInit was not called");
    return device_at(cuda, ordinal);
}

int attribute_of(const Device& device, CUdevice_attribute attribute) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return device.warp_size();
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return device.ordinal == 0 ? 108 : 82;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return device.compute_capability() / 10;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return device.compute_capability() % 10;
        case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO:
            return device.ordinal == 0 ? 2 : 64;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
            return device.shared_memory_limit();
        default: refuse(Error::invalid_value, "attribute not simulated");
    }
}

void push_context(void* context) {
    for (int ordinal = 0; ordinal < devices_per_vendor; ++ordinal)
        if (context == &device_at(cuda, ordinal))
            return context_stack(cuda).push_back(&device_at(cuda, ordinal));
    refuse(Error::invalid_context, "unknown context");
}

void pop_context(CUcontext* popped) {
    Device& device = current_device(cuda);
    if (popped) *popped = CUcontext(&device);
    context_stack(cuda).pop_back();
}
}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
    ENTRY(require(flags == 0, Error::invalid_value, "flags must be 0"); initialized = true);
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    ENTRY(*device = device_after_init(ordinal).ordinal);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    ENTRY(*value = attribute_of(device_after_init(device), attribute));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    ENTRY(*context = CUcontext(&device_after_init(device));
          count("contexts:" + to_string(device)));
}

CUresult cuCtxPushCurrent_v2(CUcontext context) { ENTRY(push_context(context)); }

CUresult cuCtxPopCurrent_v2(CUcontext* context) { ENTRY(pop_context(context)); }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    ENTRY(*module = CUmodule(load_module(cuda, image)));
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    ENTRY(*function = CUfunction(find_function(module, name)));
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    ENTRY(require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                  Error::invalid_value, "attribute not simulated");
          allow_shared_memory(function, value));
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared_bytes, CUstream stream,
                        void** arguments, void** extra) {
    ENTRY(launch(cuda, function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, stream, arguments,
                 extra));
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
    ENTRY(copy_to_device(cuda, (void*)to, from, bytes, stream));
}

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTRY(copy_to_host(cuda, to, (void*)from, bytes, stream));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    ENTRY(fill_bytes(cuda, (void*)to, value, bytes, stream));
}

CUresult cuStreamSynchronize(CUstream stream) { ENTRY(synchronize(cuda, stream)); }

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
    ENTRY(*status = CUstreamCaptureStatus(is_capturing(cuda, stream)));
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
    ENTRY(*address = CUdeviceptr(allocate_on_device(cuda, bytes)));
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
    ENTRY(*address = allocate_pinned(cuda, bytes));
}

CUresult cuMemFreeHost(void* address) { ENTRY(free_pinned(address)); }

CUresult cuEventCreate(CUevent* event, unsigned flags) {
    ENTRY(require(flags == CU_EVENT_DISABLE_TIMING, Error::invalid_value, "flags not simulated");
          *event = CUevent(create_event(cuda)));
}

CUresult cuEventRecord(CUevent event, CUstream stream) { ENTRY(record_event(cuda, event, stream)); }

CUresult cuEventSynchronize(CUevent event) { ENTRY(wait_for_event(event)); }

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    ENTRY(order_after_event(cuda, stream, event));
}

// The real NVRTC 13 asks for this, in tests/gpu_abi, and does without if it is refused.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_INVALID_VALUE; }

CUresult cuGetErrorString(CUresult status, const char** text) {
    *text = runtime_error_text(status);
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // extern "C"
