#include "runtimes/hotspot/ownerless/exits.h"

#include "arch/syscalls.h"

static bool is_daemon(struct java_survey *survey, const struct surveyed_thread *thread)
{
    uint64_t object = java_thread_object(&survey->heap, thread->java);
    uint64_t holder = java_reference(&survey->heap, object, THREAD_HOLDER);
    return !object || java_follow_to_number(&survey->heap, holder ?: object, "daemon", 1);
}

/* As at a safepoint. It is at work, although it sleeps. */
static bool waits_for_jvm(const struct java_survey *survey, const struct surveyed_thread *thread)
{
    long call = thread->java->record.thread->syscall.number;
    return !thread->wait && syscall_info(survey->walk->reader->arch, call)->decoder == DECODE_FUTEX;
}

/* All hooks are started, and then joined one by one. */
static void observe_hook(struct java_survey *survey, const struct surveyed_thread *exiting)
{
    const struct java_blocker *blocker = &exiting->java->blocker;
    VECTOR_EACH (hook, &survey->threads)
        if (blocker->kind == BLOCKER_NOTIFY && hook->java->address == blocker->thread.native)
            observe_task(survey->walk->tasks->arena, &survey->walk->tasks->observed,
                         (struct observation){EXIT_IS_AWAITED, .is_owed = true,
                                              .evidence = "the JVM is running its shutdown hooks"},
                         hook->id);
}

void java_observe_exit(struct java_survey *survey)
{
    const struct surveyed_thread *launcher = NULL;
    VECTOR_EACH (thread, &survey->threads) {
        if (java_find_frame(survey, thread, LIST("java.lang.ApplicationShutdownHooks.runHooks"))) {
            observe_hook(survey, thread);
            return;
        }
        // Once `main` has returned, the launcher attaches its thread anew under this name.
        launcher = same_string(thread->java->name, "DestroyJavaVM") ? thread : launcher;
    }
    VECTOR_EACH (thread, &survey->threads)
        if (!launcher ||
            (thread != launcher && waits_for_jvm(survey, thread) && !is_daemon(survey, thread)))
            return;
    VECTOR_EACH (thread, &survey->threads)
        if (thread != launcher && !is_daemon(survey, thread))
            observe_task(survey->walk->tasks->arena, &survey->walk->tasks->observed,
                         (struct observation){EXIT_IS_AWAITED, .evidence = "main has returned"},
                         thread->id);
}
