// The run-time compiler behind NVRTC and hipRTC: g++, with a disk cache.
#pragma once
#include "device.h"

namespace gpusim {

// The statuses that both compilers share.
enum CompileStatus { compiled = 0, invalid_option = 5, compile_error = 6 };

struct Program {
    string source;
    string log{};
    bool is_ptx = false;
    string image{};  // "<image_magic><architecture> <path of a shared object>"
};
constexpr char image_magic[] = "gpusim ";

// NVRTC's, as 10 major + minor.
std::vector<int> known_capabilities();

CompileStatus compile(Vendor vendor, Program& program, int option_count,
                      const char* const* options);

}  // namespace gpusim
