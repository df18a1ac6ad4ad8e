/* What a dump is asked to do. */
#pragma once

#include "capture/request.h"
#include "runtimes/runtime.h"

enum unwinder_choice { UNWINDER_LIBDW, UNWINDER_LIBUNWIND };

struct dump_options {
    struct capture_options capture;
    struct runtime_options runtimes;
    enum unwinder_choice unwinder;
    int64_t timeout;
    bool args;
    bool folds_libc; /* so its lines and inlined calls are not read */
    bool children;
    bool follow;                /* also dump the holders of what the tasks wait for */
    bool is_hung;               /* the caller knows that the first process does not get on */
    const char *debuginfo_path; /* or NULL */
    bool debuginfod;
    /* Shows one line of progress, or clears it given NULL. May be NULL. */
    void (*progress)(const char *line);
};
