/* Which of the C library's functions a thread is blocked in. Exported names are enough. */
#pragma once

#include "diagnose/waits/scene.h"
#include "modules/libc.h"

enum lock_call {
    IN_FOREIGN_CODE, /* a runtime's own futex, whose words mean nothing to us */
    IN_UNNAMED_CODE, /* a stripped static program, which may be either */
    IN_LIBC,         /* in a function that is not exported */
    IN_INTERNAL_LOCK,
    IN_MUTEX,
    IN_RWLOCK,
    IN_JOIN,
    IN_CONDITION,
    IN_CONDITION_DESTROY,
    IN_SEMAPHORE,
    IN_BARRIER,
    IN_ONCE,
};

enum lock_call lock_call_of(struct scene *scene, size_t thread);
/* Whether the frame is in the C library, or in a program that has it linked in. */
bool frame_may_be_libc(const struct scene *scene, const struct report_frame *frame);
