/* What differs between Go's architectures. From src/runtime/asm_*.s and traceback.go. */
#pragma once

#include "arch/arch.h"

struct go_abi {
    unsigned first_argument, closure; /* registers */
    /* In the frame that asmcgocall makes on the thread's own stack. */
    unsigned cgo_goroutine_at, cgo_depth_at;
    unsigned earlier_callback_at; /* in cgocallback's frame there: the sp of the one before */
    /* Below a frame that a signal has made call a function: room for its link register. */
    unsigned injected_room;
    unsigned largest_bare_frame; /* a larger one has a map of its locals */
    const char *own_frame;       /* a function whose frame is not as the tables say; or NULL */
    unsigned widest_cache_line;  /* that any release pads to */
};

extern const struct go_abi go_abi_x86_64, go_abi_aarch64;

/* NULL for any other architecture. */
static inline const struct go_abi *go_abi_for(const struct arch *arch)
{
    return BY_MACHINE(arch, &go_abi_x86_64, &go_abi_aarch64);
}
