#include "diagnose/ownerless/inquiry.h"

#include "arch/syscalls.h"
#include "report/finding_types.h"

void inquiry_turn_to(struct inquiry *inquiry, int index)
{
    inquiry->index = index;
    inquiry->process = &inquiry->report->processes.items[index];
    key_map_free(&inquiry->places);
    for (size_t i = 0; i < inquiry_task_count(inquiry); i++) {
        struct task_view view = task_view_at(inquiry->process, i);
        struct task_ref ref = inquiry_ref(inquiry, &view);
        key_map_put(&inquiry->places, task_key(0, ref.tid, ref.fiber), i);
    }
}

void inquiry_free(struct inquiry *inquiry)
{
    key_map_free(&inquiry->accused);
    key_map_free(&inquiry->places);
}

bool inquiry_find(const struct inquiry *inquiry, struct task_id id, struct task_view *view)
{
    const uint64_t *place = key_map_find(&inquiry->places, task_key(0, id.tid, id.fiber));
    if (place)
        *view = task_view_at(inquiry->process, *place);
    return place;
}

struct task_ref inquiry_ref(const struct inquiry *inquiry, const struct task_view *view)
{
    return (struct task_ref){(int)(view->process - inquiry->report->processes.items),
                             view->process->pid, view->thread ? view->thread->tid : 0,
                             view->fiber ? view->fiber->id : NULL};
}

static void accuse(struct inquiry *inquiry, const struct task_ref *tasks, size_t count,
                   unsigned traits)
{
    for (size_t i = 0; i < count; i++) {
        struct key key = task_key(tasks[i].pid, tasks[i].tid, tasks[i].fiber);
        const uint64_t *earlier = key_map_find(&inquiry->accused, key);
        key_map_put(&inquiry->accused, key, traits | (earlier ? *earlier : 0));
    }
}

void inquiry_note_accused(struct inquiry *inquiry, const struct finding *finding)
{
    unsigned traits = finding_is_harmless(finding) ? 0 : finding_types[finding->kind].traits;
    accuse(inquiry, finding->tasks, finding->task_count, traits);
    accuse(inquiry, finding->blocked, finding->blocked_count, traits);
}

bool inquiry_has_accused(const struct inquiry *inquiry, const struct task_view *view,
                         unsigned traits)
{
    struct task_ref ref = inquiry_ref(inquiry, view);
    const uint64_t *known = key_map_find(&inquiry->accused, task_key(ref.pid, ref.tid, ref.fiber));
    return known && *known & traits;
}

void inquiry_add(struct inquiry *inquiry, struct finding finding)
{
    inquiry_note_accused(inquiry, &finding);
    vector_push(&inquiry->findings->list, finding);
}

static bool may_wake(const struct task_view *view)
{
    const struct wait *wait = view->wait;
    if (!wait)
        return view->fiber ? view->fiber->state <= FIBER_PARKED
                           : view->thread->state != THREAD_ZOMBIE;
    return wait_is_timed(wait) || wait->class == WAIT_TIME || wait->class == WAIT_PEER ||
           wait->descriptor || syscall_info_named(wait->syscall)->flags & CALL_AWAITS_EVENTS;
}

bool inquiry_is_serving(const struct inquiry *inquiry)
{
    bool is_serving = inquiry->process->vitals.listener_count;
    for (size_t i = 0; !is_serving && i < inquiry_task_count(inquiry); i++) {
        struct task_view view = task_view_at(inquiry->process, i);
        // A scheduler's thread that waits for its next job runs none of the program's code.
        is_serving = view.stack && may_wake(&view) &&
                     (view.stack->has_own_frames || (view.wait && wait_has(view.wait, WAIT_IDLE)));
    }
    return is_serving;
}
