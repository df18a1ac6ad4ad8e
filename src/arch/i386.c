/* 32-bit x86, as a 64-bit kernel runs it. Its code is crossed by its CFI or its frame pointers. */
#include "arch/x86_64.h"

#include <elf.h>
#include <seccomp.h>
#include <string.h>

#define USER_CODE_SEGMENT 0x23
#define USER_DATA_SEGMENT 0x2b

enum { EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI, EIP };

struct user_registers {
    uint32_t ebx, ecx, edx, esi, edi, ebp, eax, ds, es, fs, gs, orig_eax, eip, cs, eflags, esp, ss;
};

/* The registers in a signal frame. */
struct signal_context {
    uint32_t segments[4], edi, esi, ebp;
    uint32_t esp, ebx, edx, ecx, eax, trap, error, eip, cs, eflags, esp_at_signal, ss;
};

/* How far they are from sp in the trampoline, without SA_SIGINFO and with it. */
enum { PLAIN_CONTEXT = 4, INFO_CONTEXT = 160 };

static bool decode_cpu_state(const void *regset, size_t size, struct cpu_state *state)
{
    struct user_registers user;
    // A core's note ends with one more word. A thread that has gone over to 64 bits has many more.
    if (size < sizeof(user) || size > sizeof(user) + sizeof(uint32_t))
        return false;
    memcpy(&user, regset, sizeof(user));
    int number = (int)user.orig_eax;
    *state = (struct cpu_state){
        .registers = {user.eip,
                      (1U << EIP) - 1,
                      {user.eax, user.ecx, user.edx, user.ebx, user.esp, user.ebp, user.esi,
                       user.edi}},
        .syscall = {number < 0 ? NO_SYSCALL : number,
                    {user.ebx, user.ecx, user.edx, user.esi, user.edi, user.ebp}},
        .syscall_result = (int32_t)user.eax,
    };
    return true;
}

static bool read_context(struct span bytes, size_t at, struct signal_context *context)
{
    if (at + sizeof(*context) > bytes.size)
        return false;
    memcpy(context, bytes.bytes + at, sizeof(*context));
    return (uint16_t)context->cs == USER_CODE_SEGMENT &&
           (uint16_t)context->ss == USER_DATA_SEGMENT && context->esp == context->esp_at_signal;
}

static uint64_t find_interrupted_sp(struct span stack)
{
    struct signal_context context;
    for (size_t at = -stack.start % 4; at < stack.size; at += 4)
        if (read_context(stack, at, &context) && context.esp - stack.start >= stack.size)
            return context.esp;
    return 0;
}

static bool is_sigreturn(struct span code)
{
    return code.size >= 8 && (memcmp(code.bytes, "\x58\xb8\x77\0\0\0\xcd\x80", 8) == 0 ||
                              memcmp(code.bytes, "\xb8\xad\0\0\0\xcd\x80", 7) == 0);
}

static bool decode_signal_frame(struct span frame, struct registers *registers)
{
    struct signal_context at;
    if (!read_context(frame, PLAIN_CONTEXT, &at) && !read_context(frame, INFO_CONTEXT, &at))
        return false;
    *registers = (struct registers){
        at.eip, (1U << EIP) - 1, {at.eax, at.ecx, at.edx, at.ebx, at.esp, at.ebp, at.esi, at.edi}};
    return true;
}

/* A call into a library goes through a table that only ebx points to, so no target is certain. */
static struct call_site call_before(struct span code)
{
    return (struct call_site){x86_64_call_before(code).kind ? CALL_INDIRECT : CALL_NONE};
}

/* libc and the linker give CFI to all that the next four would find by its bytes. */
static struct call_site stub_jump(UNUSED struct span code)
{
    return (struct call_site){CALL_NONE};
}

static unsigned stub_depth(UNUSED struct span code, UNUSED uint64_t pc)
{
    return 0;
}

static enum clone_position clone_position(UNUSED struct span code, UNUSED uint64_t pc)
{
    return CLONE_ELSEWHERE;
}

static bool decode(UNUSED struct span code, UNUSED uint64_t address,
                   UNUSED struct instruction *instruction)
{
    return false;
}

static const uint8_t sampled_registers[] = {EAX, EBX, ECX, EDX, ESI, EDI, EBP, ESP, EIP};

const struct arch arch_i386 = {
    .name = "i386",
    .elf_machine = EM_386,
    .word_size = 4,
    .register_count = EIP + 1,
    .sp = ESP,
    .fp = EBP,
    .pc = EIP,
    .return_address_column = EIP,
    .callee_saved = 1U << EBX | 1U << EBP | 1U << ESI | 1U << EDI,
    .syscall_argument_register = {EBX, ECX, EDX, ESI, EDI, EBP},
    .syscall_result_register = EAX,
    .call_pushes = 4,
    .longest_call = 7,
    .longest_start_routine = 48,
    .seccomp_token = SCMP_ARCH_X86,
    .mutex_size = 24,
    .sampled_register_mask = (1U << ARRAY_SIZE(sampled_registers)) - 1,
    .sampled_registers = sampled_registers,
    .decode_cpu_state = decode_cpu_state,
    .syscall_result_offset = offsetof(struct user_registers, eax),
    .find_interrupted_sp = find_interrupted_sp,
    .is_sigreturn = is_sigreturn,
    .decode_signal_frame = decode_signal_frame,
    .signal_frame_size = INFO_CONTEXT + sizeof(struct signal_context),
    .call_before = call_before,
    .stub_jump = stub_jump,
    .stub_depth = stub_depth,
    .clone_position = clone_position,
    .decode = decode,
};
