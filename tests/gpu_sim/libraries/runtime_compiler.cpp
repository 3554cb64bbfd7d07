// libnvrtc, or with GPUSIM_HIPRTC libhiprtc: the two differ only in their names.
#include <dlfcn.h>
#include <locale.h>

#include "../core/compiler.h"
#include "nvidia_types.h"

using namespace gpusim;

#ifdef GPUSIM_HIPRTC
#define RTC(name) hiprtc##name
#define GET_IMAGE_SIZE hiprtcGetCodeSize
#define GET_IMAGE hiprtcGetCode
constexpr Vendor vendor = rocm;
#else
#define RTC(name) nvrtc##name
#define GET_IMAGE_SIZE nvrtcGetCUBINSize
#define GET_IMAGE nvrtcGetCUBIN
constexpr Vendor vendor = cuda;
#endif

#define WITH_PROGRAM(handle, ...)                       \
    if (!(handle)) return NVRTC_ERROR_INVALID_PROGRAM;  \
    Program& program = *static_cast<Program*>((void*)(handle)); \
    __VA_ARGS__;                                        \
    return NVRTC_SUCCESS

namespace {
// NVRTC 13.0.88 does not find its builtins unless they are loaded. 12.4 leaves the thread in the
// C locale.
int compile_as_vendor(Program& program, int count, const char* const* options) {
    if (vendor == cuda && !dlopen("libnvrtc-builtins.so.13.0", RTLD_LAZY | RTLD_NOLOAD)) {
        program.log = "nvrtc: error: failed to open libnvrtc-builtins.so.13.0";
        return compile_error;
    }
    if (vendor == cuda) uselocale(newlocale(LC_ALL_MASK, "C", nullptr));
    return compile(vendor, program, count, options);
}
}  // namespace

extern "C" {

nvrtcResult RTC(CreateProgram)(nvrtcProgram* handle, const char* source, const char*, int,
                               const char* const*, const char* const*) {
    *handle = nvrtcProgram(new Program{source});
    return NVRTC_SUCCESS;
}

nvrtcResult RTC(CompileProgram)(nvrtcProgram handle, int count, const char* const* options) {
    WITH_PROGRAM(handle, if (int status = compile_as_vendor(program, count, options))
                             return nvrtcResult(status));
}

nvrtcResult RTC(GetProgramLogSize)(nvrtcProgram handle, size_t* bytes) {
    // NVRTC counts and writes a final NUL; hipRTC does neither.
    WITH_PROGRAM(handle, *bytes = program.log.size() + (vendor == cuda));
}

nvrtcResult RTC(GetProgramLog)(nvrtcProgram handle, char* log) {
    WITH_PROGRAM(handle, std::char_traits<char>::copy(log, program.log.c_str(),
                                                      program.log.size() + (vendor == cuda)));
}

nvrtcResult GET_IMAGE_SIZE(nvrtcProgram handle, size_t* bytes) {
    WITH_PROGRAM(handle, *bytes = program.is_ptx ? 0 : program.image.size());
}

nvrtcResult GET_IMAGE(nvrtcProgram handle, char* image) {
    WITH_PROGRAM(handle, if (!program.is_ptx) program.image.copy(image, string::npos));
}

#ifndef GPUSIM_HIPRTC
nvrtcResult nvrtcVersion(int* major, int* minor) {
    *major = 13, *minor = 0;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram handle, size_t* bytes) {
    WITH_PROGRAM(handle, *bytes = program.is_ptx ? program.image.size() : 0);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram handle, char* text) {
    WITH_PROGRAM(handle, if (program.is_ptx) program.image.copy(text, string::npos));
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
    *count = known_capabilities().size();
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* capabilities) {
    for (int own : known_capabilities()) *capabilities++ = own;
    return NVRTC_SUCCESS;
}
#endif

nvrtcResult RTC(DestroyProgram)(nvrtcProgram* handle) {
    WITH_PROGRAM(*handle, delete &program; *handle = nullptr);
}

}  // extern "C"
