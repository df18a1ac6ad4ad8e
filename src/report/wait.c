#include "report/wait.h"

#define MAX_HOLDERS_NAMED 4

void holder_describe(struct text *text, const struct holder *holder, pid_t pid)
{
    bool foreign = holder->pid != pid;
    if (holder->fiber)
        text_printf(text, "fiber %s", holder->fiber);
    else if (holder->any_thread && !foreign)
        text_add(text, "this process");
    else if (holder->any_thread || (foreign && holder->tid == holder->pid))
        text_printf(text, "process %d", holder->pid);
    else if (!holder->tid)
        text_add(text, "a thread");
    else if (foreign)
        text_printf(text, "%d of process %d", holder->tid, holder->pid);
    else
        text_printf(text, "%d", holder->tid);

    if (foreign && holder->command)
        text_printf(text, " (%s)", holder->command);
    if (holder->exited)
        text_add(text, " (exited)");
    else if (holder->stopped)
        text_add(text, " (stopped)");
    else if (holder->uninterruptible)
        text_add(text, " (uninterruptible)");
}

static const char *introduction(const struct wait *wait)
{
    if (wait->class == WAIT_PEER)
        return ", other end in ";
    if (wait->class != WAIT_LOCK)
        return ": ";
    // The kernel names those who have a file lock, and only the list may be incomplete.
    return wait->certain || wait->holders->any_thread ? ", held by " : ", probably held by ";
}

void wait_describe_holders(struct text *text, const struct wait *wait, pid_t pid)
{
    size_t named = MIN(wait->holder_count, MAX_HOLDERS_NAMED);
    for (size_t i = 0; i < named; i++) {
        if (!i && wait->relation)
            text_printf(text, ", %s ", wait->relation);
        else
            text_add(text, !i ? introduction(wait) : i + 1 == wait->holder_count ? " and " : ", ");
        holder_describe(text, &wait->holders[i], pid);
    }
    if (named < wait->holder_count)
        text_printf(text, " and %zu more", wait->holder_count - named);
}
