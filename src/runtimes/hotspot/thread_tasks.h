/* Gives the threads their Java names, frames and waits, and adds the virtual threads on them. */
#pragma once

#include "runtimes/hotspot/waits.h"

/* From the running process. */
void java_read_names(const struct java_model *model, struct task_walk *walk,
                     struct java_threads *threads);
/* Names its frames, and sets is_carrier. */
void java_settle_trace(struct jvm *jvm, struct task_walk *walk, struct java_thread *thread);
void java_add_thread(struct java_owners *owners, const struct java_thread *thread);
