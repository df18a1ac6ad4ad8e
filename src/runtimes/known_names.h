/* What the runtimes say about the names in a report. None needs to be running. NULL is no name. */
#pragma once

#include "runtimes/runtime.h"

/* A fiber's runtime or a frame's origin that we chose, and not the target. */
bool is_runtime_label(const char *label);
/* The same for a kind of wait, of a task of that runtime. */
bool is_runtime_wait_label(const char *runtime, const char *kind);
bool is_runtime_module(const char *path);
/* A frame of a runtime itself, or of its standard library. */
bool is_runtime_frame(const struct frame_names *frame);
/* Of code that a runtime links into every program. */
bool is_system_frame(const struct frame_names *frame);
struct package package_of_frame(const struct frame_names *frame);
/* "goroutine", "task"… or else "fiber". An "s" makes the plural. */
const char *fiber_noun(const char *runtime);
/* One that stands for script frames, where those are not known. */
bool is_script_runner(const struct frame_names *frame);
bool is_collector_frame(const struct frame_names *frame);
bool is_public_runtime_frame(const struct frame_names *frame);

/* For an interpreter whose script frames were read. A core keeps all: it may have crashed there. */
void process_note_script(const struct process *process, struct module *interpreter);
