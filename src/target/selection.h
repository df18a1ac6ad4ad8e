/* Choosing processes by something else than their IDs. Each appends those that are alive now. */
#pragma once

#include "base/error.h"
#include "target/proc.h"

enum selector_kind { SELECT_NAME, SELECT_CGROUP, SELECT_UNIT };

struct selector {
    enum selector_kind kind;
    const char *value;
};

/* Never this process, nor a kernel thread. ERROR_GONE if there is none. */
MUST_CHECK struct error *select_processes(struct selector selector, struct tids *pids);
