#include "solver_call.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "memory.h"
#include "runtime.h"

namespace gpusim {
namespace {
auto& known_handles = *new std::set<void*>;
bool zeroed_workspace = false;

void poison_entries(const Operand& x) {
    if (!x.has_gaps()) return void(std::memset(x.at(0), poison, x.bytes_spanned()));
    for (int64_t b = 0; b < x.batch; ++b)
        for (int64_t j = 0; j < x.columns; ++j)
            std::memset(x.at(b, 0, j), poison, x.rows * x.type.bytes());
}

// Operands with gaps may interleave legitimately, so only solid ones are compared.
bool overlap(const Operand& x, const Operand& y) {
    return !x.has_gaps() && !y.has_gaps() && x.at(0) < y.at(0) + y.bytes_spanned() &&
           y.at(0) < x.at(0) + x.bytes_spanned();
}
}  // namespace

Handle* create_handle(Vendor vendor) {
    Device& device = current_device(vendor);
    device.throw_if_dead();
    require_no_capture();
    auto* handle = new Handle{&device, device.default_stream};
    handle->allows_atomics = vendor == rocm;  // as in rocBLAS 4
    known_handles.insert(handle);
    count("handles");
    return handle;
}

Operand SolverCall::add(const char* name, Operand operand, Role role) {
    if (operand.rows < 0 || operand.columns < 0 || operand.batch < 0)
        refuse(Error::invalid_size, string("negative size: ") + name);
    if (operand.leading < operand.rows)
        refuse(Error::invalid_size, string("leading dimension too small: ") + name);
    if (!operand.empty()) uses.push_back({name, operand, role, size_t(operand.type.bytes())});
    return operand;
}

Operand SolverCall::constant(const char* name, Operand x) { return add(name, x, Role::constant); }
Operand SolverCall::input(const char* name, Operand x) { return add(name, x, Role::input); }
Operand SolverCall::output(const char* name, Operand x) { return add(name, x, Role::output); }

Operand SolverCall::output_vectors(const char* name, ElementType type, const void* data,
                                   int64_t length, int64_t stride, int64_t batch) {
    return output(name, {type, data, length, 1, length, stride, batch});
}

int* SolverCall::output_ints(const char* name, int* data, int64_t length) {
    output_vectors(name, int32, data, length, 0, 1);
    return data;
}

void SolverCall::workspace(const void* data, size_t bytes, size_t alignment) {
    Operand region{{1, false}, data, int64_t(bytes), 1, int64_t(bytes), 0, 1};
    if (bytes) uses.push_back({"workspace", region, Role::workspace, alignment});
}

bool SolverCall::workspace_was_zeroed() { return zeroed_workspace; }

void SolverCall::check_pointers() const {
    for (const Use& use : uses) {
        const Operand& x = use.operand;
        if (x.batch > 1 && x.stride < x.elements_spanned_by_one())
            refuse(Error::invalid_size, string("stride too small: ") + use.name);
        require_device(use.name, x.data, x.bytes_spanned(), use.alignment, *handle.device);
        for (const Use* earlier = uses.data(); earlier != &use; ++earlier)
            if (std::max(use.role, earlier->role) != Role::constant && overlap(x, earlier->operand))
                refuse(Error::invalid_pointer,
                       string("overlap: ") + earlier->name + " and " + use.name);
    }
}

void SolverCall::submit(const string& driver, std::function<void()> work) {
    handle.device->throw_if_dead();
    check_pointers();
    count("vendor_calls");
    count("vendor_calls:" + driver);
    count("calls_with_atomics", handle.allows_atomics);
    enqueue(*handle.stream, driver, [uses = uses, work = std::move(work)] {
        for (const Use& use : uses) {
            const Operand& x = use.operand;
            check_still_allocated(use.name, x.data);
            if (use.role == Role::workspace)
                zeroed_workspace = std::all_of(x.at(0), x.at(0, x.rows), [](char c) { return !c; });
            if (use.role > Role::input) poison_entries(x);
        }
        work();
    });
}

void SolverCall::wait() { counted_wait(*handle.stream, "internal_waits"); }

// The handle is claimed in a step of its own, so that a second thread can find it taken.
int enter_with_handle(const char* entry_point, Vendor vendor, void* opaque,
                      const std::function<void(SolverCall&)>& body) {
    auto* handle = static_cast<Handle*>(opaque);
    double delay_ms = 0;
    int status = enter(entry_point, [&] {
        require(known_handles.count(opaque) && handle->device->vendor == vendor,
                Error::invalid_handle, "unknown handle");
        require(&current_device(vendor) == handle->device, Error::invalid_handle,
                "wrong device: handle");
        require(!handle->in_use.exchange(true), Error::invalid_handle, "concurrent handle use");
        delay_ms = ledger().settings.call_delay_ms;
    });
    if (status) return status;
    if (delay_ms) usleep(1000 * delay_ms);
    status = enter(entry_point, [&] {
        SolverCall call(*handle);
        body(call);
    });
    handle->in_use = false;
    return status;
}

}  // namespace gpusim
