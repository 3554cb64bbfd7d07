// What a test sets and reads: settings, injected faults, counters and violations.
#pragma once
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace gpusim {

using std::int64_t;
using std::string;
using std::to_string;

// Zero means "off" or "the default" throughout. README.md describes each name.
struct Settings {
    double seed, memory_limit, fail_allocation, illegal_address, err_sigma;
    double wrong_stream, early_free, call_delay_ms, old_compiler, no_own_memory, shared_kib;
};

struct Fault {
    string kind, driver;
    int64_t matrix, calls;  // negative: all
};

struct Ledger {
    Settings settings{};
    string rocsolver_version;
    std::vector<Fault> faults;
    std::vector<std::pair<string, string>> substitutions;
    std::map<string, int64_t> counters;
    std::vector<string> violations;
    uint64_t random_state = 0;
};
Ledger& ledger();

void count(const string& counter, int64_t amount = 1);
// Counts a copy between host and device, and keeps the size of the largest.
void count_bytes(const string& counter, int64_t bytes);
void record_violation(const string& text);
// True on the n-th use of a setting that was set to n, and on every use if it is negative.
bool count_down(double& setting);

uint64_t random_bits();

template <class T> void shuffle(std::vector<T>& items) {
    for (size_t n = items.size(); n > 1; --n) std::swap(items[n - 1], items[random_bits() % n]);
}

// Thrown inside an entry point. The values are the codes that the CUDA driver and HIP share;
// those above 1000 are finer distinctions that only the solver libraries make.
enum class Error {
    invalid_value = 1,
    out_of_memory = 2,
    not_initialized = 3,
    invalid_device = 101,
    invalid_image = 200,
    invalid_context = 201,
    wrong_architecture = 209,
    invalid_handle = 400,
    not_found = 500,
    illegal_address = 700,
    launch_failure = 719,
    not_capturable = 900,
    invalid_size = 1001,
    invalid_pointer,
    small_workspace,
};

// A refusal is a violation too, so that a caller's fallback cannot hide its own mistake.
[[noreturn]] void refuse(Error error, const string& why);
inline void require(bool condition, Error error, const char* why) {
    if (!condition) refuse(error, why);
}

// Runs `body` under the simulator's one lock. Returns 0 or the Error that it threw.
int enter(const char* entry_point, const std::function<void()>& body);

// Prefixes violations with the name of the entry point, kernel or driver at work.
class Blame {
public:
    explicit Blame(string culprit);
    ~Blame();

private:
    string previous;
};

}  // namespace gpusim
