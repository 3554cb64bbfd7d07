#include "runtime.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "compiler.h"
#include "memory.h"

namespace gpusim {
namespace {
constexpr int cuda_shared_bytes_without_opt_in = 48 * 1024;
// What hipRTC takes for __syncthreads_or. tests/gpu_abi checks that it takes no more.
constexpr int rocm_static_shared_bytes = 256;

struct Function {
    string name;
    const KernelEntry* kernel;
    Device* device;
    int allowed_shared_bytes = cuda_shared_bytes_without_opt_in;
};

struct Module {
    void* library;
    Device* device;
    std::map<string, Function> functions;
};

struct Event {
    Device* device;
    Stream* stream = nullptr;
    uint64_t recorded_at = 0;
};

auto& known_events = *new std::set<void*>;
auto& pinned_bytes = *new std::map<const char*, size_t>;
auto& known_modules = *new std::set<void*>;
auto& known_functions = *new std::set<void*>;

Function& function_from(void* handle) {
    require(known_functions.count(handle), Error::invalid_handle, "unknown function");
    return *static_cast<Function*>(handle);
}

Event& event_from(void* handle) {
    require(known_events.count(handle), Error::invalid_handle, "unknown event");
    return *static_cast<Event*>(handle);
}

// A real runtime may hold the host up for any other copy. A graph would keep the host's address.
void count_copy(const Stream& stream, const void* on_host, size_t bytes) {
    require(!stream.graph, Error::not_capturable, "a copy with the host in a graph");
    auto* start = static_cast<const char*>(on_host);
    auto next = pinned_bytes.upper_bound(start);
    if (next == pinned_bytes.begin() || (--next)->first + next->second < start + bytes)
        count("pageable_bytes", bytes);
}

void check_own_allocation(Vendor vendor) {
    current_device(vendor).throw_if_dead();
    require_no_capture();
    if (ledger().settings.no_own_memory) throw Error::out_of_memory;
}

Stream& live_stream(Vendor vendor, void* handle) {
    Device& device = current_device(vendor);
    device.throw_if_dead();
    return stream_on(device, handle);
}

bool is_mapped(const void* start, size_t bytes) {
    uintptr_t page = uintptr_t(start) / 4096 * 4096;
    return msync(reinterpret_cast<void*>(page), uintptr_t(start) + bytes - page, MS_ASYNC) == 0;
}

void check_shape(const Function& function, Index3 grid, Index3 block, size_t shared_bytes) {
    const Device& device = *function.device;
    require(grid.x && grid.y && grid.z && grid.x < 1u << 31 && grid.y < 65536 && grid.z < 65536,
            Error::invalid_value, "grid size out of range");
    size_t threads = size_t(block.x) * block.y * block.z;
    require(threads && threads <= size_t(std::min(function.kernel->max_threads, max_block_threads)),
            Error::invalid_value, "block size is zero or above the launch bounds");
    size_t static_bytes = device.vendor == rocm ? rocm_static_shared_bytes : 0;
    require(shared_bytes + static_bytes <= size_t(device.shared_memory_limit()),
            Error::invalid_value, "shared memory above the device's limit");
    require(device.vendor == rocm || shared_bytes <= size_t(function.allowed_shared_bytes),
            Error::invalid_value, "shared memory above what was opted into");
}
}  // namespace

int enter_runtime(const char* entry_point, const std::function<void()>& body) {
    int status = enter(entry_point, body);
    return status >= int(Error::invalid_size) ? int(Error::invalid_value) : status;
}

const char* runtime_error_text(int status) {
    if (status == 0) return "no error";
    switch (Error(status)) {
        case Error::invalid_value: return "invalid argument";
        case Error::out_of_memory: return "out of memory";
        case Error::not_initialized: return "initialization error";
        case Error::invalid_device: return "invalid device ordinal";
        case Error::invalid_image: return "device kernel image is invalid";
        case Error::invalid_context: return "invalid device context";
        case Error::wrong_architecture: return "no kernel image is available for the device";
        case Error::invalid_handle: return "invalid resource handle";
        case Error::not_found: return "named symbol not found";
        case Error::illegal_address: return "an illegal memory access was encountered";
        case Error::launch_failure: return "unspecified launch failure";
        case Error::not_capturable: return "operation not permitted when stream is capturing";
        default: return nullptr;
    }
}

void* load_module(Vendor vendor, const void* image) {
    Device& device = current_device(vendor);
    device.throw_if_dead();
    require_no_capture();
    require_host("image", image);
    auto* text = static_cast<const char*>(image);
    require(std::strncmp(text, image_magic, std::strlen(image_magic)) == 0, Error::invalid_image,
            "not an image from the simulated compiler");
    string header = image_magic + device.architecture() + " ";
    // The driver compiles PTX for any older architecture.
    for (int older = 50; vendor == cuda && older <= device.compute_capability(); ++older)
        if (string own = image_magic + ("compute_" + to_string(older)) + " ";
            string(text).rfind(own, 0) == 0)
            header = own;
    require(string(text).rfind(header, 0) == 0, Error::wrong_architecture,
            "wrong device: the image is for another architecture");
    void* library = dlopen(text + header.size(), RTLD_NOW | RTLD_LOCAL);
    if (!library) refuse(Error::invalid_image, dlerror());
    return *known_modules.insert(new Module{library, &device, {}}).first;
}

void* find_function(void* handle, const char* name) {
    require(known_modules.count(handle), Error::invalid_handle, "unknown module");
    Module& module = *static_cast<Module*>(handle);
    void* entry = dlsym(module.library, (string("gpusim_entry_") + name).c_str());
    if (!entry) refuse(Error::not_found, string("no kernel named ") + name);
    Function found{name, static_cast<const KernelEntry*>(entry), module.device};
    return *known_functions.insert(&module.functions.emplace(name, found).first->second).first;
}

void allow_shared_memory(void* handle, int bytes) {
    Function& function = function_from(handle);
    require(bytes >= 0 && bytes <= function.device->shared_memory_limit(), Error::invalid_value,
            "shared memory above the device's limit");
    function.allowed_shared_bytes = bytes;
}

void launch(Vendor vendor, void* handle, Index3 grid, Index3 block, size_t shared_bytes,
            void* stream_handle, void** arguments, void** extra) {
    Stream& stream = live_stream(vendor, stream_handle);
    Function& function = function_from(handle);
    Blame blame(function.name);
    require(function.device == stream.device, Error::invalid_handle, "wrong device: function");
    require(!extra, Error::invalid_value, "`extra` is not simulated");
    check_shape(function, grid, block, shared_bytes);

    Launch job{function.kernel, stream.device, grid, block, shared_bytes, {}};
    for (int i = 0; i < function.kernel->argument_count; ++i) {
        require_host("the argument list", arguments);
        require_host("the address of an argument", arguments[i]);
        auto* value = static_cast<const char*>(arguments[i]);
        job.arguments.emplace_back(value, value + function.kernel->argument_bytes[i]);
    }
    count("launches");
    count("launches:" + function.name);
    enqueue(stream, function.name, [job]() mutable { run_launch(job); });
}

void copy_to_device(Vendor vendor, void* target, const void* source, size_t bytes, void* handle) {
    Stream& stream = live_stream(vendor, handle);
    if (bytes == 0) return;
    require_device("target", target, bytes, 1, *stream.device);
    require_host("source", source);
    count_copy(stream, source, bytes);
    count("copies_to_device");
    count_bytes("bytes_to_device", bytes);
    string snapshot(static_cast<const char*>(source), bytes);
    enqueue(stream, "copy to device", [=] {
        check_still_allocated("target", target);
        if (!is_mapped(source, bytes) || std::memcmp(source, snapshot.data(), bytes))
            record_violation("host buffer changed or freed before the wait");
        std::memcpy(target, snapshot.data(), bytes);
    }, block_at(target)->is_own);
}

void copy_to_host(Vendor vendor, void* target, const void* source, size_t bytes, void* handle) {
    Stream& stream = live_stream(vendor, handle);
    if (bytes == 0) return;
    require_host("target", target);
    require_device("source", source, bytes, 1, *stream.device);
    count_copy(stream, target, bytes);
    count("copies_to_host");
    count_bytes("bytes_to_host", bytes);
    enqueue(stream, "copy to host", [=] {
        check_still_allocated("source", source);
        if (!is_mapped(target, bytes)) return record_violation("host buffer freed before the wait");
        std::memcpy(target, source, bytes);
    });
}

void fill_bytes(Vendor vendor, void* target, int value, size_t bytes, void* handle) {
    Stream& stream = live_stream(vendor, handle);
    if (bytes == 0) return;
    require_device("target", target, bytes, 1, *stream.device);
    count("memsets");
    enqueue(stream, "memset", [=] {
        check_still_allocated("target", target);
        std::memset(target, value, bytes);
    });
}

// A stream that only follows events counts as they do.
void synchronize(Vendor vendor, void* handle) {
    Stream& stream = stream_on(current_device(vendor), handle);
    if (!stream.is_own) return counted_wait(stream, "waits");
    if (wait_until(stream, UINT64_MAX)) count("event_waits");
}

bool is_capturing(Vendor vendor, void* stream) { return live_stream(vendor, stream).graph; }

void* allocate_on_device(Vendor vendor, size_t bytes) {
    check_own_allocation(vendor);
    return allocate_own(current_device(vendor), bytes).base;
}

void* allocate_pinned(Vendor vendor, size_t bytes) {
    check_own_allocation(vendor);
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw Error::out_of_memory;
    pinned_bytes[static_cast<char*>(start)] = bytes;
    return start;
}

void free_pinned(void* address) {
    require_no_capture();
    auto found = pinned_bytes.find(static_cast<char*>(address));
    require(found != pinned_bytes.end(), Error::invalid_value, "not pinned");
    munmap(address, found->second);
    pinned_bytes.erase(found);
}

void* create_event(Vendor vendor) {
    return *known_events.insert(new Event{&current_device(vendor)}).first;
}

void record_event(Vendor vendor, void* handle, void* stream_handle) {
    Stream& stream = live_stream(vendor, stream_handle);
    Event& event = event_from(handle);
    require(event.device == stream.device, Error::invalid_handle, "wrong device: event");
    require(!stream.graph, Error::not_capturable, "an event in a graph is of no use outside it");
    event.stream = &stream, event.recorded_at = tick();
}

// What stays queued is what a real device would work on while the host goes on.
void wait_for_event(void* handle) {
    Event& event = event_from(handle);
    require(event.device->vendor == cuda || !event.stream || !event.stream->is_destroyed,
            Error::not_capturable, "HIP reads the event's stream, which has been destroyed");
    if (!event.stream || !wait_until(*event.stream, event.recorded_at)) return;
    count("event_waits");
    for (const Work& work : event.stream->queue) count("overlapped:" + work.name);
}

void order_after_event(Vendor vendor, void* stream_handle, void* handle) {
    Stream& stream = live_stream(vendor, stream_handle);
    Event& event = event_from(handle);
    require(!stream.graph, Error::not_capturable, "a graph cannot follow an event outside it");
    if (event.stream) order_after(stream, *event.stream, event.recorded_at);
}

void* create_own_stream(Vendor vendor) {
    Stream* stream = create_stream(current_device(vendor));
    stream->is_own = true;
    return stream;
}

void counted_wait(Stream& stream, const char* counter) {
    count(counter);
    if (count_down(ledger().settings.illegal_address))
        stream.device->latent_error = int(Error::illegal_address);
    free_doomed_blocks();
    wait_for(stream);
}

}  // namespace gpusim
