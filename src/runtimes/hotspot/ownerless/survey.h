/* What the files of this folder share: the threads as they were listed, and the heap as it is. */
#pragma once

#include "runtimes/hotspot/named_fields.h"
#include "runtimes/hotspot/threads.h"

struct surveyed_thread {
    const struct java_thread *java;
    struct task_id id;
    const struct trace *trace;
    struct wait *wait; /* or NULL */
    bool runs_program; /* some frame is not the Java library's */
    size_t full_pool;  /* that it works for: an observation's index, plus 1; or 0 */
};

struct java_survey {
    struct jvm *jvm;
    struct task_walk *walk;
    struct page_cache cache;
    struct java_heap heap;
    VECTOR(struct surveyed_thread) threads;
};

void java_survey_init(struct java_survey *survey, const struct java_model *model,
                      struct task_walk *walk, const struct java_threads *threads);
void java_survey_free(struct java_survey *survey);

/* The thread's innermost frame whose function matches one of the patterns, or NULL. */
const struct trace_frame *java_find_frame(const struct java_survey *survey,
                                          const struct surveyed_thread *thread,
                                          const char *const *patterns);
/*
 * The first object of such a class in the slots of that frame and of its nearest callers, for which
 * `link` leads to `target`; or 0. `link` is a path, or NULL for any object.
 */
uint64_t java_find_in_frame(struct java_heap *heap, const struct surveyed_thread *thread,
                            const struct trace_frame *frame, const char *const *classes,
                            const char *link, uint64_t target);
/* From where its Java frames begin to its stack's base. */
struct address_range java_frames_of(const struct surveyed_thread *thread);
struct observation *java_survey_observe(struct java_survey *survey, struct observation seen);
