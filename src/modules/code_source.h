/*
 * Whoever knows about a range of code: how to unwind through it and what it is called. The ELF
 * modules are one source. A runtime adds its own, for JIT code, switch routines or its own tables.
 */
#pragma once

#include "arch/registers.h"
#include "base/arena.h"
#include "base/vector.h"
#include "snapshot/memory.h"

#include <elfutils/libdw.h>

struct module;

/* How a frame was reached. */
enum frame_via { VIA_REGISTERS, VIA_CFI, VIA_FRAME_POINTER, VIA_RUNTIME, VIA_INFERRED };

enum location_kind {
    LOCATION_UNDEFINED,
    LOCATION_AT_CFA,           /* saved at CFA + offset */
    LOCATION_CFA_PLUS,         /* is CFA + offset */
    LOCATION_REGISTER_PLUS,    /* is the register `base` + offset */
    LOCATION_AT_EXPRESSION,    /* saved where the expression points */
    LOCATION_VALUE_EXPRESSION, /* is the expression's value */
};

struct location {
    enum location_kind kind;
    unsigned base;
    int64_t offset;
    const Dwarf_Op *ops;
    size_t op_count;
};

enum rule_kind {
    RULE_LOCATIONS,     /* the fields of unwind_rule say where everything is */
    RULE_FRAME_POINTER, /* code that is known to keep a frame pointer chain */
    RULE_OUTERMOST,     /* this frame is shown, and has no caller */
    RULE_CUSTOM,        /* the source's `step` does it */
};

/* How to get from a frame to its caller. The caller's sp is the CFA unless `saved` lists it. */
struct unwind_rule {
    enum rule_kind kind;
    enum frame_via via; /* for the caller's frame */
    bool signal_frame;  /* the caller was interrupted, perhaps on another stack */
    struct location cfa;
    struct location return_address;
    /* Callee-saved registers that are not listed keep their values; others become unknown. */
    const struct saved_register {
        unsigned number;
        struct location location;
    } * saved;
    size_t saved_count;
};

/* A custom rule has a CFA only for code that has no frame, even while it calls something else. */
static inline bool rule_is_frameless(const struct unwind_rule *rule)
{
    return rule->kind == RULE_CUSTOM && rule->cfa.kind == LOCATION_REGISTER_PLUS;
}

/* One frame, while a stack is walked. */
struct cursor {
    struct registers registers;
    bool exact_pc; /* an interrupted instruction, not a return address */
    enum frame_via via;
    bool switched_stack; /* this frame is on another stack than its callee, so sp may have fallen */
};

/* STEP_LOST: there is a caller, but the stack does not say which, so any guess would be wrong. */
enum step { STEP_DONE, STEP_OUTERMOST, STEP_NO_RULE, STEP_UNREADABLE, STEP_LOST };

struct code_name {
    const char *function; /* NULL if unknown */
    const char *file;     /* NULL if unknown */
    unsigned line;        /* 0 if unknown */
    unsigned column;
    bool plumbing; /* a runtime's dispatch frame, which the text report folds away */
};

/* What an address is called. The strings are in `arena`, or else outlive the dump. */
struct code_names {
    struct arena *arena;
    VECTOR(struct code_name) chain; /* innermost first; all but the last are inlined */
    const char *symbol;             /* the ELF symbol, as it stands in the table; or NULL */
    /* For code outside the ELF modules, and managed code: the runtime, or else the mapping. */
    const char *origin;
    const char *assembly; /* the managed library, or NULL */
};

/*
 * Any operation may be NULL. `address` is inside the instruction in question: a return address has
 * had 1 taken off. Answers are cached for the dump, so they must depend on the arguments alone.
 */
struct code_source {
    /* Whether a return to pc (not adjusted) marks the base of a fiber. Asked before any rule. */
    bool (*is_entry)(struct code_source *self, uint64_t pc);
    /* False leaves the address to the next source. What the rule points to goes in arena. */
    bool (*rule)(struct code_source *self, uint64_t address, bool exact_pc, struct arena *arena,
                 struct unwind_rule *rule);
    /* For RULE_CUSTOM: moves the cursor to the caller, reading stacks through `stack`. */
    enum step (*step)(struct code_source *self, struct memory *stack, struct cursor *cursor);
    /* False leaves the address to the next source; it may still have set names->origin. */
    bool (*name)(struct code_source *self, uint64_t address, struct code_names *names);
    /* Called on every source once an address is named, to tidy or mark the result. */
    void (*refine)(struct code_source *self, uint64_t address, struct code_names *names);
};

/* The runtimes' sources in the order in which they are asked, all before the modules. Borrowed. */
struct code_sources {
    VECTOR(struct code_source *) list;
};
