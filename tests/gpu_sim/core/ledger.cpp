#include "ledger.h"

#include <algorithm>
#include <mutex>

namespace gpusim {
namespace {
constexpr size_t max_violations = 100;
std::mutex simulator_lock;

string& culprit_at_work() {
    static auto* culprit = new string;
    return *culprit;
}
}  // namespace

// State is never destroyed: finalizers still free arrays while the process exits.
Ledger& ledger() {
    static auto* instance = new Ledger;
    return *instance;
}

void count(const string& counter, int64_t amount) { ledger().counters[counter] += amount; }

void count_bytes(const string& counter, int64_t bytes) {
    count(counter, bytes);
    int64_t& largest = ledger().counters["largest_copy"];
    largest = std::max(largest, bytes);
}

void record_violation(const string& text) {
    auto& all = ledger().violations;
    string line = culprit_at_work() + ": " + text;
    if (all.size() < max_violations && std::find(all.begin(), all.end(), line) == all.end())
        all.push_back(line);
}

bool count_down(double& setting) { return setting < 0 || (setting > 0 && --setting == 0); }

uint64_t random_bits() {  // SplitMix64
    uint64_t z = (ledger().random_state += 0x9e3779b97f4a7c15) + uint64_t(ledger().settings.seed);
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

void refuse(Error error, const string& why) {
    record_violation(why);
    throw error;
}

int enter(const char* entry_point, const std::function<void()>& body) {
    std::lock_guard<std::mutex> guard(simulator_lock);
    Blame blame(entry_point);
    try {
        body();
        return 0;
    } catch (Error error) {
        return int(error);
    }
}

Blame::Blame(string culprit) : previous(std::exchange(culprit_at_work(), std::move(culprit))) {}
Blame::~Blame() { culprit_at_work() = previous; }

}  // namespace gpusim
