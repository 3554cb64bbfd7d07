// The C interface on which the stand-ins for the array libraries are built. Their work is queued
// like any other, but is left out of the counts of copies and waits. Functions that return int
// give 0 or a runtime status.
#include <complex>
#include <cstring>
#include <optional>

#include "memory.h"

namespace gpusim {
namespace {
using Scalar = std::complex<long double>;

// Calls `visit` with a value of the type that NumPy's type character stands for.
template <class Visit> void with_numpy_type(char code, Visit visit) {
    switch (code) {
        case '?': return visit(bool());
        case 'b': return visit(int8_t());
        case 'B': return visit(uint8_t());
        case 'h': return visit(int16_t());
        case 'i': return visit(int32_t());
        case 'l': return visit(int64_t());
        case 'L': return visit(uint64_t());
        case 'f': return visit(float());
        case 'd': return visit(double());
        case 'F': return visit(std::complex<float>());
        case 'D': return visit(std::complex<double>());
        default: throw Error::invalid_value;
    }
}

template <class T> void assign(T& target, Scalar value) { target = T(value.real()); }
template <class R> void assign(std::complex<R>& target, Scalar value) {
    target = std::complex<R>(value);
}

Block& owning_block(const void* address) {
    Block* block = block_at(address);
    require(block && block->owners > 0, Error::invalid_pointer, "use after free: array");
    return *block;
}

// The array may be dropped while its upload is pending, as with the real libraries.
void enqueue_holding(std::vector<Block*> blocks, void* handle, std::function<void()> run) {
    Stream& stream = stream_on(*blocks[0]->device, handle);
    for (Block* block : blocks) ++block->owners;
    enqueue(stream, "stand-in", [=] {
        run();
        for (Block* block : blocks) release(*block);
    }, true);
}

}  // namespace

extern "C" {

// Null when memory is exhausted. What is `left_empty` is the library's output or workspace.
void* gpusim_allocate(Vendor vendor, int ordinal, size_t bytes, bool left_empty) {
    void* address = nullptr;
    enter(__func__, [&] {
        Block& block = allocate(device_at(vendor, ordinal), bytes);
        if (left_empty && ledger().settings.early_free) free_before_next_wait(block);
        address = block.base;
    });
    return address;
}

// `stream` is the one that the array belongs to.
int gpusim_free(void* address, void* stream) {
    return enter(__func__, [&] {
        Block& block = owning_block(address);
        release_in_order(block, stream_on(*block.device, stream, true));
    });
}

int gpusim_begin_capture(Vendor vendor, int ordinal, void* stream) {
    return enter(__func__, [&] {
        stream_on(device_at(vendor, ordinal), stream).graph = new std::vector<Work>;
    });
}

void* gpusim_end_capture(Vendor vendor, int ordinal, void* stream) {
    void* graph = nullptr;
    enter(__func__, [&] {
        graph = std::exchange(stream_on(device_at(vendor, ordinal), stream).graph, nullptr);
    });
    return graph;
}

int gpusim_replay(Vendor vendor, int ordinal, void* stream, const std::vector<Work>* graph) {
    return enter(__func__, [&] {
        auto& queue = stream_on(device_at(vendor, ordinal), stream).queue;
        queue.insert(queue.end(), graph->begin(), graph->end());
    });
}

int gpusim_current_device(Vendor vendor) {
    int ordinal = 0;
    enter(__func__, [&] {
        if (!context_stack(vendor).empty()) ordinal = current_device(vendor).ordinal;
    });
    return ordinal;
}

int gpusim_set_device(Vendor vendor, int ordinal) {
    return enter(__func__, [&] { set_current_device(device_at(vendor, ordinal)); });
}

void* gpusim_create_stream(Vendor vendor, int ordinal) {
    void* stream = nullptr;
    enter(__func__, [&] { stream = open_stream(device_at(vendor, ordinal)); });
    return stream;
}

int gpusim_destroy_stream(Vendor vendor, int ordinal, void* stream) {
    return enter(__func__, [&] { destroy_stream(stream_on(device_at(vendor, ordinal), stream)); });
}

int gpusim_synchronize_device(Vendor vendor, int ordinal) {
    return enter(__func__, [&] { wait_for_device(device_at(vendor, ordinal)); });
}

// While memory is open the host can touch it, and so can stand in for a library's own kernels.
int gpusim_open_memory(bool is_open) {
    static std::optional<DeviceMemoryAccess> access;
    return enter(__func__, [&] { is_open ? void(access.emplace()) : access.reset(); });
}

// For what a stand-in moves across the bus while memory is open.
int gpusim_count_copy(size_t bytes) {
    return enter(__func__, [&] { count_bytes("stand_in_bytes", bytes); });
}

// The handle that a stand-in gives out for `stream`.
void* gpusim_reported_stream(Vendor vendor, int ordinal, void* stream) {
    enter(__func__, [&] {
        if (ledger().settings.wrong_stream) stream = device_at(vendor, ordinal).decoy_stream;
    });
    return stream;
}

int gpusim_synchronize(Vendor vendor, int ordinal, void* stream) {
    return enter(__func__, [&] { wait_for(stream_on(device_at(vendor, ordinal), stream)); });
}

int gpusim_upload(void* target, const char* source, size_t bytes, void* stream) {
    return enter(__func__, [&] {
        count("stand_in_uploads");
        count_bytes("stand_in_bytes", bytes);
        enqueue_holding({&owning_block(target)}, stream, [=, data = string(source, bytes)] {
            std::memcpy(target, data.data(), bytes);
        });
    });
}

// Waits for `stream`, then reads.
int gpusim_download(void* target, const void* source, size_t bytes, void* stream) {
    return enter(__func__, [&] {
        count("stand_in_downloads");
        count_bytes("stand_in_bytes", bytes);
        Block& block = owning_block(source);
        require(block.holds(source, bytes), Error::invalid_pointer, "extent: array");
        wait_for(stream_on(*block.device, stream));
        DeviceMemoryAccess access;
        std::memcpy(target, source, bytes);
    });
}

// target[i] = the element at source + byte_offsets[i], with the signs applied to its two parts.
int gpusim_gather(void* target, int target_type, const char* source, int source_type,
                  const int64_t* byte_offsets, size_t length, int real_sign, int imaginary_sign,
                  void* stream) {
    return enter(__func__, [&] {
        for (int type : {target_type, source_type}) with_numpy_type(type, [](auto) {});
        std::vector<int64_t> offsets(byte_offsets, byte_offsets + length);
        enqueue_holding({&owning_block(target), &owning_block(source)}, stream, [=] {
            for (size_t i = 0; i < length; ++i) {
                Scalar z;
                with_numpy_type(source_type, [&](auto type) {
                    z = Scalar(*reinterpret_cast<const decltype(type)*>(source + offsets[i]));
                });
                z = {real_sign * z.real(), imaginary_sign * z.imag()};
                with_numpy_type(target_type, [&](auto type) {
                    assign(static_cast<decltype(type)*>(target)[i], z);
                });
            }
        });
    });
}

}  // extern "C"
}  // namespace gpusim
