#include "diagnose/parties.h"

#include "report/describe.h"

#define MAX_SUMMARIZED 5

bool party_find(const struct report *report, const struct task_ref *ref, struct party *party)
{
    if (ref->process < 0 || (size_t)ref->process >= report->processes.count)
        return false;
    const struct report_process *process = &report->processes.items[ref->process];
    *party = (struct party){.process = process};
    int stack = NO_STACK;
    for (size_t i = 0; ref->fiber && !party->fiber && i < process->fibers.count; i++) {
        const struct task *fiber = &process->fibers.items[i];
        if (same_string(fiber->id, ref->fiber)) {
            *party = (struct party){process, .fiber = fiber, .wait = fiber->wait};
            stack = fiber->stack;
        }
    }
    for (size_t i = 0; !ref->fiber && !party->thread && i < process->threads.count; i++) {
        const struct report_thread *thread = &process->threads.items[i];
        if (thread->tid == ref->tid) {
            *party = (struct party){process, .thread = thread, .wait = thread->wait};
            stack = thread->stack;
        }
    }
    if (stack != NO_STACK)
        party->stack = &process->stacks.items[stack];
    return party->thread || party->fiber;
}

bool finding_lists_holder(const struct report *report, const struct finding *finding)
{
    struct party waiter;
    if (!same_string(finding->kind, "suspended_holder") || finding->task_count < 2 ||
        !party_find(report, finding->tasks, &waiter) || !waiter.wait || !waiter.wait->holder_count)
        return false;
    const struct holder *holder = waiter.wait->holders;
    const struct task_ref *last = &finding->tasks[finding->task_count - 1];
    return holder->pid == last->pid &&
           (holder->any_thread || holder->fiber || holder->tid == last->tid);
}

void describe_party(struct text *text, const struct party *party, bool with_process)
{
    const char *name = party->fiber ? party->fiber->name : party->thread->name;
    bool is_main = party->thread && party->thread->tid == party->process->pid;
    if (party->fiber)
        text_printf(text, "fiber %s", party->fiber->id);
    else
        text_printf(text, "%s%d", with_process && is_main ? "process " : "", party->thread->tid);
    if (name)
        text_printf(text, " \"%s\"", name);
    if (with_process && !is_main)
        text_printf(text, " of process %d", party->process->pid);
}

void describe_party_wait(struct text *text, const struct party *party)
{
    text_add(text, "is ");
    if (!party->wait || !party->wait->description) {
        text_add(text, "blocked");
        return;
    }
    text_add(text, party->wait->description);
    wait_describe_holders(text, party->wait, party->process->pid);
}

void describe_suspension(struct text *text, const struct party *party)
{
    enum thread_state state = party->thread ? party->thread->state : THREAD_STATE_UNKNOWN;
    if (state == THREAD_STOPPED) {
        text_add(text, "is stopped");
    } else if (state == THREAD_UNINTERRUPTIBLE) {
        text_add(text, "is in uninterruptible sleep");
        if (party->wait && party->wait->description)
            text_printf(text, ", %s", party->wait->description);
    } else {
        text_add(text, "is in a signal handler");
    }
}

static size_t count_processes(const struct finding *finding)
{
    struct hash_map seen = {0};
    for (size_t i = 0; i < finding->task_count; i++)
        hash_map_put(&seen, (uint64_t)finding->tasks[i].process, 1);
    size_t count = seen.count;
    hash_map_free(&seen);
    return count;
}

static bool finding_spans_processes(const struct finding *finding)
{
    return count_processes(finding) > 1;
}

void describe_cycle(struct text *text, const struct finding *finding)
{
    size_t fibers = 0, processes = count_processes(finding);
    for (size_t i = 0; i < finding->task_count; i++)
        fibers += finding->tasks[i].fiber != NULL;
    size_t threads = finding->task_count - fibers;
    if (finding->task_count == 1) {
        text_printf(text, "of a %s with itself", fibers ? "fiber" : "thread");
        return;
    }
    text_add(text, "between ");
    if (processes == finding->task_count) {
        describe_count(text, processes, "process", "processes");
        return;
    }
    if (threads)
        describe_count(text, threads, "thread", "threads");
    if (threads && fibers)
        text_add(text, " and ");
    if (fibers)
        describe_count(text, fibers, "fiber", "fibers");
    if (processes > 1)
        text_printf(text, " in %zu processes", processes);
}

static void add_heading(struct text *text, const struct finding *finding)
{
    if (!finding->certain)
        text_add(text, "possible ");
    if (same_string(finding->kind, "deadlock")) {
        text_add(text, "deadlock ");
        describe_cycle(text, finding);
    } else {
        text_add(text, same_string(finding->kind, "abandoned_lock") ? "abandoned lock"
                                                                    : "suspended holder");
    }
}

const char *summarize_finding(struct report *report, const struct finding *finding)
{
    AUTO_TEXT struct text text = {0};
    add_heading(&text, finding);
    bool with_process = finding_spans_processes(finding);
    size_t waiters = finding->task_count - finding_lists_holder(report, finding);
    for (size_t i = 0; i < finding->task_count; i++) {
        struct party party;
        if (i == MAX_SUMMARIZED && i < waiters)
            text_printf(&text, "; and %zu more", waiters - i);
        if ((i >= MAX_SUMMARIZED && i < waiters) || !party_find(report, &finding->tasks[i], &party))
            continue;
        text_add(&text, i ? "; " : ": ");
        describe_party(&text, &party, with_process);
        text_add_char(&text, ' ');
        if (i < waiters)
            describe_party_wait(&text, &party);
        else
            describe_suspension(&text, &party);
    }
    return arena_strdup(&report->arena, text.bytes);
}
