/*
 * Equal workers start in the same function. One is inside a job if the program's code was called
 * back by code that is not the program's: a library's loop, or a wrapper such as std::function.
 */
#include "diagnose/ownerless/unknown_pools.h"

#include "arch/syscalls.h"
#include "diagnose/ownerless/pools.h"
#include "report/finding_types.h"

struct crew {
    VECTOR(struct task_ref) workers; /* in the report's arena */
    bool any_free, any_may_idle;
};

struct crews {
    struct inquiry *inquiry;
    VECTOR(struct crew) list;
    struct key_map by_start;
};

/* The outermost frame that is the program's or a library's. */
static const struct report_frame *start_of(const struct report_stack *stack)
{
    for (size_t i = stack->frames.count; i--;)
        if (stack->frames.items[i].role < FRAME_RUNTIME)
            return &stack->frames.items[i];
    return NULL;
}

/* In a script the interpreter lies between any two calls, so only a library counts there. */
static bool is_called_back(const struct report_stack *stack, const struct report_frame *start)
{
    bool has_dispatcher = false;
    for (const struct report_frame *frame = start; frame >= stack->frames.items; frame--) {
        if (frame->role == FRAME_OWN && has_dispatcher)
            return true;
        has_dispatcher |= frame->role == FRAME_LIBRARY ||
                          (frame->role != FRAME_OWN && !start->origin && !frame->signal_frame);
    }
    return false;
}

static bool awaits_result(const struct wait *wait)
{
    return same_string(wait->kind, "future") && !wait->holder_count;
}

/* A job waits for a result, a lock or an answer. Any other wait may be for the next job. */
static bool is_blocked_in_job(const struct task_view *view, bool is_process)
{
    const struct wait *wait = view->wait;
    if (!wait || view->thread->state == THREAD_RUNNING ||
        wait_has(wait, WAIT_IDLE | WAIT_GLOBAL | WAIT_POLLS))
        return false;
    return awaits_result(wait) || wait->class == WAIT_TASK || wait_has(wait, WAIT_STALLED) ||
           (is_process && (wait->peer || wait_has(wait, WAIT_ASKS)));
}

static void add_worker(struct crews *crews, const struct task_view *view, bool is_process)
{
    const struct report_frame *start =
        view->stack && view->stack->end == END_OUTERMOST ? start_of(view->stack) : NULL;
    if (!start || !start->function)
        return;
    struct inquiry *inquiry = crews->inquiry;
    struct key key = {
        {is_process, (uint64_t)(is_process ? view->process->ppid : view->process->pid)},
        {start->function, start->file}};
    const uint64_t *known = key_map_find(&crews->by_start, key);
    size_t index = known ? *known : crews->list.count;
    if (index >= crews->list.count) {
        key_map_put(&crews->by_start, key, index);
        vector_push(&crews->list, (struct crew){0});
    }
    struct crew *crew = &crews->list.items[index];
    crew->any_free = crew->any_free || !is_blocked_in_job(view, is_process) ||
                     !is_called_back(view->stack, start) ||
                     inquiry_has_accused(inquiry, view, FAILS_AFTER_TIME);
    if (crew->any_free)
        return;
    // A wait for an answer looks the same as a subscription.
    crew->any_may_idle |= !awaits_result(view->wait);
    arena_push(&inquiry->report->arena, &crew->workers, inquiry_ref(inquiry, view));
}

void find_unknown_pools(struct inquiry *inquiry)
{
    struct report *report = inquiry->report;
    struct crews crews = {inquiry};
    VECTOR_EACH (process, &report->processes) {
        for (size_t i = 0; i < process->threads.count; i++) {
            struct task_view view = task_view_at(process, i);
            bool is_main = view.thread->tid == process->pid;
            // A runtime's pools are read, queues and all.
            if (is_main ? process != report->processes.items : !view.thread->runtime)
                add_worker(&crews, &view, is_main);
        }
    }
    VECTOR_EACH (crew, &crews.list) {
        size_t count = crew->workers.count;
        if (crew->any_free || count < 2)
            continue;
        struct finding finding = finding_of_kind(FINDING_POOL_EXHAUSTED);
        const struct task_ref *first = crew->workers.items;
        struct pool pool = {first->tid == first->pid ? report->processes.items[first->process].name
                                                     : name_pool_by_threads(report, first, count),
                            .size = count};
        finding.tasks = crew->workers.items;
        finding.task_count = count;
        finding.pool = arena_copy(&report->arena, &pool, sizeof(pool));
        finding.holds_up = crew->any_may_idle ? HOLDS_UP_NOTHING : HOLDS_UP_WORK;
        inquiry_add(inquiry, finding);
    }
    vector_free(&crews.list);
    key_map_free(&crews.by_start);
}
