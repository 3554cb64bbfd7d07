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

auto& stream_by_handle = *new std::map<void*, Stream*>;
auto& spare_handles = *new std::map<Device*, std::vector<void*>>;

bool has_pending(const Stream& stream, uint64_t time) {
    return !stream.queue.empty() && stream.queue[0].queued_at <= time;
}

void drain(Stream& stream, bool is_reset, uint64_t until = UINT64_MAX) {
    if (stream.queue.empty()) return;
    DeviceMemoryAccess access;
    for (Work& work : std::exchange(stream.queue, {})) {
        if (work.queued_at > until) {
            stream.queue.push_back(std::move(work));
            continue;
        }
        if (!work.outlives_reset && (is_reset || stream.device->error)) continue;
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
    if (ledger().settings.shared_kib) return 1024 * ledger().settings.shared_kib;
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
    Stream* stream = *all_streams().insert(new Stream{&device, {}}).first;
    return stream_by_handle[stream] = stream;
}

void* open_stream(Device& device) {
    Stream* stream = create_stream(device);
    auto& spare = spare_handles[&device];
    if (spare.empty()) return stream;
    void* handle = spare.back();
    spare.pop_back();
    stream_by_handle.erase(stream);
    stream_by_handle[handle] = stream;
    return handle;
}

void destroy_stream(Stream& stream) {
    if (stream.device->vendor == rocm) wait_for(stream);
    stream.is_destroyed = true;
    for (auto [handle, named] : stream_by_handle)
        if (named == &stream) spare_handles[stream.device].push_back(handle);
}

Stream& stream_on(Device& device, void* handle, bool may_be_destroyed) {
    bool is_legacy_default = device.vendor == cuda && uintptr_t(handle) == 1;
    if (!handle || is_legacy_default) return *device.default_stream;
    require(stream_by_handle.count(handle), Error::invalid_handle, "unknown stream");
    Stream* stream = stream_by_handle[handle];
    require(may_be_destroyed || !stream->is_destroyed, Error::invalid_handle, "destroyed stream");
    require(stream->device == &device, Error::invalid_handle, "wrong device: stream");
    return *stream;
}

uint64_t tick() {
    static uint64_t clock = 0;
    return ++clock;
}

void enqueue(Stream& stream, string name, std::function<void()> run, bool outlives_reset) {
    auto& queue = stream.graph ? *stream.graph : stream.queue;
    queue.push_back({std::move(name), tick(), outlives_reset, std::move(run)});
}

uint64_t running_work_queued_at() { return queued_at_of_running_work; }

void wait_for(Stream& stream) { wait_until(stream, UINT64_MAX); }

void wait_for_device(Device& device) {
    for (Stream* stream : all_streams())
        if (stream->device == &device) wait_for(*stream);
}

void order_after(Stream& stream, Stream& other, uint64_t time) {
    if (&stream == &other || !has_pending(other, time)) return;
    enqueue(stream, "wait for an event", [&other, time] { drain(other, false, time); });
}

void require_no_capture() {
    for (Stream* stream : all_streams())
        require(!stream->graph, Error::not_capturable, "not permitted while a graph is captured");
}

bool wait_until(Stream& stream, uint64_t time) {
    require_no_capture();
    Device& device = *stream.device;
    bool was_pending = has_pending(stream, time);
    if (!device.error) device.error = std::exchange(device.latent_error, 0);
    drain(stream, false, time);
    device.throw_if_dead();
    return was_pending;
}

void reset_devices() {
    for (Stream* stream : all_streams()) {
        stream->graph = nullptr;
        drain(*stream, true);
        stream->device->error = stream->device->latent_error = 0;
    }
}

}  // namespace gpusim
