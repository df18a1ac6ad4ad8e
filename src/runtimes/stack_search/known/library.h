/*
 * What one runtime adds to the general search: its name, and which of its contexts are alive.
 * Each is `const struct fiber_library NAME_library` in known/, with a row in library.c.
 */
#pragma once

#include "runtimes/runtime.h"
#include "runtimes/stack_search/machine/machine.h"

/* A saved context that unwinds well, with one of the words that point to it. */
struct candidate {
    const struct module_set *modules;
    struct memory *memory; /* the snapshot: RECORD_MARGIN bytes around the handle are in it */
    const struct switch_routine *routine;
    uint64_t handle; /* its address; 0 for a register */
    const struct trace *trace;
    bool calls_verified; /* no frame was reached by an indirect call */
    uint64_t landmark;   /* the runtime's landmark function, or 0 */
    uint64_t landmark_size;
    struct arena *arena;
};

struct verdict {
    enum {
        VERDICT_ALIVE,
        VERDICT_NOT_BY_THIS_HANDLE,
        VERDICT_FINISHED, /* whatever else points to it */
    } is;
    bool certain;
    enum fiber_state state;
    const char *name; /* static or in the arena; or NULL */
};

struct fiber_library {
    const char *name;
    /* An exported symbol that shows that it is loaded; NULL if its family of routines is enough. */
    const char *marker;
    unsigned families;         /* of the routines that its fibers park in */
    unsigned ignored_families; /* routines that it uses only in passing */
    bool has_own_routines;     /* those outside the marker's module are not its */
    const char *landmark;      /* an exported function that `judge` wants to know, or NULL */
    /* Whether a context that something points to is alive, unless `judge` says otherwise. */
    bool certain;
    /* Corrects a verdict that starts as alive and parked. May be NULL. */
    void (*judge)(const struct candidate *candidate, struct verdict *verdict);
};

struct loaded_library {
    const struct fiber_library *kind;
    const struct module *module; /* that has the marker, or NULL */
    struct symbol_match landmark;
};

struct loaded_libraries {
    VECTOR(struct loaded_library) list;
    bool some_marked; /* so the process can have fibers */
};

void loaded_libraries_find(struct loaded_libraries *libraries, const struct module_set *modules);
/* Whose routine or entry marker the code at address is. There always is one. */
const struct loaded_library *loaded_library_for(const struct loaded_libraries *libraries,
                                                enum switch_family family, uint64_t address);
