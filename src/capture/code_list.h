/* The files' code that was mapped at some moment, to be held against the maps of another. */
#pragma once

#include "snapshot/maps.h"

struct file_code {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode;
};

/* All zeros is empty, and the owner frees `list`. */
struct code_list {
    VECTOR(struct file_code) list;
};

struct code_list code_list_of(const struct maps *maps);
/* Takes out what it is mapped over. */
void code_list_add(struct code_list *codes, struct file_code code);
/* Whether the maps have all of it, apart from what `newer` is mapped over. That may be NULL. */
bool code_list_is_in(const struct code_list *codes, const struct code_list *newer,
                     const struct maps *maps);
