// What a compiled kernel and the simulator know of each other. No includes: kernels have none.
#pragma once

namespace gpusim {

constexpr int max_kernel_arguments = 64;

struct KernelEntry {
    int max_threads;
    int argument_count;
    int argument_bytes[max_kernel_arguments];
    void (*invoke)(void** arguments);
    const char *image_begin, *image_end;  // the kernel may read its own constants
};

struct Index3 {
    unsigned x, y, z;
};

struct ThreadPosition {
    Index3 thread, block, block_size, grid_size;
    int warp_size;
};

}  // namespace gpusim

#pragma GCC visibility push(default)
extern "C" {
extern gpusim::ThreadPosition gpusim_position;
// `line` tells one call site in the kernel source from another.
int gpusim_barrier(int predicate, int line);
unsigned long gpusim_shuffle_masked(unsigned mask, unsigned long bits, int offset);
unsigned long gpusim_shuffle_lockstep(unsigned long bits, int offset, int line);
}
#pragma GCC visibility pop
