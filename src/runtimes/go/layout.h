/*
 * Where the runtime keeps its goroutines, and how their records are laid out. It all comes from
 * the program: offsets from its reflection data, and addresses from the code that uses them.
 */
#pragma once

#include "remote/record.h"
#include "runtimes/go/references.h"

enum go_field {
#define FIELD FIELD_NAME
#include "runtimes/go/fields.def"
    GO_FIELD_COUNT,
};

struct go_layout {
    struct layout fields;
    size_t goroutine_size;       /* how much is needed of a goroutine's record, a g */
    size_t machine_size;         /* and of a thread's, an m */
    const struct module *module; /* that has the runtime */
    unsigned earlier_runtimes;   /* in the process; the caller sets it */
    uint64_t all_goroutines;     /* a slice of pointers */
    uint64_t all_machines;       /* points to the first */
    const struct go_image *image;
    uint64_t wait_reasons; /* an array of strings, or 0 */
};

struct go_slice {
    uint64_t items, count, capacity;
};

/* NULL, or what could not be found. */
const char *go_layout_find(const struct process *process, const struct go_image *image,
                           struct go_layout *layout);
/* Appends what may be the table of all semaphores' waiters. This takes some milliseconds. */
void go_find_semaphores(const struct go_layout *layout, struct go_references *candidates);
/* The list of all goroutines. False if it is unreadable or makes no sense. */
bool go_read_list(const struct go_layout *layout, struct memory *memory, struct go_slice *list);
/* The runtime's words for a wait reason, in arena; or NULL. */
const char *go_wait_reason(const struct go_layout *layout, struct memory *live, uint8_t reason,
                           struct arena *arena);
