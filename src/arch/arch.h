/*
 * All that differs between architectures, as one table each. Every one is
 * little-endian. What differs in a runtime is in its machine/ folder.
 */
#pragma once

#include "arch/instruction.h"
#include "arch/registers.h"

#include <sys/types.h>

#define SYSCALL_ARGUMENTS 6
#define NO_SYSCALL (-1)

struct syscall {
    int number; /* or NO_SYSCALL */
    uint64_t argument[SYSCALL_ARGUMENTS];
};

/* A stopped thread, as PTRACE_GETREGSET or a core's NT_PRSTATUS gives it. */
struct cpu_state {
    struct registers registers;
    uint64_t thread_pointer;
    struct syscall syscall; /* the call that the thread is in, or on its way out of */
    int64_t syscall_result;
};

/* Some bytes of the target, and where they are in it. */
struct span {
    uint64_t start;
    size_t size;
    const uint8_t *bytes;
};

enum call_kind { CALL_NONE, CALL_DIRECT, CALL_THROUGH_SLOT, CALL_INDIRECT };

struct call_site {
    enum call_kind kind;
    uint64_t target;  /* the callee, or the address of the slot that holds it */
    bool or_indirect; /* the same bytes also read as an indirect call */
};

/* Where an address lies in a C library's clone routine, which has no CFI around the call. */
enum clone_position {
    CLONE_ELSEWHERE,
    CLONE_EITHER_SIDE, /* just after the system call: the result tells parent from child */
    CLONE_CHILD_SIDE,
};

/* How many bytes on each side of pc the tests on code below want to see. */
#define CODE_CONTEXT 64

struct arch {
    const char *name;
    uint16_t elf_machine;
    unsigned word_size; /* of a pointer, in bytes */
    unsigned register_count;
    unsigned sp;
    unsigned fp;
    unsigned pc;                    /* its DWARF number; the value is in registers.pc */
    unsigned return_address_column; /* in CFI */
    uint32_t callee_saved;          /* a mask of registers, without sp */
    uint32_t unknown_to_libdw;      /* those of them that it calls undefined where CFI is silent */
    unsigned syscall_argument_register[SYSCALL_ARGUMENTS];
    unsigned syscall_result_register;
    unsigned call_pushes;           /* bytes; 0 if a call leaves its return address in a register */
    unsigned red_zone;              /* bytes in use below sp */
    unsigned longest_call;          /* bytes that call_before needs at most */
    unsigned longest_start_routine; /* bytes of a C library's _start */
    uint32_t seccomp_token;         /* libseccomp names the system calls */
    bool signs_return_addresses;    /* in the bits above the address space */
    unsigned thread_pointer_regset; /* NT_*, or 0 if it is among the registers */
    unsigned mutex_size;            /* of a pthread_mutex_t */
    unsigned thread_record_below;   /* how far below the thread pointer libc's record may start */

    /* The registers of a perf sample: the kernel's mask, and their DWARF numbers in its order. */
    uint64_t sampled_register_mask;
    const uint8_t *sampled_registers; /* NULL if the two numberings are the same */

    /* Decodes an NT_PRSTATUS register set. False if it is another ABI's. */
    bool (*decode_cpu_state)(const void *regset, size_t size, struct cpu_state *state);
    /* How much of that set the kernel saves when a thread enters it, as struct pt_regs; or 0. */
    size_t kernel_saved_size;
    void (*name_sleepers_call)(const void *saved,
                               struct cpu_state *state); /* NULL if the set does */
    const char *kernel_thread_pointer; /* the member of struct task_struct that has it */
    /* Where in that set a system call's result stands. */
    size_t syscall_result_offset;
    /*
     * NULL if the set names the call. Else this finds it from the code around pc. After an EINTR
     * the first argument is then lost, so such a call cannot be made again.
     */
    void (*recover_syscall)(struct span code, struct cpu_state *state);

    /* If a signal frame in `stack` marks a switch to an alternate stack: the sp it left. Or 0. */
    uint64_t (*find_interrupted_sp)(struct span stack);
    /* Whether `code` starts with the signal return trampoline. */
    bool (*is_sigreturn)(struct span code);
    /* The interrupted registers, given the bytes at sp in that trampoline. */
    bool (*decode_signal_frame)(struct span frame, struct registers *registers);
    size_t signal_frame_size;

    /* The call that ends exactly where `code` ends, if there is one. */
    struct call_site (*call_before)(struct span code);
    /* The jump that a PLT stub at the start of `code` makes, if it is one. */
    struct call_site (*stub_jump)(struct span code);
    /* If pc is in a PLT stub, its lazy part included: how far the CFA is above sp. Else 0. */
    unsigned (*stub_depth)(struct span code, uint64_t pc);
    enum clone_position (*clone_position)(struct span code, uint64_t pc);
    /* The instruction at an address in `code`. False if there is none, or no decoder. */
    bool (*decode)(struct span code, uint64_t address, struct instruction *instruction);
};

extern const struct arch arch_x86_64;
extern const struct arch arch_aarch64;
extern const struct arch arch_i386;

/* Chooses among a runtime's tables, each of which has a file of that name. Any other gets NULL. */
#define BY_MACHINE(arch, x86_64, aarch64)                                                          \
    ((arch) == &arch_x86_64 ? (x86_64) : (arch) == &arch_aarch64 ? (aarch64) : NULL)

/* The registers whose values a frame keeps for its caller, with the one for the return address. */
static inline uint32_t arch_preserved(const struct arch *arch)
{
    return arch->callee_saved | (arch->call_pushes ? 0 : 1U << arch->return_address_column);
}

/* The one that this program runs on, or NULL if it has no table. */
const struct arch *arch_native(void);
/* NULL if there is no table for it. */
const struct arch *arch_by_machine(uint16_t elf_machine);

/* Static. NULL for NO_SYSCALL and for a number that is too new. */
const char *arch_syscall_name(const struct arch *arch, int number);
/* NO_SYSCALL if the architecture has no such call. */
int arch_syscall_number(const struct arch *arch, const char *name);

/* Why the library behind some `decode` could not be loaded, once that was tried; else NULL. */
const char *decoder_failure(void);
