// libamdhip64: the part of the HIP runtime that the library uses.
#include "../core/runtime.h"

using namespace gpusim;

#define ENTRY(...) return enter_runtime(__func__, [&] { __VA_ARGS__; })

namespace {
enum Attribute : int { multiprocessor_count = 63, shared_memory_per_block = 74, warp_size = 87 };

int attribute_of(const Device& device, Attribute attribute) {
    if (attribute == warp_size) return device.warp_size();
    if (attribute == multiprocessor_count) return device.ordinal == 0 ? 104 : 48;
    require(attribute == shared_memory_per_block, Error::invalid_value, "attribute not simulated");
    return device.shared_memory_limit();
}
}  // namespace

extern "C" {

int hipGetDevice(int* ordinal) { ENTRY(*ordinal = current_device(rocm).ordinal); }

int hipSetDevice(int ordinal) { ENTRY(set_current_device(device_at(rocm, ordinal))); }

int hipDeviceGetAttribute(int* value, int attribute, int ordinal) {
    ENTRY(*value = attribute_of(device_at(rocm, ordinal), Attribute(attribute)));
}

// The name for people comes first, and the one for the compiler far behind.
int hipGetDevicePropertiesR0600(char* properties, int ordinal) {
    ENTRY(string("gfx for people").copy(properties, 256);
          (device_at(rocm, ordinal).architecture() + ":xnack-").copy(properties + 1160, 256));
}

int hipModuleLoadData(void** module, const void* image) {
    ENTRY(*module = load_module(rocm, image));
}

int hipModuleGetFunction(void** function, void* module, const char* name) {
    ENTRY(*function = find_function(module, name));
}

int hipModuleLaunchKernel(void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                          unsigned by, unsigned bz, unsigned shared_bytes, void* stream,
                          void** arguments, void** extra) {
    ENTRY(launch(rocm, function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, stream, arguments,
                 extra));
}

int hipMemcpyHtoDAsync(void* to, void* from, size_t bytes, void* stream) {
    ENTRY(copy_to_device(rocm, to, from, bytes, stream));
}

int hipMemcpyDtoHAsync(void* to, void* from, size_t bytes, void* stream) {
    ENTRY(copy_to_host(rocm, to, from, bytes, stream));
}

int hipMemsetD8Async(void* to, unsigned char value, size_t bytes, void* stream) {
    ENTRY(fill_bytes(rocm, to, value, bytes, stream));
}

int hipStreamSynchronize(void* stream) { ENTRY(synchronize(rocm, stream)); }

int hipStreamIsCapturing(void* stream, int* status) { ENTRY(*status = is_capturing(rocm, stream)); }

int hipMalloc(void** address, size_t bytes) { ENTRY(*address = allocate_on_device(rocm, bytes)); }

int hipHostMalloc(void** address, size_t bytes, unsigned) {
    ENTRY(*address = allocate_pinned(rocm, bytes));
}

int hipHostFree(void* address) { ENTRY(free_pinned(address)); }

int hipEventCreateWithFlags(void** event, unsigned) { ENTRY(*event = create_event(rocm)); }

int hipEventRecord(void* event, void* stream) { ENTRY(record_event(rocm, event, stream)); }

int hipEventSynchronize(void* event) { ENTRY(wait_for_event(event)); }

int hipStreamWaitEvent(void* stream, void* event, unsigned) {
    ENTRY(order_after_event(rocm, stream, event));
}

int hipStreamCreateWithFlags(void** stream, unsigned flags) {
    ENTRY(require(flags == 1, Error::invalid_value, "it would follow the default stream");
          *stream = create_own_stream(rocm));
}

int hipGetLastError() { return 0; }

const char* hipGetErrorString(int status) {
    const char* text = runtime_error_text(status);
    return text ? text : "unknown error";
}

}  // extern "C"
