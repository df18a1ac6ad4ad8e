/* Turns the machine frames of a trace into Java's. */
#pragma once

#include "runtimes/hotspot/methods.h"

/* In words from an interpreted frame's frame pointer. */
enum { SLOT_CALLER_SP = -1, SLOT_LAST_SP = -2, SLOT_METHOD = -3 };

/* The word there, or 0. */
uint64_t java_frame_slot(struct memory *stack, uint64_t fp, int slot);
/* `registers` are those of the first frame, or NULL. Frames that are Java's already stay. */
void java_name_frames(struct jvm *jvm, struct trace *trace, struct memory *stack,
                      const struct registers *registers, struct stack_table *table);
/* The function of a frame that has been so turned, or NULL. */
const char *java_frame_function(const struct stack_table *table, const struct trace_frame *frame);
