/* The C++20 coroutines of a program, known by the functions that gcc and clang make for each. */
#pragma once

#include "modules/module.h"
#include "unwind/stack_table.h"

#define CXX_LABEL "c++"

struct coroutine_kind {
    struct module *module;
    const char *symbol; /* of the function that resumes it */
    struct address_range code;
    bool is_gccs;
    /* Read on first use. */
    bool has_index;
    uint32_t index_offset; /* in a frame, of the number of the place where it has stopped; or 0 */
};

struct coroutine_kinds {
    struct hash_map by_resume; /* the address of that function */
    struct hash_map homes, frames;
    struct arena arena;
};

enum frame_home { NO_FRAME, OWN_BLOCK, IN_CALLER };

bool module_may_have_coroutines(struct module *module);
void coroutine_kinds_add(struct coroutine_kinds *kinds, struct module *module);
void coroutine_kinds_free(struct coroutine_kinds *kinds);

/* By a frame's second word, which is the function that destroys it. */
enum frame_home coroutine_home(struct coroutine_kinds *kinds, const struct coroutine_kind *kind,
                               uint64_t destroy);
/* Whether a symbol of the kind's module is any of its functions. */
bool coroutine_owns(const struct coroutine_kind *kind, const char *symbol);
/* Where it has stopped. It has no line unless the code leaves no doubt. NULL if it is gone. */
const struct logical_frame *coroutine_place(struct coroutine_kinds *kinds,
                                            struct coroutine_kind *kind, struct memory *memory,
                                            uint64_t frame);
