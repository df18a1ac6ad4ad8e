/*
 * Finds the objects that some roots lead to, as a collector does, but from outside. Any word that
 * could be a reference counts as one. It keeps three bits for each word of the parts that it
 * reaches.
 */
#pragma once

#include "remote/ranges.h"
#include "snapshot/snapshot.h"

#define OBJECT_HEAD_SIZE 32
#define WITHOUT_REFERENCES 1

/* Offsets in an object. */
struct object_part {
    uint64_t start, end;
};

struct object_graph {
    struct memory *source;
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
    /*
     * For a heap whose pointers may lead into an object: the object's address, or 0. With
     * WITHOUT_REFERENCES added, it is marked and not visited. Optional.
     */
    uint64_t (*resolve)(void *context, uint64_t pointer);
};

struct marking;

struct marking *marking_new(const struct object_graph *graph);
/* Any address may be given. */
void marking_add_root(struct marking *marking, uint64_t object);
/* Adds each reference among these bytes, such as a stack's. */
void marking_add_roots(struct marking *marking, struct span bytes);
/* The same for the frames of a stack, whose references may be wide where others are narrow. */
void marking_add_frames(struct marking *marking, struct span bytes);
/* The same for frames that have yet to be read. False if they cannot be. */
bool marking_read_frames(struct marking *marking, struct address_range frames);
/* Adds its registers, and the part of its stack that was in use, as that is now. */
void marking_add_stack(struct marking *marking, const struct thread *thread, struct span stack);
/* Visits all that the roots so far lead to. False if time ran out. */
bool marking_run(struct marking *marking);
/* The same, but returns early with a watched object that has been reached. Else gives 0. */
bool marking_run_to_watched(struct marking *marking, uint64_t *reached);
/* These three take an object's own address. One that is left out is not visited when it is reached.
 */
void marking_leave_out(struct marking *marking, uint64_t object);
/* Undoes that, and adds it as a root. */
void marking_let_in(struct marking *marking, uint64_t object);
/* It counts as not yet reached. False if it lies where nothing can be. */
bool marking_watch(struct marking *marking, uint64_t object);
bool marking_has(struct marking *marking, uint64_t object);
void marking_free(struct marking *marking);
