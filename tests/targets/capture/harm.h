/* For targets that count what a dump has done to them, and answer each line of input with that. */
#pragma once

#include "target.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>

static atomic_long harm;

static inline void *answer_with_harm(void *unused)
{
    // Signals are for the threads under test.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    say_ready();
    for (char line[16]; fgets(line, sizeof(line), stdin); fflush(stdout))
        printf("%ld\n", atomic_exchange(&harm, 0));
    exit(0);
    return unused;
}

static inline void start_answering(void)
{
    start_thread("answer", answer_with_harm, NULL);
}

static inline int is(const char *word, const char *wanted)
{
    return strcmp(word, wanted) == 0;
}

/* Returns whether this is the child, which ends with us. */
static inline int fork_helper(void)
{
    if (fork() != 0)
        return 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return 1;
}
