// Asks the CPU itself, since /proc/cpuinfo describes the host of an emulator or of Valgrind.
// Julia cannot tell us: it ends the process on code that the CPU lacks.
int x86_64_level(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("x86-64-v4") ? 4 : __builtin_cpu_supports("x86-64-v3") ? 3 : 0;
}
