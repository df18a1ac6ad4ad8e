#include "report/ownerless.h"

#include "report/describe.h"
#include "report/frame_roles.h"
#include "report/task_view.h"

#include <inttypes.h>

/* Finding a task takes a search, and a pool may have thousands. */
#define MOST_COMPARED 64

static void add_evidence(struct text *text, const struct finding *finding)
{
    if (finding->evidence)
        text_printf(text, "; %s", finding->evidence);
}

static void add_place(struct text *text, const char *introduction, const struct task_view *view)
{
    struct source_place place = task_place(view);
    if (!place.function)
        return;
    text_add(text, introduction);
    describe_place(text, place);
}

/* Gives the first task, which stands for the others. False if those are elsewhere. */
static bool are_in_one_place(const struct report *report, const struct task_ref *tasks,
                             size_t count, struct task_view *first)
{
    *first = (struct task_view){0};
    if (!count || !task_view_find(report, tasks, first))
        return false;
    struct source_place place = task_place(first);
    for (size_t i = 1; i < MIN(count, MOST_COMPARED); i++) {
        struct task_view other;
        if (task_view_find(report, &tasks[i], &other) &&
            (!same_string(task_place(&other).function ?: "", place.function ?: "") ||
             task_place(&other).line != place.line))
            return false;
    }
    return true;
}

/* " in CompletableFuture.join (Orders.java:7)": what the program has called, and from where. */
static void add_call(struct text *text, const struct task_view *view)
{
    const struct report_frame *own = view->stack ? telling_frame(view->stack) : NULL;
    const struct report_frame *call = own && own->file ? library_call_of(view->stack, own) : NULL;
    // Where the library's own function is inlined, the wait knows its name better.
    const char *named = view->wait ? view->wait->description : NULL;
    bool is_named = named && starts_with(named, "waiting in ") &&
                    same_string(named + strlen("waiting in "), view->wait->kind);
    if (!call) {
        add_place(text, " in ", view);
        return;
    }
    text_add(text, " in ");
    if (is_named)
        text_add(text, view->wait->kind);
    else
        describe_library_call(text, call);
    text_add(text, " (");
    describe_line(text, own->file, own->line);
    text_add_char(text, ')');
}

static void add_pool(struct text *text, const struct pool *pool)
{
    const char *unit = pool_unit_names[pool->unit] ?: "member";
    if (pool->size == 1)
        text_printf(text, "the only %s", unit);
    else
        text_printf(text, "%" PRIu64 " of %" PRIu64 " %ss", pool->size, pool->size, unit);
    if (pool->name)
        text_printf(text, " of \"%s\"", pool->name);
}

static void summarize_workers(struct text *text, const struct report *report,
                              const struct finding *finding)
{
    const struct pool *pool = finding->pool;
    struct task_view first;
    bool is_alike = are_in_one_place(report, finding->tasks, finding->task_count, &first);
    add_pool(text, pool);
    text_add(text, pool->size == 1 ? " waits" : " wait");
    if (is_alike)
        add_call(text, &first);
    if (pool->is_starved)
        text_printf(text, " for work that is queued behind %s", pool->size == 1 ? "it" : "them");
    else if (!is_alike)
        text_add(text, " inside jobs");
    if (!pool->has_queued) {
        text_add(text, pool->is_starved ? "" : ", so none is free for another job");
        return;
    }
    text_add(text, "; ");
    describe_count(text, pool->queued, "task is queued", "tasks are queued");
}

static void summarize_connections(struct text *text, const struct report *report,
                                  const struct finding *finding)
{
    const struct pool *pool = finding->pool;
    struct task_view first;
    add_pool(text, pool);
    text_add(text, pool->size == 1 ? " is taken" : " are taken");
    if (finding->task_count) {
        text_add(text, ", by ");
        describe_fibers(text, finding->task_count, task_noun(report, finding->tasks));
        if (are_in_one_place(report, finding->tasks, finding->task_count, &first))
            add_place(text, " in ", &first);
    }
    if (pool->is_starved)
        text_printf(text, ", which %s for more", finding->task_count == 1 ? "waits" : "wait");
    if (pool->leaked == pool->size)
        text_printf(text, ", and no task is seen to have %s, as after a leak",
                    pool->size == 1 ? "it" : "them");
    else if (pool->leaked)
        text_printf(text, "; no task is seen to have %" PRIu64 " of them, as after a leak",
                    pool->leaked);
    if (!finding->blocked_count)
        return;
    text_add(text, "; ");
    describe_fibers(text, finding->blocked_count, task_noun(report, finding->blocked));
    text_add(text, finding->blocked_count == 1 ? " waits for one" : " wait for one");
    if (are_in_one_place(report, finding->blocked, finding->blocked_count, &first))
        add_place(text, " in ", &first);
}

void summarize_pool(struct text *text, const struct report *report, const struct finding *finding)
{
    if (!finding->pool)
        text_add(text, "a pool is exhausted");
    else if (finding->pool->unit == POOL_OF_CONNECTIONS)
        summarize_connections(text, report, finding);
    else
        summarize_workers(text, report, finding);
    add_evidence(text, finding);
}

/* `thread 4243 "ingest" is `, or "3 goroutines are ". */
static void add_subject(struct text *text, const struct report *report,
                        const struct finding *finding, const struct task_view *first)
{
    if (finding->task_count == 1 && first->process) {
        text_add(text, first->fiber ? "" : "thread ");
        describe_task_name(text, first, report->processes.count > 1);
    } else {
        describe_fibers(text, finding->task_count,
                        finding->task_count ? task_noun(report, finding->tasks) : "task");
    }
}

/* "waiting on chan send", and the object too if all have the same. */
static void add_shared_wait(struct text *text, const struct report *report,
                            const struct finding *finding, const struct task_view *first)
{
    bool is_shared = first->wait && first->wait->description;
    for (size_t i = 1; is_shared && i < MIN(finding->task_count, MOST_COMPARED); i++) {
        struct task_view other;
        is_shared = !task_view_find(report, &finding->tasks[i], &other) ||
                    (other.wait && same_string(other.wait->description, first->wait->description));
    }
    if (is_shared)
        text_add(text, first->wait->description);
    else
        text_printf(text, "waiting%s%s", first->wait ? " on " : "",
                    first->wait ? first->wait->kind : "");
}

void summarize_abandoned_wait(struct text *text, const struct report *report,
                              const struct finding *finding)
{
    struct task_view first;
    are_in_one_place(report, finding->tasks, MIN(finding->task_count, 1), &first);
    add_subject(text, report, finding, &first);
    text_add(text, finding->task_count == 1 ? " is " : " are ");
    add_shared_wait(text, report, finding, &first);
    add_place(text, ", in ", &first);
    text_printf(text, "; %s",
                finding->evidence  ? finding->evidence
                : finding->certain ? "nothing that can still run can end that"
                                   : "nothing that can still run was seen to be able to end that");
    if (finding_is_harmless(finding))
        text_add(text, "; no work is known to be held up by it");
}

static void summarize_collection(struct text *text, const struct heap_use *heap)
{
    text_printf(text, "the runtime spends %u%% of its time collecting garbage", heap->share);
    if (heap->used) {
        text_add(text, "; ");
        describe_heap(text, heap);
    }
}

void summarize_stall(struct text *text, const struct report *report, const struct finding *finding)
{
    const struct task_ref *task = finding_first_task(finding);
    if (same_string(finding->stall, STALL_COLLECTION) && task &&
        (size_t)task->process < report->processes.count) {
        summarize_collection(text, &report->processes.items[task->process].vitals.heap);
        return;
    }
    struct task_view first;
    bool is_alike = are_in_one_place(report, finding->tasks, finding->task_count, &first);
    text_printf(text, "%s, since ", finding->evidence ?: "the runtime is stalled");
    add_subject(text, report, finding, &first);
    text_add(text, finding->task_count == 1 ? " does not stop" : " do not stop");
    if (is_alike)
        add_place(text, ", in ", &first);
}

void summarize_blocked_exit(struct text *text, const struct report *report,
                            const struct finding *finding)
{
    struct task_view first;
    bool is_alike = are_in_one_place(report, finding->tasks, finding->task_count, &first);
    text_printf(text, "%s, and ", finding->evidence ?: "the program has finished");
    add_subject(text, report, finding, &first);
    text_add(text,
             finding->task_count == 1 ? " keeps the process alive" : " keep the process alive");
    if (is_alike)
        add_place(text, ", in ", &first);
}
