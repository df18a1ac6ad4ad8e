/* What a futex is part of, where the frames above the C library tell. */
#pragma once

#include "diagnose/waits/scene.h"

struct futex_user {
    const char *kind;
    const char *noun; /* completes "waiting on" */
    enum wait_class class;
};

/* NULL if no frame is known. */
const struct futex_user *futex_user_of(struct scene *scene, size_t thread);
