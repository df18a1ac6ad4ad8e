#include "diagnose/parties.h"

#include "report/describe.h"
#include "report/frame_roles.h"

#include <inttypes.h>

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
    const char *name = party->fiber ? party->fiber->name : thread_name(party->thread);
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
        bool runs = party->thread ? party->thread->state == THREAD_RUNNING
                                  : party->fiber->state == FIBER_RUNNING;
        text_add(text, runs ? "running" : "blocked");
        return;
    }
    text_add(text, party->wait->description);
    wait_describe_holders(text, party->wait, party->process->pid);
}

void describe_suspension(struct text *text, const struct party *party)
{
    enum thread_state state = party->thread ? party->thread->state : THREAD_STATE_UNKNOWN;
    if (state == THREAD_STOPPED) {
        text_add(text, "is ");
        describe_stop(text, party->process);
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

static void describe_cycle(struct text *text, const struct finding *finding)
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

static bool is_standstill(const struct report *report, const struct finding *finding)
{
    struct party party;
    for (size_t i = 0; i < MIN(finding->task_count, MAX_SUMMARIZED); i++)
        if (party_find(report, &finding->tasks[i], &party) && party.wait &&
            !party.wait->holder_count)
            return true;
    return false;
}

void describe_finding_subtitle(struct text *text, const struct report *report,
                               const struct finding *finding)
{
    if (same_string(finding->kind, "abandoned_lock")) {
        text_add(text, ": its owner is gone");
    } else if (same_string(finding->kind, "chain")) {
        text_add(text, ": each waits for the next");
    } else if (same_string(finding->kind, "deadlock") && is_standstill(report, finding)) {
        text_add(text, ": no thread is left that could end the wait");
    } else if (same_string(finding->kind, "deadlock")) {
        text_add_char(text, ' ');
        describe_cycle(text, finding);
    }
}

static void add_heading(struct text *text, const struct report *report,
                        const struct finding *finding)
{
    bool is_deadlock = same_string(finding->kind, "deadlock"),
         is_chain = same_string(finding->kind, "chain");
    text_add(text, finding->certain || is_chain ? "" : "possible ");
    text_add(text, is_deadlock || is_chain                        ? finding->kind
                   : same_string(finding->kind, "abandoned_lock") ? "abandoned lock"
                                                                  : "suspended holder");
    if (is_deadlock)
        describe_finding_subtitle(text, report, finding);
}

static struct source_place place_of(const struct party *party)
{
    if (party->thread && party->thread->loops_in.function)
        return party->thread->loops_in;
    const struct report_frame *own =
        party->stack ? first_own_frame(party->stack, party->stack->frames.items) : NULL;
    return own ? (struct source_place){own->function, own->file, own->line}
               : (struct source_place){0};
}

static void summarize_pileup(struct text *text, const struct report *report,
                             const struct finding *finding)
{
    struct party waiter, holder;
    if (!party_find(report, finding->blocked, &waiter) ||
        !party_find(report, finding->tasks, &holder))
        return;
    describe_count(text, finding->blocked_count, waiter.fiber ? "fiber waits" : "thread waits",
                   waiter.fiber ? "fibers wait" : "threads wait");
    if (waiter.wait->object)
        text_printf(text, " for %s", waiter.wait->object);
    else if (!waiter.wait->address)
        text_printf(text, " for the %s", waiter.wait->kind);
    else
        text_printf(text, " for %s 0x%" PRIx64, waiter.wait->kind, waiter.wait->address);
    text_add(text, waiter.wait->certain || waiter.wait->holders->any_thread
                       ? "; its holder "
                       : "; its probable holder ");
    if (holder.thread && report->processes.count == 1 &&
        same_string(thread_name(holder.thread), holder.process->name))
        text_printf(text, "%d", holder.thread->tid);
    else
        describe_party(text, &holder, report->processes.count > 1);
    text_add_char(text, ' ');
    describe_party_wait(text, &holder);
    struct source_place place = place_of(&holder);
    if (place.function) {
        text_add(text, holder.wait ? ", in " : " in ");
        describe_place(text, place);
    }
}

const char *summarize_finding(struct report *report, const struct finding *finding)
{
    AUTO_TEXT struct text text = {0};
    if (same_string(finding->kind, "pileup")) {
        summarize_pileup(&text, report, finding);
        return arena_strdup(&report->arena, text_string(&text));
    }
    add_heading(&text, report, finding);
    bool with_process = finding_spans_processes(finding);
    size_t waiters = finding->task_count - finding_lists_holder(report, finding);
    size_t skipped_to = waiters - same_string(finding->kind, "chain");
    for (size_t i = 0; i < finding->task_count; i++) {
        struct party party;
        if (i == MAX_SUMMARIZED && i < skipped_to)
            text_printf(&text, "; and %zu more", skipped_to - i);
        if ((i >= MAX_SUMMARIZED && i < skipped_to) ||
            !party_find(report, &finding->tasks[i], &party))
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
