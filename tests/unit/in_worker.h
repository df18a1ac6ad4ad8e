/* Runs a test's body as stackdump runs a dump: in a worker, and again after each ban. */
#pragma once

#include "base/clock.h"
#include "base/guard.h"
#include "unit.h"

#include <stdlib.h>

static inline void run_in_worker(void (*body)(void))
{
    int status = guard_fork();
    if (status == IN_WORKER) {
        // A failed assertion must end the worker, and not go on to the next test in it.
        setenv("CMOCKA_TEST_ABORT", "1", true);
        guard_begin(NO_DEADLINE / 2);
        body();
        guard_end();
        _exit(0);
    }
    assert_int_equal(status, 0);
}

#define WORKER_TEST(name)                                                                          \
    static void name##_body(void);                                                                 \
    UNIT_TEST(name)                                                                                \
    {                                                                                              \
        run_in_worker(name##_body);                                                                \
    }                                                                                              \
    static void name##_body(void)
