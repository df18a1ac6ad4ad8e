/*
 * Finds the objects that some roots lead to, as a collector does, but from outside. Any word that
 * could be a reference counts as one. It keeps two bits for each word of the parts that it reaches.
 */
#pragma once

#include "remote/ranges.h"
#include "snapshot/snapshot.h"
#include "target/target.h"

#define OBJECT_HEAD_SIZE 32

/* Offsets in an object. */
struct object_part {
    uint64_t start, end;
};

struct object_graph {
    struct target *target;
    const struct ranges *memory; /* all that may be read */
    int64_t deadline;
    /* A reference has `width` bytes, and a tag added. One of 4 bytes is scaled from a base. */
    unsigned width, tag, shift;
    uint64_t base;
    /*
     * Called once for each address that is reached, with the bytes there. Says where its references
     * are: nowhere, if it is no object.
     */
    struct object_part (*visit)(void *context, uint64_t object,
                                const uint8_t head[OBJECT_HEAD_SIZE]);
    void *context;
};

struct marking;

struct marking *marking_new(const struct object_graph *graph);
/* Any address may be given. */
void marking_add_root(struct marking *marking, uint64_t object);
/* Adds each reference among these bytes, such as a stack's. */
void marking_add_roots(struct marking *marking, struct span bytes);
/* Adds its registers, and the part of its stack that was in use, as that is now. */
void marking_add_stack(struct marking *marking, const struct thread *thread, struct span stack);
/* Visits all that the roots so far lead to. False if time ran out. */
bool marking_run(struct marking *marking);
bool marking_has(struct marking *marking, uint64_t object);
void marking_free(struct marking *marking);
