// Shared memory, and the check of every load and store that a kernel makes.
#pragma once
#include "kernel_threads.h"

namespace gpusim {

constexpr size_t max_shared_bytes = 256 * 1024;

void watch_memory_of(const Launch& launch);
void poison_shared_memory();

}  // namespace gpusim
