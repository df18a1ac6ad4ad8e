/* A target with many situations, of which its first argument chooses one. */
#pragma once

#include "target.h"

#include <semaphore.h>
#include <signal.h>
#include <string.h>

struct scene {
    const char *name;
    void (*play)(void);
};

/* The second argument, or "". */
static const char *variant = "";

static inline int variant_is(const char *name)
{
    return strcmp(variant, name) == 0;
}

static inline __attribute__((noreturn)) void rest(void)
{
    for (;;)
        pause();
}

static inline void *rest_in_thread(void *unused)
{
    (void)unused;
    rest();
}

static inline void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) {
    }
}

static inline void handle(int signal_number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    CHECK(sigaction(signal_number, &action, NULL) == 0);
}

/* A scene that blocks its main thread says `ready` itself. */
static inline int play_scene(const struct scene *scenes, int argc, char **argv)
{
    CHECK(argc > 1);
    if (argc > 2)
        variant = argv[2];
    while (scenes->name && strcmp(scenes->name, argv[1]) != 0)
        scenes++;
    CHECK(scenes->name);
    scenes->play();
    say_ready();
    rest();
}
