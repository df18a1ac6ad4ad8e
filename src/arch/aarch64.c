#include "arch/aarch64.h"

#include <elf.h>
#include <errno.h>
#include <seccomp.h>
#include <string.h>

#define INSTRUCTION AARCH64_INSTRUCTION
#define SVC 0xd4000001U
#define BTI_C 0xd503245fU
#define MOV_X8(number) (0xd2800008U | (number) << 5)
#define PUSH_X16_AND_LR 0xa9bf7bf0U
#define STUB_BASE 16
#define SYSCALL_NUMBER_REGISTER 8
#define RT_SIGRETURN 139
#define CLONE 220
#define CLONE3 435
#define ERESTARTSYS 512
#define VECTOR_RECORD_MAGIC 0x46508001U

struct user_registers {
    uint64_t value[32]; /* x0 to x30, and sp */
    uint64_t pc, pstate;
};

/* struct pt_regs. It keeps the call for as long as the thread sleeps in it. */
struct kernel_registers {
    struct user_registers user;
    uint64_t first_argument;
    int32_t syscall, unused;
};

/* The start of what sp points at when a signal handler has returned. */
struct signal_frame {
    uint8_t information[128];
    uint64_t flags, link;
    uint64_t alternate_start, alternate_flags, alternate_size;
    uint8_t mask[136];
    uint64_t fault_address;
    struct user_registers registers;
    uint64_t padding;
    uint32_t first_record_magic, first_record_size;
};

static struct registers all_registers(const struct user_registers *user)
{
    struct registers registers = {.pc = user->pc, .valid = UINT32_MAX};
    memcpy(registers.value, user->value, sizeof(user->value));
    return registers;
}

static bool decode_cpu_state(const void *regset, size_t size, struct cpu_state *state)
{
    struct user_registers user;
    if (size < sizeof(user))
        return false;
    memcpy(&user, regset, sizeof(user));
    *state = (struct cpu_state){all_registers(&user), .syscall.number = NO_SYSCALL};
    return true;
}

static void name_sleepers_call(const void *saved, struct cpu_state *state)
{
    struct kernel_registers kernel;
    memcpy(&kernel, saved, sizeof(kernel));
    state->syscall.number = MAX(kernel.syscall, NO_SYSCALL);
    memcpy(state->syscall.argument, kernel.user.value, sizeof(state->syscall.argument));
    state->syscall.argument[0] = kernel.first_argument;
}

/* Before a stop the kernel forgets the call, and moves pc back onto it if it is to be restarted. */
static void recover_syscall(struct span code, struct cpu_state *state)
{
    struct registers *registers = &state->registers;
    if (aarch64_word_at(code, registers->pc) == SVC) {
        registers->pc += INSTRUCTION;
        state->syscall_result = -ERESTARTSYS;
    } else if (aarch64_word_at(code, registers->pc - INSTRUCTION) == SVC &&
               (int64_t)registers->value[AARCH64_X0] == -EINTR) {
        state->syscall_result = -EINTR;
    } else {
        return;
    }
    state->syscall.number = (int)(registers->value[SYSCALL_NUMBER_REGISTER] & INT32_MAX);
    memcpy(state->syscall.argument, registers->value, sizeof(state->syscall.argument));
}

static bool on_alternate_stack(const struct signal_frame *frame, uint64_t address)
{
    return address - frame->alternate_start < frame->alternate_size;
}

static uint64_t find_interrupted_sp(struct span stack)
{
    struct signal_frame frame;
    for (size_t at = -stack.start % 16; at + sizeof(frame) <= stack.size; at += 16) {
        uint64_t address = stack.start + at;
        if (aarch64_word_at(stack, address + offsetof(struct signal_frame, first_record_magic)) !=
            VECTOR_RECORD_MAGIC)
            continue;
        memcpy(&frame, stack.bytes + at, sizeof(frame));
        uint64_t sp = frame.registers.value[AARCH64_SP];
        if (!frame.link && on_alternate_stack(&frame, stack.start) &&
            on_alternate_stack(&frame, address) && !on_alternate_stack(&frame, sp))
            return sp;
    }
    return 0;
}

static bool is_sigreturn(struct span code)
{
    return aarch64_word_at(code, code.start) == MOV_X8(RT_SIGRETURN) &&
           aarch64_word_at(code, code.start + INSTRUCTION) == SVC;
}

static bool decode_signal_frame(struct span bytes, struct registers *registers)
{
    struct signal_frame frame;
    if (bytes.size < sizeof(frame))
        return false;
    memcpy(&frame, bytes.bytes, sizeof(frame));
    if (frame.first_record_magic != VECTOR_RECORD_MAGIC)
        return false;
    *registers = all_registers(&frame.registers);
    return true;
}

static struct call_site call_before(struct span code)
{
    struct instruction call;
    if (!aarch64_decode(code, code.start + code.size - INSTRUCTION, &call) ||
        call.flow != FLOW_CALL)
        return (struct call_site){CALL_NONE};
    return (struct call_site){call.target ? CALL_DIRECT : CALL_INDIRECT, call.target};
}

/* adrp x16, page; ldr x17, [x16, offset] */
static struct call_site stub_jump(struct span code)
{
    uint64_t at = code.start + (aarch64_word_at(code, code.start) == BTI_C ? INSTRUCTION : 0);
    struct instruction page, load;
    if (!aarch64_decode(code, at, &page) || !aarch64_decode(code, at + INSTRUCTION, &load) ||
        page.move.kind != MOVE_VALUE || page.move.base != NO_REGISTER ||
        page.move.reg != STUB_BASE || load.move.kind != MOVE_LOAD || load.move.base != STUB_BASE ||
        load.move.reg != STUB_BASE + 1)
        return (struct call_site){CALL_NONE};
    return (struct call_site){CALL_THROUGH_SLOT, (uint64_t)(page.move.amount + load.move.amount)};
}

/* A stub leaves sp alone. Only the one for lazy binding pushes a pair, four steps before its jump.
 */
static unsigned stub_depth(struct span code, uint64_t pc)
{
    for (uint64_t at = pc - INSTRUCTION; pc - at <= 4 * INSTRUCTION; at -= INSTRUCTION)
        if (aarch64_word_at(code, at) == PUSH_X16_AND_LR)
            return 2 * sizeof(uint64_t);
    return 0;
}

static enum clone_position clone_position(struct span code, uint64_t pc)
{
    /* The call is followed by a comparison, and then by the branch that parts the two sides. */
    for (uint64_t call = pc - INSTRUCTION; pc - call <= 2 * INSTRUCTION; call -= INSTRUCTION) {
        uint32_t number = aarch64_word_at(code, call - INSTRUCTION);
        if (aarch64_word_at(code, call) == SVC &&
            (number == MOV_X8(CLONE) || number == MOV_X8(CLONE3)))
            return CLONE_EITHER_SIDE;
    }
    return CLONE_ELSEWHERE;
}

const struct arch arch_aarch64 = {
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .word_size = 8,
    .register_count = AARCH64_SP + 1,
    .sp = AARCH64_SP,
    .fp = AARCH64_FP,
    .pc = AARCH64_PC,
    .return_address_column = AARCH64_LR,
    .callee_saved = (1U << AARCH64_LR) - (1U << AARCH64_X19),
    .syscall_argument_register = {0, 1, 2, 3, 4, 5},
    .syscall_result_register = AARCH64_X0,
    .longest_call = INSTRUCTION,
    .longest_start_routine = 80,
    .seccomp_token = SCMP_ARCH_AARCH64,
    .mutex_size = 48,
    .signs_return_addresses = true,
    .thread_pointer_regset = NT_ARM_TLS,
    .thread_record_below = 4096,
    .sampled_register_mask = (UINT64_C(2) << AARCH64_PC) - 1,
    .decode_cpu_state = decode_cpu_state,
    .kernel_saved_size = sizeof(struct kernel_registers),
    .name_sleepers_call = name_sleepers_call,
    .kernel_thread_pointer = "thread.uw.tp_value",
    .recover_syscall = recover_syscall,
    .find_interrupted_sp = find_interrupted_sp,
    .is_sigreturn = is_sigreturn,
    .decode_signal_frame = decode_signal_frame,
    .signal_frame_size = sizeof(struct signal_frame),
    .call_before = call_before,
    .stub_jump = stub_jump,
    .stub_depth = stub_depth,
    .clone_position = clone_position,
    .decode = aarch64_decode,
};
