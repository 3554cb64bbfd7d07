// Stack switching without system calls, for the x86-64 System V ABI.
#pragma once
#include <cstdint>

#ifndef __x86_64__
#error "the simulated devices need x86-64"
#endif

namespace gpusim {

// Stores this fiber's stack pointer in *suspended and continues the fiber at `resumed`.
__attribute__((naked, noipa)) static void switch_fiber(void** /*suspended*/, void* /*resumed*/) {
    asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
        "mov %rsp, (%rdi); mov %rsi, %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

// The stack pointer of a fiber that will begin in `start`, which must never return.
inline void* new_fiber(char* aligned_stack_top, void (*start)()) {
    constexpr int saved_registers = 6;
    auto* top = reinterpret_cast<uintptr_t*>(aligned_stack_top);
    top[-1] = 0;
    top[-2] = reinterpret_cast<uintptr_t>(start);
    return top - 2 - saved_registers;
}

}  // namespace gpusim
