// What the CUDA driver and the HIP runtime have in common. All of it acts on the current device.
#pragma once
#include "kernel_threads.h"

namespace gpusim {

// As `enter`, with the status that both runtimes would return.
int enter_runtime(const char* entry_point, const std::function<void()>& body);
// Null for an unknown status.
const char* runtime_error_text(int status);

void* load_module(Vendor vendor, const void* image);
void* find_function(void* module, const char* name);
void allow_shared_memory(void* function, int bytes);
void launch(Vendor vendor, void* function, Index3 grid, Index3 block, size_t shared_bytes,
            void* stream, void** arguments, void** extra);

void copy_to_device(Vendor vendor, void* target, const void* source, size_t bytes, void* stream);
void copy_to_host(Vendor vendor, void* target, const void* source, size_t bytes, void* stream);
void fill_bytes(Vendor vendor, void* target, int value, size_t bytes, void* stream);
void synchronize(Vendor vendor, void* stream);

bool is_capturing(Vendor vendor, void* stream);

void* allocate_on_device(Vendor vendor, size_t bytes);
void* allocate_pinned(Vendor vendor, size_t bytes);
void free_pinned(void* address);

void* create_event(Vendor vendor);
void record_event(Vendor vendor, void* event, void* stream);
void wait_for_event(void* event);
void order_after_event(Vendor vendor, void* stream, void* event);
void* create_own_stream(Vendor vendor);

// A wait by the code under test, where injected faults strike.
void counted_wait(Stream& stream, const char* counter);

}  // namespace gpusim
