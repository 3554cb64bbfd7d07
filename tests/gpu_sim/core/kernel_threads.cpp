#include "kernel_threads.h"

#include <numeric>

#include "fiber.h"
#include "kernel_memory.h"

gpusim::ThreadPosition gpusim_position;

namespace gpusim {
namespace {

// Not a multiple of the page size, or the tops of all stacks would share a few cache sets.
constexpr size_t stack_bytes = 64 * 1024 + 320;
alignas(64) char stacks[max_block_threads][stack_bytes];

enum class State { runnable, at_barrier, at_shuffle, exited };

struct Thread {
    void* stack_pointer;
    Index3 index;
    int id;
    State state;
    unsigned rendezvous;  // of a shuffle: the mask on CUDA, the source line on HIP
    int offset;
    unsigned long offered, received;
};

// The one block that is running.
Thread threads[max_block_threads];
int thread_count, live_count;
Thread* running;
// A stack, so that lanes woken by a shuffle run on to the next barrier before any others start.
// That gives the largest skew between groups, which is what exposes a missing barrier.
Thread* runnable[max_block_threads];
int runnable_count;
int barrier_count, barrier_line, barrier_or, barrier_result;
const KernelEntry* kernel;
void** argument_pointers;
void* launcher_stack_pointer;
int launch_error;

void wake(Thread& thread) {
    thread.state = State::runnable;
    runnable[runnable_count++] = &thread;
}

void release_barrier() {
    for (int i = 0; i < thread_count; ++i) {
        if (threads[i].state == State::exited) continue;
        wake(threads[i]);
        std::swap(runnable[runnable_count - 1], runnable[uint32_t(random_bits()) % runnable_count]);
    }
    barrier_count = 0;
    barrier_result = std::exchange(barrier_or, 0);
}

void resume_next(void** suspended) {
    running = runnable[--runnable_count];
    gpusim_position.thread = running->index;
    if (suspended != &running->stack_pointer) switch_fiber(suspended, running->stack_pointer);
}

void suspend(State state) {
    running->state = state;
    if (live_count == 0) switch_fiber(&running->stack_pointer, launcher_stack_pointer);
    if (barrier_count == live_count) release_barrier();
    if (runnable_count == 0)
        abort_launch(Error::launch_failure, "deadlock: a shuffle waits for a lane in vain");
    resume_next(&running->stack_pointer);
}

void thread_main() {
    kernel->invoke(argument_pointers);
    --live_count;
    suspend(State::exited);
}

void run_block() {
    Index3 size = gpusim_position.block_size;
    for (int id = 0; id < thread_count; ++id) {
        Index3 index{id % size.x, id / size.x % size.y, id / size.x / size.y};
        void* start = new_fiber(stacks[id] + stack_bytes, thread_main);
        threads[id] = {start, index, id, State::at_barrier, 0, 0, 0, 0};
    }
    live_count = thread_count;
    runnable_count = 0;
    poison_shared_memory();
    release_barrier();
    resume_next(&launcher_stack_pointer);
}

bool waits_in_shuffle(const Thread& thread, unsigned rendezvous) {
    return thread.state == State::at_shuffle && thread.rendezvous == rendezvous;
}

Thread& offer(unsigned rendezvous, unsigned long bits, int offset) {
    running->rendezvous = rendezvous;
    running->offered = bits;
    running->offset = offset;
    return *running;
}

}  // namespace

void run_launch(Launch& launch) {
    std::vector<void*> pointers;
    for (auto& argument : launch.arguments) pointers.push_back(argument.data());
    argument_pointers = pointers.data();
    kernel = launch.kernel;
    Index3 grid = launch.grid, block = launch.block;
    thread_count = block.x * block.y * block.z;
    gpusim_position = {{}, {}, block, grid, launch.device->warp_size()};
    launch_error = 0;
    watch_memory_of(launch);

    std::vector<unsigned> order(size_t(grid.x) * grid.y * grid.z);
    std::iota(order.begin(), order.end(), 0);
    shuffle(order);
    for (unsigned id : order) {
        gpusim_position.block = {id % grid.x, id / grid.x % grid.y, id / grid.x / grid.y};
        run_block();
        if (launch_error) throw Error(launch_error);
    }
}

void abort_launch(Error error, const char* why) {
    record_violation(string(why) + " (block " + to_string(gpusim_position.block.x) + ", thread " +
                     to_string(running->id) + ")");
    launch_error = int(error);
    switch_fiber(&running->stack_pointer, launcher_stack_pointer);
    __builtin_unreachable();
}

bool is_on_thread_stack(const void* address) {
    return uintptr_t(address) - uintptr_t(stacks) < sizeof stacks;
}

extern "C" int gpusim_barrier(int predicate, int line) {
    if (barrier_count++ > 0 && line != barrier_line)
        abort_launch(Error::launch_failure, "deadlock: threads wait at different barriers");
    barrier_line = line;
    barrier_or |= predicate != 0;
    suspend(State::at_barrier);
    return barrier_result;
}

// CUDA: every lane named in the mask must arrive with that same mask.
extern "C" unsigned long gpusim_shuffle_masked(unsigned mask, unsigned long bits, int offset) {
    Thread& self = offer(mask, bits, offset & 31);
    int lane = self.id % 32, first = self.id - lane;
    if (thread_count - first < 32) mask &= (1u << (thread_count - first)) - 1;
    if (!(mask >> lane & 1) || !(mask >> (lane ^ self.offset) & 1))
        abort_launch(Error::launch_failure, "shuffle: the mask omits the lane or its partner");

    unsigned others = mask & ~(1u << lane);
    for (unsigned rest = others; rest; rest &= rest - 1) {
        if (waits_in_shuffle(threads[first + __builtin_ctz(rest)], self.rendezvous)) continue;
        suspend(State::at_shuffle);
        return self.received;
    }
    for (unsigned rest = others; rest; rest &= rest - 1) {
        Thread& other = threads[first + __builtin_ctz(rest)];
        other.received = threads[other.id ^ other.offset].offered;
        wake(other);
    }
    return threads[self.id ^ self.offset].offered;
}

// HIP: a wavefront runs in lockstep, so the partner must be active at the same instruction.
extern "C" unsigned long gpusim_shuffle_lockstep(unsigned long bits, int offset, int line) {
    if (offset == 0 || offset >= gpusim_position.warp_size) return bits;
    Thread& self = offer(line, bits, offset);
    if ((self.id ^ offset) >= thread_count)
        abort_launch(Error::launch_failure, "shuffle: the partner lies outside the block");
    Thread& partner = threads[self.id ^ offset];
    if (!waits_in_shuffle(partner, line) || partner.offset != offset) {
        suspend(State::at_shuffle);
        return self.received;
    }
    partner.received = bits;
    wake(partner);
    return partner.offered;
}

}  // namespace gpusim
