#include "diagnose/diagnose.h"

#include "base/clock.h"
#include "base/race_point.h"
#include "diagnose/findings/findings.h"
#include "diagnose/findings/requests.h"
#include "diagnose/holders/holders.h"
#include "diagnose/holders/retries.h"
#include "diagnose/holders/transactions.h"
#include "diagnose/locks/links.h"
#include "diagnose/locks/owner.h"
#include "diagnose/ownerless/ownerless.h"
#include "diagnose/recheck.h"
#include "diagnose/vitals.h"
#include "diagnose/waits/calls.h"
#include "diagnose/waits/descriptor_table.h"
#include "diagnose/waits/job_control.h"
#include "diagnose/waits/replaced.h"
#include "diagnose/waits/signals.h"
#include "diagnose/waits/traffic.h"
#include "report/finding_types.h"

/* Each costs a search through its process's tasks. */
#define MAX_FINDINGS ((size_t)1000)

struct diagnosis {
    int64_t deadline;
    bool is_hung;
    bool of_core; /* so its IDs mean nothing here, and there is nothing live to ask */
    struct waiters waiters;
    struct waiters retries; /* see holders/retries.h */
    struct group_vitals groups;
};

struct diagnosis *diagnosis_new(int64_t deadline, bool is_hung)
{
    struct diagnosis *diagnosis = xcalloc(1, sizeof(*diagnosis));
    diagnosis->deadline = deadline;
    diagnosis->is_hung = is_hung;
    return diagnosis;
}

void diagnosis_share_hints(struct diagnosis *diagnosis, struct holder_hints *hints)
{
    diagnosis->waiters.hints = hints;
}

/*
 * A halted thread may have got what its call waited for, so it has no wait as a rule. A lock tells
 * by itself who has it, which shows a deadlock in a process that someone has stopped or frozen.
 */
static void describe_thread(struct process_dump *dump, const struct thread *thread,
                            struct waiter *waiter)
{
    struct report_thread *entry = &dump->process->threads.items[waiter->thread];
    bool is_asleep = thread->state == THREAD_SLEEPING || thread->state == THREAD_UNINTERRUPTIBLE;
    // A runtime knows better than libc what its thread waits for.
    if (entry->wait) {
        waiter->wait = entry->wait;
        entry->wait->syscall = waiter->call->name;
        explain_lost_holder(dump, waiter);
    } else if (!thread_has_registers(thread) || thread->syscall.number < 0) {
        return;
    } else if (is_asleep) {
        describe_call(dump, waiter);
        entry->wait = waiter->wait;
    } else if (thread_is_halted(thread->state) && waiter->call->decoder == DECODE_FUTEX) {
        describe_call(dump, waiter);
        entry->wait = waiter->wait->holder_count || waiter->need_count ? waiter->wait : NULL;
    }
}

static void note_blocked_loop(struct process_dump *dump, const struct thread_task *thread,
                              struct wait *wait)
{
    if (!wait || !thread->holds_up_loop || wait_has(wait, WAIT_GLOBAL))
        return;
    const char *task =
        thread->fiber == NO_FIBER ? NULL : dump->process->fibers.items[thread->fiber].name;
    wait->traits = (wait->traits | WAIT_STALLED) & ~WAIT_ASKS;
    wait->preface =
        task ? arena_printf(dump->arena, "blocking the event loop with the task \"%s\", ", task)
             : "blocking the event loop, ";
}

/* Its timeout is a length, or else a time on whichever clock has not passed it yet. */
static void note_long_sleep(struct process_dump *dump, const struct thread *thread,
                            const struct waiter *waiter)
{
    if (!waiter->wait || waiter->wait->class != WAIT_TIME)
        return;
    uint64_t timeout = syscall_argument(&thread->syscall, waiter->call->timeout), seconds = 0;
    if (waiter->call->flags & TIMEOUT_IN_MS)
        seconds = (uint32_t)timeout / 1000;
    else if (!dump->target->core)
        memory_read(&dump->target->memory, timeout, &seconds, dump->snapshot->arch->word_size);
    uint64_t today = (uint64_t)(clock_read(CLOCK_REALTIME) / SECOND) - 1,
             uptime = (uint64_t)(clock_now() / SECOND) - 1;
    seconds -= seconds >= today ? today : seconds >= uptime ? uptime : 0;
    wait_mark(waiter->wait, WAIT_IS_LONG,
              seconds >= LONG_SLEEP / SECOND || thread->asleep >= LONG_SLEEP);
}

static void name_descriptor(struct process_dump *dump, struct wait *wait)
{
    const struct descriptor *descriptor = descriptor_at(dump, NULL, wait->descriptor);
    wait->words = wait->words ?: "waiting on {kind}";
    wait->object = descriptor->name;
    if (descriptor->socket)
        note_request(wait, descriptor->socket);
    if (descriptor->name)
        wait_remark(dump->arena, wait, " (fd %d = %s%s)", wait->descriptor,
                    descriptor->kind->prefix, descriptor->name);
    else
        wait_remark(dump->arena, wait, " (fd %d)", wait->descriptor);
}

static void word_waits(struct process_dump *dump)
{
    const struct wait *last = NULL;
    VECTOR_EACH (thread, &dump->process->threads) {
        if (thread->wait)
            wait_word(dump->arena, thread->wait, last);
        last = thread->wait ?: last;
    }
    VECTOR_EACH (fiber, &dump->process->fibers) {
        if (fiber->wait && fiber->wait->descriptor && !deadline_passed(dump->deadline))
            name_descriptor(dump, fiber->wait);
        if (fiber->wait)
            wait_word(dump->arena, fiber->wait, last);
        last = fiber->wait ?: last;
    }
}

void diagnosis_add_process(struct diagnosis *diagnosis, struct report *report,
                           struct target *target, struct snapshot *snapshot,
                           const struct module_set *modules, const struct tasks *tasks,
                           struct unwinder *unwinder)
{
    struct process_dump dump = {
        .arena = &report->arena,
        .process = vector_last(&report->processes),
        .target = target,
        .snapshot = snapshot,
        .modules = modules,
        .tasks = tasks,
        .unwinder = unwinder,
        .deadline = diagnosis->deadline,
        .patience = SECOND,
    };
    diagnosis->of_core = target->core != NULL;
    bool any_free = false, any_stopped = false;
    size_t first = diagnosis->waiters.list.count;
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        const struct thread *thread = &snapshot->threads.items[i];
        struct waiter waiter = {
            .process = (int)report->processes.count - 1,
            .thread = (int)i,
            .syscall = thread->syscall,
            .call = syscall_info(snapshot->arch, thread->syscall.number),
            .sp = thread->registers.value[snapshot->arch->sp],
            .hides_call = halt_hides_call(snapshot->arch, thread),
        };
        describe_thread(&dump, thread, &waiter);
        note_blocked_loop(&dump, &tasks->threads.items[i], waiter.wait);
        note_long_sleep(&dump, thread, &waiter);
        doubt_replaced_descriptors(&dump, &waiter);
        if (waiter.need_count)
            waiter.signals = signal_facts_of(&dump)->reach;
        if (waiter.wait)
            vector_push(&diagnosis->waiters.list, waiter);
        any_free |=
            thread->state != THREAD_ZOMBIE &&
            (!waiter.wait || wait_ends_by(waiter.wait, BY_OTHER_EVENT) ||
             !(waiter.wait->holder_count || waiter.need_count || wait_is_sealed(waiter.wait)));
        any_stopped |= thread_is_halted(thread->state);
        VECTOR_EACH (frame, &tasks->threads.items[i].trace.frames) {
            if (frame->signal_frame)
                hash_map_put(&diagnosis->waiters.in_handler, (uint64_t)thread->tid, waiter.sp);
        }
    }
    if (diagnosis->waiters.list.count > first)
        link_waiters(&dump, diagnosis->waiters.list.items + first,
                     diagnosis->waiters.list.count - first);
    word_waits(&dump);
    describe_job_control(&dump);
    if (!target->core) {
        read_traffic(&dump);
        read_vitals(dump.process, target, &diagnosis->groups);
        dump.process->vitals.heap = tasks->observed.heap;
        note_lock_retries(&dump, (int)report->processes.count - 1, &diagnosis->retries);
    }
    if (any_free && !any_stopped)
        hash_map_put(&diagnosis->waiters.going_on, (uint64_t)dump.process->pid, 1);
    descriptor_table_free(dump.descriptors);
    process_dump_free(&dump);
}

static bool only_describes(const struct finding *finding)
{
    return finding_is(finding, DESCRIBES) && !finding->certain;
}

/* The certain ones first and the harmless last, and else in the order of their first tasks. */
static int compare_findings(const void *left_pointer, const void *right_pointer)
{
    const struct finding *left = left_pointer, *right = right_pointer;
    const struct task_ref *left_task = finding_first_task(left),
                          *right_task = finding_first_task(right);
    int order = compare_u64(finding_is_harmless(left), finding_is_harmless(right))
                    ?: compare_u64(right->certain, left->certain)
                    ?: compare_u64(only_describes(left), only_describes(right))
                    ?: compare_u64(left->order, right->order)
                    ?: left_task->process - right_task->process;
    return order                                   ? order
           : left_task->fiber && right_task->fiber ? strcmp(left_task->fiber, right_task->fiber)
                                                   : left_task->tid - right_task->tid;
}

void diagnosis_find_holders(struct diagnosis *diagnosis, struct report *report)
{
    if (diagnosis->of_core)
        return;
    find_holders(report, &diagnosis->waiters, diagnosis->deadline);
    find_retried_locks(report, &diagnosis->retries, diagnosis->deadline);
    find_idle_transactions(report, diagnosis->deadline);
}

void diagnosis_finish(struct diagnosis *diagnosis, struct report *report)
{
    diagnosis_find_holders(diagnosis, report);
    AUTO_OWNER(struct findings, list) findings = {0};
    race_point("holders_found");
    derive_findings(report, diagnosis->is_hung, &findings);
    derive_ownerless_findings(report, &findings);
    if (!diagnosis->of_core)
        recheck_findings(report, &diagnosis->waiters, &findings, diagnosis->is_hung,
                         diagnosis->deadline);
    find_request_chain(report, &findings);
    // One instant does not tell whether a holder was only passing through its handler.
    VECTOR_EACH (finding, &findings.list)
        finding->certain &= !diagnosis->of_core || finding_is(finding, PROVES_HANG);
    vector_sort(&findings.list, compare_findings);
    if (findings.list.count > MAX_FINDINGS) {
        warnings_add(&report->warnings, WARNING_NOTE, "more_findings",
                     "%zu more findings are left out; their tasks still name their holders",
                     findings.list.count - MAX_FINDINGS);
        findings.list.count = MAX_FINDINGS;
    }
    VECTOR_EACH (finding, &findings.list) {
        summarize_finding(report, finding);
        vector_push(&report->findings, *finding);
    }
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    if (!diagnosis)
        return;
    vector_free(&diagnosis->waiters.list);
    vector_free(&diagnosis->retries.list);
    text_free(&diagnosis->groups.membership);
    hash_map_free(&diagnosis->waiters.in_handler);
    hash_map_free(&diagnosis->waiters.going_on);
    free(diagnosis);
}
