/* What /proc says about threads while they run. capture_survey and its like are in capture.h. */
#pragma once

#include "target/target.h"

/* Fills in the name and state of the thread with thread->tid. False if it has ended. */
bool survey_thread(const struct target *target, struct thread *thread);
/* The same without the state, in two thirds of the time. */
bool survey_thread_name(const struct target *target, struct thread *thread);
/* A thread of which only the ID is known. */
struct thread unsurveyed_thread(pid_t tid);
