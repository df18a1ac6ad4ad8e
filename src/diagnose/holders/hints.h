/*
 * Where the last dump found the other ends of pipes and sockets. The next one looks there first,
 * and believes only what it finds again. All zeros has none, and the owner frees `list`.
 */
#pragma once

#include "base/vector.h"

#include <sys/types.h>

struct holder_hint {
    pid_t pid;
    int fd;
};

struct holder_hints {
    VECTOR(struct holder_hint) list;
};
