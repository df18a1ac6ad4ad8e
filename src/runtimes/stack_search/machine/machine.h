/*
 * How stacks are switched on one architecture.
 *
 * Whatever the routine, a parked fiber leaves two marks. On its stack is the return address of its
 * call to the routine: the *slot*. Somewhere else is its saved stack pointer: the *handle*. Its
 * registers are next to one or the other, and what surrounds the handle is the *record*.
 */
#pragma once

#include "arch/arch.h"

enum switch_family {
    FAMILY_OTHER = 1 << 0,
    FAMILY_UCONTEXT = 1 << 1,
    FAMILY_FCONTEXT = 1 << 2,
    FAMILY_ON_STACK = 1 << 3,
    FAMILY_SETJMP = 1 << 4,
};

struct saved_place {
    enum { PLACE_NONE, PLACE_STACK, PLACE_RECORD } in;
    int32_t offset; /* from the handle's value, or from its address */
    bool mangled;   /* with glibc's pointer guard */
};

enum context_kind {
    CONTEXT_SWITCHED,  /* one call saved it and left */
    CONTEXT_JUMPED,    /* its function saved it with one call and left with another */
    CONTEXT_UNSTARTED, /* the slot holds the entry marker, and the record the first pc */
};

struct context_layout {
    enum context_kind kind;
    int32_t slot_from_handle;
    bool handle_mangled;
    struct saved_place pc; /* a copy in the record, if there is one */
    struct saved_place saved[MAX_REGISTERS];
    /* If not 0: the record's word at this offset points to the other. */
    int32_t self_pointer_at;
    int32_t self_pointer_to;
    int32_t above_slot; /* bytes to the caller's sp from the slot's end, or from the saved sp */
    /* If not 0: the slot is at this offset in the record, and nothing on the stack marks it. */
    int32_t slot_in_record;
    int32_t stack_start_at; /* if not 0: the record has its stack's lowest address there */
};

#define LONGEST_SWITCH 640
#define MAX_SWITCH_STEPS 96

struct switch_routine {
    uint64_t start;
    enum switch_family family;
    struct context_layout layout;
    bool calls_on_top; /* it runs a function on the new stack instead of returning there */

    /* The frame before each instruction, for a thread that was stopped in the routine. */
    size_t size;
    size_t step_count;
    struct switch_step {
        uint16_t offset;
        int16_t cfa_from_sp;
        bool switched;    /* sp is on the new stack already */
        uint32_t foreign; /* a bit for each saved register that holds the other stack's value */
    } steps[MAX_SWITCH_STEPS];
};

struct code_pattern {
    const char *bytes;
    size_t size;
    const char *mask; /* of the bits that count; NULL if all do */
};

#define CODE_PATTERN(literal)                                                                      \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }

/* Gives a family to a routine that starts so. Routines without a row are of FAMILY_OTHER. */
struct known_switch {
    struct code_pattern start;
    enum switch_family family;
};

/* A library function that leaves a context which another one saved, or whose code says too little.
 */
struct known_jump {
    const char *symbol;
    enum switch_family family;
    const struct context_layout *layout;
    struct code_pattern start; /* for a static program; or none */
    bool has_false_rules;      /* its CFI does not follow the switch */
};

/* The code that a fiber's first function would return to. */
struct known_entry {
    struct code_pattern start;
    enum switch_family family;
    const struct context_layout *unstarted; /* or NULL */
    bool is_common;                         /* code may also start so where a call returns */
};

/* An instruction on the way into a fiber's first function, which has no unwind rule. */
struct known_trampoline {
    struct code_pattern start;
    int cfa_from_sp;
    unsigned marker_register; /* holds the entry marker */
};

struct jump {
    struct call_site to; /* CALL_NONE at the end of the code */
    size_t next;         /* where to look for the next */
    bool is_call;
};

/* Each list ends with a row of zeros. */
struct switch_machine {
    const struct known_switch *switches;
    const struct known_jump *jumps;
    const struct known_entry *entries;
    const struct known_trampoline *trampolines;
    struct code_pattern landing_pads[2]; /* one may stand before any of these patterns */
    struct code_pattern system_call;
    unsigned after_clone; /* a thread's last frame is at most so far beyond its system call */

    /* Works out the layout, if code starts with a routine that switches stacks. */
    bool (*decode_switch)(struct span code, struct switch_routine *routine);
    /* Whether such a routine is anywhere in code. */
    bool (*contains_switch)(struct span code);
    /* The first bytes from `offset` on that could be a jump or a call to a fixed place. Some are
     * not. */
    struct jump (*next_jump)(struct span code, size_t offset);

    /* glibc stores rotate_left(pointer ^ guard, this). */
    unsigned mangle_rotation;
};

extern const struct switch_machine switch_machine_x86_64, switch_machine_aarch64;

/* NULL if there is no table for it. */
const struct switch_machine *switch_machine_for(const struct arch *arch);
bool code_starts_with(const struct switch_machine *machine, struct span code,
                      struct code_pattern pattern);
