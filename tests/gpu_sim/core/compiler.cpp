#include "compiler.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cctype>
#include <cstdio>

namespace gpusim {
namespace {

// The sanitizer options link no runtime. They turn each memory access and integer division into
// a call to kernel_memory.cpp, which catches bad ones without a signal handler.
constexpr char kernel_flags[] =
    " -O1 -shared -fPIC -fno-plt -fvisibility=hidden -fno-exceptions -fno-math-errno -fwrapv"
    " -fno-strict-aliasing -Werror=attributes -Werror=return-type -Werror=stack-usage=16384"
    " -fsanitize=kernel-address,integer-divide-by-zero --param asan-stack=0"
    " --param asan-globals=0 --param asan-instrumentation-with-call-threshold=0 -Wl,-z,defs";

string core_library_path() {
    Dl_info info;
    dladdr(reinterpret_cast<void*>(&core_library_path), &info);
    return info.dli_fname;
}

string quoted(const string& word) {
    string result = " '";
    for (char c : word) result += c == '\'' ? string("'\\''") : string(1, c);
    return result + "'";
}

bool run_command(const string& command, string& output) {
    FILE* pipe = popen((command + " 2>&1").c_str(), "r");
    if (!pipe) return false;
    char chunk[4096];
    while (size_t n = fread(chunk, 1, sizeof chunk, pipe)) output.append(chunk, n);
    return pclose(pipe) == 0;
}

void write_file(const string& path, const string& text) {
    if (FILE* file = fopen(path.c_str(), "w")) {
        fwrite(text.data(), 1, text.size(), file);
        fclose(file);
    }
}

bool starts_with(const string& text, const char* prefix) { return text.rfind(prefix, 0) == 0; }

// One GPUSIM_EXPORT line for each `__global__ void [__launch_bounds__(...)] name(`.
string export_lines(const string& preprocessed) {
    const string& text = preprocessed;
    string lines;
    for (size_t at = 0; (at = text.find("__global__", at)) != string::npos;) {
        string bounds = "()";
        size_t open = text.find('(', at);
        if (text.substr(at, open - at).find("__launch_bounds__") != string::npos) {
            size_t end = open + 1;
            for (int depth = 1; depth && end < text.size(); ++end)
                depth += (text[end] == '(') - (text[end] == ')');
            bounds = text.substr(open, end - open);
            open = text.find('(', end);
        }
        if (open == string::npos) break;
        size_t last = text.find_last_not_of(" \n", open - 1), first = last;
        while (std::isalnum(text[first - 1]) || text[first - 1] == '_') --first;
        lines += "GPUSIM_EXPORT(" + text.substr(first, last + 1 - first) + ", " + bounds + ")\n";
        at = open;
    }
    return lines;
}

// Returns the path of the shared object, or nothing after an error.
string build_shared_object(const string& source, const string& defines, string& log) {
    string core = core_library_path(), folder = core.substr(0, core.rfind('/'));
    // The cache needs no other key: rebuilding the simulator empties it.
    string stem = folder + "/kernels/" + to_string(std::hash<string>{}(defines + source));
    string target = stem + ".so";
    if (access(target.c_str(), R_OK) == 0) return target;

    string own = stem + "." + to_string(gettid()), input = own + ".cpp";
    string numbered = "#line 1 \"kernel_source\"\n" + source + "\n";
    string compiler = "g++ -std=c++17 -nostdinc" + defines + quoted(input), preprocessed;
    write_file(input, numbered);
    run_command(compiler + " -E -P", preprocessed);  // the next command repeats any error
    write_file(input, numbered + export_lines(preprocessed));
    bool built = run_command(compiler + kernel_flags + " -include" +
                                 quoted(folder + "/kernel_prelude.h") + quoted(core) + " -o" +
                                 quoted(own), log);
    unlink(input.c_str());
    return built && rename(own.c_str(), target.c_str()) == 0 ? target : "";
}

// A text that this program lacks may be in another. A test notices if it is in none, since its
// mistake then has no effect.
void apply_substitutions(string& source) {
    for (auto& [from, to] : ledger().substitutions)
        for (size_t at = 0; (at = source.find(from, at)) != string::npos; at += to.size())
            source.replace(at, from.size(), to);
}

}  // namespace

std::vector<int> known_capabilities() {
    std::vector<int> known = {70, 75};
    enter("compiler", [&] {
        if (!ledger().settings.old_compiler) known = {75, 80, 86, 90};
    });
    return known;
}

CompileStatus compile(Vendor vendor, Program& program, int option_count,
                      const char* const* options) {
    string source = program.source, architecture;
    string defines = vendor == cuda ? " -D__CUDACC_RTC__" : " -D__HIPCC_RTC__";
    program.log = program.image = "";
    enter("compiler", [&] {
        count("compilations");
        apply_substitutions(source);
    });

    for (int i = 0; i < option_count; ++i) {
        string option = options[i];
        if (starts_with(option, "-D")) {
            defines += quoted(option);
        } else if (starts_with(option, vendor == cuda ? "-arch=" : "--offload-arch=gfx")) {
            architecture = option.substr(option.find('=') + 1);
            architecture = architecture.substr(0, architecture.find(':'));
        } else if (option != "-std=c++17" && option != "--std=c++17") {
            program.log = "unrecognized option " + option;
            return invalid_option;
        }
    }
    program.is_ptx = starts_with(architecture, "compute_");
    bool is_known = vendor == rocm && !architecture.empty();
    for (int own : known_capabilities())
        is_known |= architecture == (program.is_ptx ? "compute_" : "sm_") + to_string(own);
    if (!is_known) {
        program.log = "unknown architecture " + architecture;
        return invalid_option;
    }
    string path = build_shared_object(source, defines, program.log);
    if (path.empty()) return compile_error;
    program.image = image_magic + architecture + " " + path + '\0';
    return compiled;
}

}  // namespace gpusim
