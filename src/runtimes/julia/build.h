/* One build of Julia: where its variables are, and how its C structs are laid out. */
#pragma once

#include "remote/record.h"
#include "runtimes/runtime.h"

enum julia_member {
#define FIELD FIELD_NAME
#include "runtimes/julia/fields.def"
    JULIA_MEMBER_COUNT,
};

enum julia_feature { JULIA_HEAP = 1, JULIA_INTERPRETER };

/* A value follows a header word: its type's address or small tag, and 4 bits of the collector's. */
#define JULIA_HEADER_SIZE 8
#define JULIA_TAG_MASK (~UINT64_C(15))
#define JULIA_SMALL_TAGS 64
#define JULIA_TAG_STEP 16

struct julia_build {
    struct module *internal; /* libjulia-internal */
    struct layout layout;

    uint64_t small_types[JULIA_SMALL_TAGS];
    uint64_t task_tag;
    uint64_t nothing;
    uint64_t base_module;
    uint64_t tls_offset; /* from the thread pointer to the pointer to the current task's gcstack */

    /* The addresses of variables. All but the first are 0 in a build without a symbol table. */
    uint64_t thread_count;
    uint64_t all_thread_states;
    uint64_t gc_running;
    uint64_t gc_counters;

    struct symbol_match scheduler_loop;
    struct symbol_match switch_routine;
};

/*
 * Completes a runtime whose `internal` is set. False if tasks cannot be listed, with a warning
 * unless that is because Julia has not started yet.
 */
bool julia_build_read(struct julia_build *build, struct process *process);

void julia_warn_unknown_layout(const struct julia_build *build, struct warnings *warnings,
                               const char *why);

static inline uint64_t julia_get(const struct julia_build *build, enum julia_member member,
                                 struct span record)
{
    return place_value(build->layout.at[member], record);
}

/* The same for the record at an address. 0 if it cannot be read. */
static inline uint64_t julia_read(const struct julia_build *build, enum julia_member member,
                                  struct memory *memory, uint64_t record)
{
    return remote_get(&(struct remote){&build->layout, memory}, record, member);
}

static inline bool symbol_holds(struct symbol_match symbol, uint64_t address)
{
    return address - symbol.address < symbol.size;
}
