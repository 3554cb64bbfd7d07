// The devices, each thread's current one, and streams whose work runs only when waited for.
#pragma once
#include "ledger.h"

namespace gpusim {

enum Vendor { cuda = 0, rocm = 1 };
constexpr int devices_per_vendor = 2;

struct Device;

struct Work {
    string name;
    uint64_t queued_at;
    bool outlives_reset;  // because later tests rely on it, as on an upload
    std::function<void()> run;
};

struct Stream {
    Device* device;
    std::vector<Work> queue;
    std::vector<Work>* graph = nullptr;  // takes the work while that is captured
    bool is_destroyed = false;
    bool is_own = false;  // whether the code under test has it from the runtime itself
};

// Also serves as the device's primary context.
struct Device {
    Vendor vendor;
    int ordinal;
    Stream* default_stream = nullptr;
    Stream* decoy_stream = nullptr;  // what stand-ins report under the wrong_stream fault
    int error = 0;                   // sticky until reset
    int latent_error = 0;            // becomes `error` at the next wait
    int64_t live_bytes = 0;

    string architecture() const;
    int compute_capability() const;
    int warp_size() const;
    int shared_memory_limit() const;
    void throw_if_dead() const;
};

Device& device_at(Vendor vendor, int ordinal);

// This thread's contexts, current one last. On CUDA a new thread has none; on ROCm, device 0.
std::vector<Device*>& context_stack(Vendor vendor);
Device& current_device(Vendor vendor);
void set_current_device(Device& device);

Stream* create_stream(Device& device);
// The handle of a new stream. As in the real runtimes, it may be that of a destroyed one.
void* open_stream(Device& device);
// CUDA returns at once and lets the work go on. HIP finishes it.
void destroy_stream(Stream& stream);
// Refuses a handle that names no stream of `device`.
Stream& stream_on(Device& device, void* handle, bool may_be_destroyed = false);

// Orders allocations and queued work against each other.
uint64_t tick();

void enqueue(Stream& stream, string name, std::function<void()> run, bool outlives_reset = false);
// When the work that is now running was queued.
uint64_t running_work_queued_at();
// Runs this stream's work and no other's. Throws if the context is, or ends up, dead.
void wait_for(Stream& stream);
// The same for the work that was queued up to that time. Returns whether there was any.
bool wait_until(Stream& stream, uint64_t time);
void wait_for_device(Device& device);
// Later work of `stream` follows what `other` had queued up to that time.
void order_after(Stream& stream, Stream& other, uint64_t time);
// For what the vendors forbid while any graph is captured.
void require_no_capture();
// Revives the devices. Pending uploads complete, so that existing arrays stay valid.
void reset_devices();

}  // namespace gpusim
