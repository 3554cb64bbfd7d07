// The C interface through which tests steer the simulator. Functions that return int give 0 on
// success. Returned text is valid until this thread's next call.
#include <set>

#include "memory.h"

namespace gpusim {
namespace {

const char* text_result(const std::function<void(string&)>& write) {
    thread_local string text;
    text.clear();
    enter("control", [&] { write(text); });
    return text.c_str();
}

void clear_counters() { ledger().counters = {{"peak_bytes", live_bytes()}}; }

}  // namespace

extern "C" {

void gpusim_reset() {
    enter(__func__, [] {
        reset_devices();
        reset_memory();
        ledger() = {};
        clear_counters();
    });
}

void gpusim_reset_counters() { enter(__func__, clear_counters); }

int gpusim_set(const char* name, double value) {
    static const std::map<string, double Settings::*> fields = {
        {"seed", &Settings::seed},
        {"memory_limit", &Settings::memory_limit},
        {"fail_allocation", &Settings::fail_allocation},
        {"illegal_address", &Settings::illegal_address},
        {"err_sigma", &Settings::err_sigma},
        {"wrong_stream", &Settings::wrong_stream},
        {"early_free", &Settings::early_free},
        {"old_compiler", &Settings::old_compiler},
        {"no_own_memory", &Settings::no_own_memory},
        {"shared_kib", &Settings::shared_kib},
        {"call_delay_ms", &Settings::call_delay_ms},
    };
    auto field = fields.find(name);
    if (field == fields.end()) return 1;
    return enter(__func__, [&] { ledger().settings.*field->second = value; });
}

void gpusim_set_rocsolver_version(const char* version) {
    enter(__func__, [&] { ledger().rocsolver_version = version; });
}

int gpusim_inject(const char* kind, const char* driver, int64_t matrix, int64_t calls) {
    static const std::set<string> kinds = {"info", "wrong_vectors", "skewed_vectors",
                                           "other_convention", "too_few_vectors"};
    static const std::set<string> drivers = {
        "gesvd",   "gesvdj", "gesvdjBatched", "gesvdaStridedBatched", "Xgesvdp", "gesvdx", "gesdd",
        "syevd",   "syevj",  "syevjBatched",  "XsyevBatched",         "geqrf",   "orgqr",
        "gemm"};
    if (!kinds.count(kind) || !drivers.count(driver)) return 1;
    return enter(__func__, [&] { ledger().faults.push_back({kind, driver, matrix, calls}); });
}

int gpusim_substitute(const char* from, const char* to) {
    if (!*from) return 1;
    return enter(__func__, [&] { ledger().substitutions.emplace_back(from, to); });
}

// Lines of "name value".
const char* gpusim_counters() {
    return text_result([](string& text) {
        ledger().counters["live_bytes"] = live_bytes();
        for (auto& [name, value] : ledger().counters) text += name + " " + to_string(value) + "\n";
    });
}

// One violation a line.
const char* gpusim_violations() {
    return text_result([](string& text) {
        for (auto& violation : ledger().violations) text += violation + "\n";
    });
}

}  // extern "C"
}  // namespace gpusim
