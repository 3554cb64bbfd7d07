#include "kernel_memory.h"

#include <cstring>

#include "memory.h"

extern "C" {
// Twice the largest limit, so that an overrun is still recognised as one.
alignas(64) char gpusim_shared_memory[2 * gpusim::max_shared_bytes];
}

namespace gpusim {
namespace {
const Launch* watched;
size_t watched_shared_bytes;
bool use_after_free_recorded;

[[noreturn]] void fault(const char* why) { abort_launch(Error::illegal_address, why); }

void check_global_access(const char* address, size_t bytes) {
    if (const Block* block = block_at(address)) {
        if (!block->valid_for_work_queued_at(running_work_queued_at())) {
            // Hardware does not notice this one, so the kernel goes on with bad data.
            if (!std::exchange(use_after_free_recorded, true)) record_violation("use after free");
            return;
        }
        if (block->device != watched->device) fault("wrong device: memory");
        if (!block->holds(address, bytes)) fault("extent: access beyond an allocation");
    } else if (address < watched->kernel->image_begin || address >= watched->kernel->image_end) {
        fault("wrong side: access to a host or wild address");
    }
}

inline void check_access(const char* address, size_t bytes, size_t alignment) {
    size_t shared_offset = uintptr_t(address) - uintptr_t(gpusim_shared_memory);
    if (shared_offset < sizeof gpusim_shared_memory) {
        if (shared_offset + bytes > watched_shared_bytes) fault("shared memory overrun");
    } else if (is_on_thread_stack(address)) {
        return;
    } else {
        check_global_access(address, bytes);
    }
    if (uintptr_t(address) % alignment) fault("misaligned access");
}
}  // namespace

void watch_memory_of(const Launch& launch) {
    watched = &launch;
    watched_shared_bytes = launch.shared_bytes;
    use_after_free_recorded = false;
}

void poison_shared_memory() { std::memset(gpusim_shared_memory, poison, watched_shared_bytes); }

// The names that g++ calls under the sanitizer options of compiler.cpp.
#define ACCESS_HOOKS(bytes, alignment)                                                          \
    void __asan_load##bytes##_noabort(void* p) { check_access((char*)p, bytes, alignment); }    \
    void __asan_store##bytes##_noabort(void* p) { check_access((char*)p, bytes, alignment); }

extern "C" {
ACCESS_HOOKS(1, 1)
ACCESS_HOOKS(2, 2)
ACCESS_HOOKS(4, 4)
ACCESS_HOOKS(8, 8)
ACCESS_HOOKS(16, 8)
void __asan_loadN_noabort(void* p, long bytes) { check_access((char*)p, bytes, 1); }
void __asan_storeN_noabort(void* p, long bytes) { check_access((char*)p, bytes, 1); }
void __asan_handle_no_return() {}
void __ubsan_handle_divrem_overflow(void*, void*, void*) {
    abort_launch(Error::launch_failure, "integer division by zero");
}
}

}  // namespace gpusim
