#include "report/redact/sentences.h"

#define MAX_TASKS_NAMED 8

const char *redacted_description(struct arena *arena, const struct wait *wait)
{
    if (same_string(wait->kind, "join"))
        return "waiting to join a thread";
    if (wait->class != WAIT_LOCK && !wait->address && wait->syscall)
        return wait->object ? arena_printf(arena, "in %s(%s)", wait->syscall, wait->object)
                            : arena_printf(arena, "in %s", wait->syscall);
    // Idle workers that each have an event of their own should still read alike.
    struct wait shown = *wait;
    shown.address = wait->class == WAIT_LOCK ? wait->address : 0;
    return wait_plain_description(arena, &shown);
}

static void summarize(struct text *text, const struct finding *finding)
{
    if (same_string(finding->kind, "deadlock"))
        text_add(text, "each waits for another: ");
    else if (same_string(finding->kind, "abandoned_lock"))
        text_add(text, "waiting for a lock whose owner has exited: ");
    else if (same_string(finding->kind, "suspended_holder"))
        text_add(text, "a lock's holder cannot go on, and others wait for it: ");
    else if (same_string(finding->kind, "pileup"))
        text_printf(text, "%zu tasks wait for a lock that is held by ", finding->blocked_count);
    else if (same_string(finding->kind, "chain"))
        text_add(text, "each waits for the next: ");
    if (finding->motion) {
        text_add(text, same_string(finding->motion, "spinning") ? "running" : "asleep");
        text_add(text, " in the same place for ");
        text_add_duration(text, finding->duration);
        text_add(text, ": ");
    }
    for (size_t i = 0; i < MIN(finding->task_count, MAX_TASKS_NAMED); i++) {
        const struct task_ref *task = &finding->tasks[i];
        if (task->fiber)
            text_printf(text, "%sfiber %s", i ? ", " : "", task->fiber);
        else
            text_printf(text, "%sthread %d", i ? ", " : "", task->tid);
    }
    if (finding->task_count > MAX_TASKS_NAMED)
        text_printf(text, " and %zu more", finding->task_count - MAX_TASKS_NAMED);
}

const char *redacted_summary(struct arena *arena, const struct finding *finding)
{
    AUTO_TEXT struct text summary = {0};
    summarize(&summary, finding);
    return arena_strdup(arena, text_string(&summary));
}

void redact_warnings(struct warnings *warnings)
{
    static const char *const harmless[] = {"stack_incomplete", "no_registers",  "idle_tasks",
                                           "more_stuck_tasks", "more_findings", NULL};
    struct warnings redacted = {0};
    VECTOR_EACH (warning, &warnings->list) {
        bool keep = string_in(warning->code, harmless);
        if (!same_string(warning->code, "redacted"))
            warnings_add(&redacted, warning->effect, warning->code, "%s%s",
                         keep ? warning->message : warning->code,
                         keep ? "" : " (details redacted)");
    }
    warnings_free(warnings);
    *warnings = redacted;
}
