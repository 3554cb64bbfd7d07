// Device memory: a dirty caching allocator over addresses that the host cannot read.
#pragma once
#include "device.h"

namespace gpusim {

// Bytes of this value read as NaN in both precisions, and as -1 in integers.
constexpr int poison = 0xff;

struct Block {
    char* base;
    size_t capacity;
    size_t size = 0;
    Device* device = nullptr;
    uint64_t allocated_at = 0;
    bool live = false;
    int owners = 0;  // the array, and stand-in work queued on it
    bool is_counted = false;  // in the live bytes, which are those of the array library
    bool is_own = false;      // whether the code under test has it from the runtime itself

    bool holds(const void* start, size_t bytes) const {
        size_t offset = static_cast<const char*>(start) - base;
        return offset <= size && bytes <= size - offset;
    }
    // False also if the block was freed and handed out again after the work was queued.
    bool valid_for_work_queued_at(uint64_t time) const { return live && allocated_at < time; }
};

// Throws out_of_memory if the limit or an injected fault forbids that many more bytes.
void check_room(Device& device, size_t bytes);
Block& allocate(Device& device, size_t bytes);
Block& allocate_own(Device& device, size_t bytes);
void release(Block& block);
// As the array libraries free: work that is queued on the stream, or in its graph, may still use
// it.
void release_in_order(Block& block, Stream& stream);
// The early_free fault: the block is freed just before the next wait, whoever owns it.
void free_before_next_wait(Block& block);
void free_doomed_blocks();
void reset_memory();
int64_t live_bytes();

// Null for a host address.
Block* block_at(const void* address);

void require_device(const char* name, const void* start, size_t bytes, size_t alignment,
                    const Device& device);
void require_host(const char* name, const void* start);
// For queued work, as it runs: records a use after free.
void check_still_allocated(const char* name, const void* start);

// Device addresses can be dereferenced only while one of these exists. They may nest.
struct DeviceMemoryAccess {
    DeviceMemoryAccess();
    ~DeviceMemoryAccess();
};

}  // namespace gpusim
