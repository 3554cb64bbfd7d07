// Solver handles, and the checks that cuSOLVER and rocSOLVER calls have in common.
#pragma once
#include <atomic>

#include "device.h"

namespace gpusim {

struct ElementType {
    int real_bytes;
    bool is_complex;

    constexpr int bytes() const { return is_complex ? 2 * real_bytes : real_bytes; }
    constexpr ElementType real() const { return {real_bytes, false}; }
};
constexpr ElementType float32{4, false}, float64{8, false}, complex64{4, true}, complex128{8, true};
constexpr ElementType int32{4, false};

// A batch of column-major matrices in device memory; vectors have one column.
struct Operand {
    ElementType type{};
    const void* data = nullptr;
    int64_t rows = 0, columns = 0, leading = 0, stride = 0, batch = 0;

    char* at(int64_t matrix, int64_t i = 0, int64_t j = 0) const {
        return (char*)data + (matrix * stride + j * leading + i) * type.bytes();
    }
    bool empty() const { return rows == 0 || columns == 0 || batch == 0; }
    int64_t elements_spanned_by_one() const { return (columns - 1) * leading + rows; }
    size_t bytes_spanned() const {
        return empty() ? 0 : ((batch - 1) * stride + elements_spanned_by_one()) * type.bytes();
    }
    bool has_gaps() const {
        return bytes_spanned() != size_t(rows * columns * batch * type.bytes());
    }
};

struct Handle {
    Device* device;
    Stream* stream;
    std::atomic<bool> in_use{false};
    // Only for BLAS.
    void* workspace = nullptr;
    size_t workspace_bytes = 0;
    bool allows_atomics = false;
    bool in_size_query = false;
    size_t queried_bytes = 0;
};

Handle* create_handle(Vendor vendor);

// One call on a handle: collects its device operands, then queues its work.
class SolverCall {
public:
    explicit SolverCall(Handle& handle) : handle(handle) {}

    // Each checks sizes now; pointers are checked by `submit`, since size queries need none.
    Operand input(const char* name, Operand operand);
    Operand output(const char* name, Operand operand);  // poisoned before the work runs
    Operand output_vectors(const char* name, ElementType type, const void* data, int64_t length,
                           int64_t stride, int64_t batch);
    int* output_ints(const char* name, int* data, int64_t length);
    Operand constant(const char* name, Operand operand);  // may overlap another of its kind
    void workspace(const void* data, size_t bytes, size_t alignment);
    // Whether the workspace held only zeros when the running work began.
    static bool workspace_was_zeroed();

    void submit(const string& driver, std::function<void()> work);
    // For drivers that wait on the stream before they return.
    void wait();

    Handle& handle;

private:
    enum class Role { constant, input, output, workspace };
    struct Use {
        const char* name;
        Operand operand;
        Role role;
        size_t alignment;
    };
    Operand add(const char* name, Operand operand, Role role);
    void check_pointers() const;
    std::vector<Use> uses;
};

// As `enter`, for a call that needs the handle to itself.
int enter_with_handle(const char* entry_point, Vendor vendor, void* handle,
                      const std::function<void(SolverCall&)>& body);

}  // namespace gpusim
