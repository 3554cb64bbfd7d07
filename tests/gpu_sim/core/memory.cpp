#include "memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <set>

namespace gpusim {
namespace {
constexpr size_t arena_bytes = size_t(16) << 30;
constexpr size_t granule = 256;  // the alignment that the real allocators promise
constexpr size_t page = 4096;
constexpr size_t most_poisoned_bytes = 4 << 20;  // each touched page slows every later wait

struct Heap {
    char* base = static_cast<char*>(mmap(nullptr, arena_bytes, PROT_NONE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    std::vector<Block*> block_of_granule;
    std::map<size_t, std::vector<Block*>> cached_by_capacity;
    std::set<Block*> to_poison, doomed;
    int64_t live_bytes = 0;
    int accesses = 0;

    size_t used() const { return block_of_granule.size() * granule; }
};
Heap& heap = *new Heap;

// Few size classes, so that blocks are reused; always some slack, so that overruns hit no array.
size_t capacity_for(size_t bytes) {
    size_t step = granule;
    while (step * 8 < bytes) step *= 2;
    return (bytes + granule + step - 1) / step * step;
}

Block& cached_or_new_block(size_t capacity) {
    auto& cached = heap.cached_by_capacity[capacity];
    if (!cached.empty()) {
        Block* block = cached.back();
        cached.pop_back();
        return *block;
    }
    if (heap.base == MAP_FAILED || capacity > arena_bytes - heap.used()) throw Error::out_of_memory;
    auto* block = new Block{heap.base + heap.used(), capacity};
    heap.block_of_granule.insert(heap.block_of_granule.end(), capacity / granule, block);
    return *block;
}

void stop_counting(Block& block) {
    if (!std::exchange(block.is_counted, false)) return;
    block.device->live_bytes -= block.size;
    heap.live_bytes -= block.size;
}

void mark_freed(Block& block) {
    if (!std::exchange(block.live, false)) return;
    stop_counting(block);
    heap.to_poison.insert(&block);
}

// Keeps the resident size, and with it the cost of mprotect, from growing over a test run.
void return_pages(Block& block) {
    uintptr_t first = (uintptr_t(block.base) + page - 1) / page * page;
    uintptr_t last = (uintptr_t(block.base) + block.capacity) / page * page;
    if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
    heap.to_poison.erase(&block);
}
}  // namespace

void check_room(Device& device, size_t bytes) {
    Settings& settings = ledger().settings;
    bool over_limit = settings.memory_limit && device.live_bytes + bytes > settings.memory_limit;
    if (count_down(settings.fail_allocation) || over_limit || bytes > arena_bytes)
        throw Error::out_of_memory;
}

Block& allocate(Device& device, size_t bytes) {
    check_room(device, bytes);
    Block& block = cached_or_new_block(capacity_for(bytes));
    block = {block.base, block.capacity, bytes, &device, tick(), true, 1, true};
    heap.to_poison.insert(&block);
    device.live_bytes += bytes;
    heap.live_bytes += bytes;
    count("allocations");
    int64_t& peak = ledger().counters["peak_bytes"];
    peak = std::max(peak, heap.live_bytes);
    return block;
}

Block& allocate_own(Device& device, size_t bytes) {
    Block& block = cached_or_new_block(capacity_for(bytes));
    return block = {block.base, block.capacity, bytes, &device, tick(), true, 1, false, true};
}

void release_in_order(Block& block, Stream& stream) {
    stop_counting(block);
    if (stream.graph) return;
    if (stream.queue.empty()) return release(block);
    enqueue(stream, "free", [&block] { release(block); }, true);
}

void release(Block& block) {
    if (--block.owners > 0) return;
    mark_freed(block);
    heap.doomed.erase(&block);
    heap.cached_by_capacity[block.capacity].push_back(&block);
}

void free_before_next_wait(Block& block) { heap.doomed.insert(&block); }

void free_doomed_blocks() {
    for (Block* block : std::exchange(heap.doomed, {})) mark_freed(*block);
}

void reset_memory() {
    heap.doomed.clear();
    for (auto& [capacity, blocks] : heap.cached_by_capacity)
        if (capacity >= 16 * page)
            for (Block* block : blocks) return_pages(*block);
}

int64_t live_bytes() { return heap.live_bytes; }

Block* block_at(const void* address) {
    size_t offset = uintptr_t(address) - uintptr_t(heap.base);
    return offset < heap.used() ? heap.block_of_granule[offset / granule] : nullptr;
}

void require_device(const char* name, const void* start, size_t bytes, size_t alignment,
                    const Device& device) {
    if (bytes == 0) return;
    auto fail = [&](const string& problem) { refuse(Error::invalid_pointer, problem + name); };
    const Block* block = block_at(start);
    if (!start) fail("null pointer: ");
    if (!block) fail("wrong side: host pointer for ");
    if (!block->live) fail("use after free: ");
    if (block->device != &device) fail("wrong device: ");
    if (uintptr_t(start) % alignment) fail("misaligned: ");
    if (!block->holds(start, bytes))
        fail("extent: the allocation ends before the " + to_string(bytes) + " bytes of ");
}

void require_host(const char* name, const void* start) {
    if (!start) refuse(Error::invalid_pointer, string("null pointer: ") + name);
    if (block_at(start))
        refuse(Error::invalid_pointer, string("wrong side: device pointer for ") + name);
}

void check_still_allocated(const char* name, const void* start) {
    if (!block_at(start)->valid_for_work_queued_at(running_work_queued_at()))
        record_violation(string("use after free: ") + name);
}

// Nothing can look at a block before this point, so poisoning waits until here.
DeviceMemoryAccess::DeviceMemoryAccess() {
    ++heap.accesses;
    mprotect(heap.base, heap.used(), PROT_READ | PROT_WRITE);
    for (Block* block : std::exchange(heap.to_poison, {}))
        std::memset(block->base, poison, std::min(block->size, most_poisoned_bytes));
}

DeviceMemoryAccess::~DeviceMemoryAccess() {
    if (--heap.accesses == 0) mprotect(heap.base, heap.used(), PROT_NONE);
}

}  // namespace gpusim
