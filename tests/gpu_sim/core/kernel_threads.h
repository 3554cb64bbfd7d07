// Runs a launch: blocks one after another, and a block's threads as fibers, both shuffled.
#pragma once
#include "device.h"
#include "kernel_interface.h"

namespace gpusim {

constexpr int max_block_threads = 1024;

struct Launch {
    const KernelEntry* kernel;
    Device* device;
    Index3 grid, block;
    size_t shared_bytes;
    std::vector<std::vector<char>> arguments;
};

// Throws the Error that kills the context if the kernel faults or deadlocks.
void run_launch(Launch& launch);

// From inside a kernel thread: records a violation and abandons the launch.
[[noreturn]] void abort_launch(Error error, const char* why);

bool is_on_thread_stack(const void* address);

}  // namespace gpusim
