#include "device.h"

#include <set>

#include "memory.h"

namespace gpusim {
namespace {
uint64_t queued_at_of_running_work = 0;

std::set<Stream*>& all_streams() {
    static auto* streams = new std::set<Stream*>;
    return *streams;
}

void drain(Stream& stream, bool stand_in_work_only) {
    if (stream.queue.empty()) return;
    DeviceMemoryAccess access;
    for (Work& work : std::exchange(stream.queue, {})) {
        if (!work.by_stand_in && (stand_in_work_only || stream.device->error)) continue;
        Blame blame(work.name);
        queued_at_of_running_work = work.queued_at;
        try {
            work.run();
        } catch (Error error) {
            stream.device->error = int(error);
        }
    }
}
}  // namespace

// The two devices of a vendor differ, so that whatever is cached for the wrong one shows.
int Device::compute_capability() const { return ordinal == 0 ? 80 : 86; }

string Device::architecture() const {
    if (vendor == cuda) return "sm_" + to_string(compute_capability());
    return ordinal == 0 ? "gfx90a" : "gfx1100";
}

int Device::warp_size() const {
    return vendor == rocm && ordinal == 0 ? 64 : 32;
}

int Device::shared_memory_limit() const {
    return 1024 * (vendor == rocm ? 64 : ordinal == 0 ? 163 : 99);
}

void Device::throw_if_dead() const {
    if (error) throw Error(error);
}

Device& device_at(Vendor vendor, int ordinal) {
    static Device devices[2][devices_per_vendor] = {{{cuda, 0}, {cuda, 1}}, {{rocm, 0}, {rocm, 1}}};
    require(ordinal >= 0 && ordinal < devices_per_vendor, Error::invalid_device, "no such device");
    Device& device = devices[vendor][ordinal];
    if (!device.default_stream) {
        device.default_stream = create_stream(device);
        device.decoy_stream = create_stream(device);
    }
    return device;
}

std::vector<Device*>& context_stack(Vendor vendor) {
    thread_local std::vector<Device*> stacks[2];
    if (vendor == rocm && stacks[rocm].empty()) stacks[rocm].push_back(&device_at(rocm, 0));
    return stacks[vendor];
}

Device& current_device(Vendor vendor) {
    auto& stack = context_stack(vendor);
    require(!stack.empty(), Error::invalid_context, "no context is current on this thread");
    return *stack.back();
}

void set_current_device(Device& device) {
    auto& stack = context_stack(device.vendor);
    if (!stack.empty()) stack.pop_back();
    stack.push_back(&device);
}

Stream* create_stream(Device& device) {
    return *all_streams().insert(new Stream{&device, {}}).first;
}

Stream& stream_on(Device& device, void* handle) {
    bool is_legacy_default = device.vendor == cuda && uintptr_t(handle) == 1;
    if (!handle || is_legacy_default) return *device.default_stream;
    auto* stream = static_cast<Stream*>(handle);
    require(all_streams().count(stream), Error::invalid_handle, "unknown stream");
    require(stream->device == &device, Error::invalid_handle, "wrong device: stream");
    return *stream;
}

uint64_t tick() {
    static uint64_t clock = 0;
    return ++clock;
}

void enqueue(Stream& stream, string name, std::function<void()> run, bool by_stand_in) {
    stream.queue.push_back({std::move(name), tick(), by_stand_in, std::move(run)});
}

uint64_t running_work_queued_at() { return queued_at_of_running_work; }

void wait_for(Stream& stream) {
    Device& device = *stream.device;
    if (!device.error) device.error = std::exchange(device.latent_error, 0);
    drain(stream, false);
    device.throw_if_dead();
}

void reset_devices() {
    for (Stream* stream : all_streams()) {
        drain(*stream, true);
        stream->device->error = stream->device->latent_error = 0;
    }
}

}  // namespace gpusim
