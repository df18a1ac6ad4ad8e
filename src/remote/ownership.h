/*
 * Which task has an object for itself, as one has a connection that it has borrowed. It searches
 * from all tasks' stacks at once, and goes no further where two meet: what they share is nobody's.
 */
#pragma once

#include "remote/marking.h"

struct ownership;

/* The graph's `visit` sees each object that some task has seemed to have for itself. */
struct ownership *ownership_new(const struct object_graph *graph);
/* An owner is any number but 0. */
void ownership_add_frames(struct ownership *search, uint64_t owner, struct address_range frames);
void ownership_add_root(struct ownership *search, uint64_t owner, uint64_t pointer);
/* For the graph's `visit`: a reference that the object has outside its own bytes. */
void ownership_add_reference(struct ownership *search, uint64_t pointer);
/* False if it gave up, since there is too much or time ran out. */
bool ownership_run(struct ownership *search);
/* 0 if no task leads to it, or only by way of something shared. */
uint64_t ownership_owner(const struct ownership *search, uint64_t object);
void ownership_free(struct ownership *search);
