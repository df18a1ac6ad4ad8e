/* The kernel's structures are spelled out, so that this builds on any host. */
#include "arch/x86_64.h"

#include <elf.h>
#include <seccomp.h>
#include <string.h>

#define USER_CODE_SEGMENT 0x33
#define RED_ZONE 128
#define KNOWN_CONTEXT_FLAGS 0xff

struct user_registers {
    uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
    uint64_t orig_rax, rip, cs, eflags, rsp, ss, fs_base, gs_base, ds, es, fs, gs;
};

/* The start of the ucontext at which sp points when a signal handler has returned. */
struct signal_context {
    uint64_t flags, link;
    uint64_t alternate_start, alternate_flags, alternate_size;
    uint64_t r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip;
    uint64_t eflags;
    uint16_t cs, gs, fs, ss;
};

#define ALL_REGISTERS(from)                                                                        \
    ((struct registers){                                                                           \
        .pc = (from).rip,                                                                          \
        .valid = (1U << X86_64_RIP) - 1,                                                           \
        .value = {(from).rax, (from).rdx, (from).rcx, (from).rbx, (from).rsi, (from).rdi,          \
                  (from).rbp, (from).rsp, (from).r8, (from).r9, (from).r10, (from).r11,            \
                  (from).r12, (from).r13, (from).r14, (from).r15},                                 \
    })

static bool decode_cpu_state(const void *regset, size_t size, struct cpu_state *state)
{
    struct user_registers user;
    if (size < sizeof(user))
        return false;
    memcpy(&user, regset, sizeof(user));
    int number = (int)user.orig_rax;
    *state = (struct cpu_state){
        .registers = ALL_REGISTERS(user),
        .thread_pointer = user.fs_base,
        .syscall = {number < 0 ? NO_SYSCALL : number,
                    {user.rdi, user.rsi, user.rdx, user.r10, user.r8, user.r9}},
        .syscall_result = (int64_t)user.rax,
    };
    return true;
}

static uint64_t word_at(struct span bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, bytes.bytes + offset, sizeof(word));
    return word;
}

static bool on_alternate_stack(const struct signal_context *context, uint64_t address)
{
    return address - context->alternate_start < context->alternate_size;
}

static uint64_t find_interrupted_sp(struct span stack)
{
    struct signal_context context;
    for (size_t at = -stack.start % 16; at + sizeof(context) <= stack.size; at += 16) {
        if ((uint16_t)word_at(stack, at + offsetof(struct signal_context, cs)) != USER_CODE_SEGMENT)
            continue;
        memcpy(&context, stack.bytes + at, sizeof(context));
        /* An alternate stack inside the ordinary one keeps the frames of past signals. */
        bool in_use = on_alternate_stack(&context, stack.start + MIN(at, RED_ZONE));
        if (context.flags <= KNOWN_CONTEXT_FLAGS && !context.link && in_use &&
            on_alternate_stack(&context, stack.start + at) &&
            !on_alternate_stack(&context, context.rsp))
            return context.rsp;
    }
    return 0;
}

static bool decode_signal_frame(struct span frame, struct registers *registers)
{
    struct signal_context context;
    if (frame.size < sizeof(context))
        return false;
    memcpy(&context, frame.bytes, sizeof(context));
    if (context.cs != USER_CODE_SEGMENT)
        return false;
    *registers = ALL_REGISTERS(context);
    return true;
}

/* Without the flags and the segments, which are bits 9 to 15. */
#define SAMPLED_REGISTER_MASK 0xff01ff
static const uint8_t sampled_registers[] = {
    X86_64_RAX, X86_64_RBX, X86_64_RCX, X86_64_RDX, X86_64_RSI, X86_64_RDI,
    X86_64_RBP, X86_64_RSP, X86_64_RIP, X86_64_R8,  X86_64_R9,  X86_64_R10,
    X86_64_R11, X86_64_R12, X86_64_R13, X86_64_R14, X86_64_R15,
};

const struct arch arch_x86_64 = {
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .word_size = 8,
    .register_count = X86_64_RIP + 1,
    .sp = X86_64_RSP,
    .fp = X86_64_RBP,
    .pc = X86_64_RIP,
    .return_address_column = X86_64_RIP,
    .callee_saved = 1U << X86_64_RBX | 1U << X86_64_RBP | 1U << X86_64_R12 | 1U << X86_64_R13 |
                    1U << X86_64_R14 | 1U << X86_64_R15,
    .unknown_to_libdw = 1U << X86_64_RBX,
    .syscall_argument_register = {X86_64_RDI, X86_64_RSI, X86_64_RDX, X86_64_R10, X86_64_R8,
                                  X86_64_R9},
    .syscall_result_register = X86_64_RAX,
    .call_pushes = 8,
    .red_zone = RED_ZONE,
    .longest_call = 7,
    .longest_start_routine = 48,
    .seccomp_token = SCMP_ARCH_X86_64,
    .mutex_size = 40,
    .sampled_register_mask = SAMPLED_REGISTER_MASK,
    .sampled_registers = sampled_registers,
    .decode_cpu_state = decode_cpu_state,
    .kernel_saved_size = offsetof(struct user_registers, fs_base),
    .kernel_thread_pointer = "thread.fsbase",
    .syscall_result_offset = offsetof(struct user_registers, rax),
    .find_interrupted_sp = find_interrupted_sp,
    .is_sigreturn = x86_64_is_sigreturn,
    .decode_signal_frame = decode_signal_frame,
    .signal_frame_size = sizeof(struct signal_context),
    .call_before = x86_64_call_before,
    .stub_jump = x86_64_stub_jump,
    .stub_depth = x86_64_stub_depth,
    .clone_position = x86_64_clone_position,
    .decode = x86_64_decode,
};
