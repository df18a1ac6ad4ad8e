/* Go code as a code source. A thread's walk ends where the runtime left a goroutine's stack. */
#pragma once

#include "runtimes/go/machine/abi.h"
#include "runtimes/go/pclntab.h"

/* A goroutine that is bound to a thread. */
struct go_bound {
    pid_t tid;
    struct address_range stack;
    uint64_t system_sp; /* where that thread last left its own stack */
};

struct go_code {
    struct code_source source;
    struct process *process;
    const struct arch *arch;
    const struct go_abi *abi;
    uint64_t address_mask;
    const struct instant *instant;  /* after the release */
    VECTOR(struct go_image) images; /* the program, its plugins, and libraries */
    VECTOR(struct go_bound) bound;
};

void go_code_init(struct go_code *code, struct process *process);
bool go_code_function_at(const struct go_code *code, uint64_t address,
                         struct go_function *function);
/* Whether the function around address has this name. */
bool go_code_is_in(const struct go_code *code, uint64_t address, const char *name);

/*
 * Where a frame of that size keeps its return address, from its sp. A call that does not push
 * leaves that to the callee, which puts it lowest in its frame, if it has one.
 */
static inline int64_t go_return_address_at(const struct go_code *code, int64_t size)
{
    return code->arch->call_pushes ? size : 0;
}
