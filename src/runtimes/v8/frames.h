/* Turns the native frames that V8's interpreter and compilers make into JavaScript's. */
#pragma once

#include "runtimes/v8/code.h"
#include "tasks/task_walk.h"

/* In the stop: copies what says which function a frame is, since a new closure soon moves. */
void js_copy_functions(const struct v8_build *build, struct copier *copier);
/*
 * Right after the stop. A function that returns may be collected, and its remains then refer to
 * places that other objects have taken.
 */
void js_read_functions(struct v8_heap *heap, struct snapshot *snapshot);
/* In the final pass. Returns whether the thread has JavaScript frames. */
bool js_name_frames(struct v8_heap *heap, const struct module_set *modules, struct task_walk *walk,
                    const struct thread *thread);
