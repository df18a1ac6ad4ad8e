/*
 * The pointers that a goroutine's stack keeps alive. Slots that are no longer in use still hold old
 * pointers, which would hide nearly every abandoned wait, so this reads the collector's own maps.
 */
#pragma once

#include "runtimes/go/code.h"
#include "runtimes/go/goroutine.h"

/* Set the first two. It remembers the maps that it has read. */
struct go_stack_reader {
    const struct go_code *code;
    const struct go_layout *layout;
    struct hash_map maps; /* by pc */
    struct arena arena;
    VECTOR(uint64_t) words; /* the result */
    VECTOR(uint64_t) stack;
    VECTOR(struct address_range) objects;
};

/*
 * Replaces `words`. Where the maps do not hold, as for a goroutine that runs, it gives all words
 * from `lowest` up. False if the stack cannot be read.
 */
bool go_read_live_words(struct go_stack_reader *reader, struct memory *memory,
                        const struct goroutine *goroutine, uint64_t lowest);
void go_stack_reader_free(struct go_stack_reader *reader);
