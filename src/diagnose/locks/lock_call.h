/* What a thread's frames say that its futex is part of. Exported names are enough. */
#pragma once

#include "diagnose/waits/process_dump.h"
#include "modules/libc.h"
#include "tasks/wait_forms.h"

enum lock_call {
    IN_FOREIGN_CODE, /* a runtime's own futex, whose words mean nothing to us */
    IN_UNNAMED_CODE, /* a stripped static program, which may be either */
    IN_LIBC,         /* in a function that is not exported */
    IN_INTERNAL_LOCK,
    IN_MUTEX,
    IN_RWLOCK,
    IN_JOIN,
    IN_CONDITION,
    IN_ONCE,
    IN_INITIALIZER,
    IN_OTHER_WAIT,
};

struct lock_frames {
    enum lock_call call;
    const struct wait_form *libc;    /* never NULL */
    const struct wait_form *library; /* that has called the C library, or NULL */
};

struct lock_frames lock_frames_of(struct process_dump *dump, size_t thread);
/* For a function of the C library, by its public name; or NULL. */
const struct wait_form *libc_form(const char *function);
/* Whether the frame is in the C library, or in a program that has it linked in. */
bool frame_may_be_libc(const struct process_dump *dump, const struct report_frame *frame);
