#include "capture/roster.h"

/* A listing skips threads if one ends while it is being made, so a fruitless one is repeated. */
#define MOST_LISTINGS 3

void roster_init(struct tracer *tracer)
{
    struct workspace *workspace = tracer->workspace;
    tracer->tracees = xcalloc(workspace->thread_capacity, sizeof(*tracer->tracees));
    live_maps_init(&tracer->maps, tracer->target, workspace, &tracer->snapshot->maps);
    recorder_init(&tracer->recorder, tracer->target, workspace);
    stack_copier_init(&tracer->stacks, &tracer->recorder, &tracer->maps,
                      tracer->request->unbounded_stack_limit);
}

void roster_free(struct tracer *tracer)
{
    free(tracer->tracees);
    hash_map_free(&tracer->by_tid);
    inner_ids_free(&tracer->inner_ids);
    live_maps_free(&tracer->maps);
    page_cache_free(&tracer->pages);
    socket_lender_close(&tracer->lender);
}

struct tracee *roster_enrol(struct tracer *tracer, const struct thread *thread)
{
    struct workspace *workspace = tracer->workspace;
    size_t index = workspace->thread_count;
    if (index == workspace->thread_capacity) {
        workspace->threads_missed = true;
        return NULL;
    }
    workspace->threads[index] = *thread;
    tracer->tracees[index] = (struct tracee){
        .thread = &workspace->threads[index],
        .is_leader = thread->tid == tracer->target->identity.pid,
        .role = ROLE_RUNNING,
        .last_way = WAY_COUNT,
    };
    hash_map_put(&tracer->by_tid, (uint64_t)thread->tid, index);
    workspace->thread_count++;
    return &tracer->tracees[index];
}

/* `view` may be NULL. */
static bool add_thread(struct tracer *tracer, pid_t tid, const struct kernel_thread *view)
{
    const struct target *target = tracer->target;
    const uint64_t *index = hash_map_find(&tracer->by_tid, (uint64_t)tid);
    // An ended thread's ID may have passed to a new one.
    if (index && tracer->workspace->threads[*index].capture != CAPTURE_ENDED)
        return false;
    uint64_t earlier = index ? *index : 0;
    struct thread thread = unread_thread(tid);
    thread.inner_tid = inner_id_of(&tracer->inner_ids, target, tid);
    if (tid == target->identity.pid)
        strncpy(thread.name, target->identity.name, sizeof(thread.name) - 1);
    struct tracee *tracee = roster_enrol(tracer, &thread);
    if (!tracee)
        return false;

    const struct thread_counters *rested =
        tracer->request->resting ? hash_map_pointer(tracer->request->resting, (uint64_t)tid) : NULL;
    if (rested && (view ? view->arrivals == rested->switches && view->cpu_ns == rested->cpu_ns
                        : has_not_run(target, tid, *rested))) {
        tracee->role = ROLE_NONE;
        tracee->thread->has_rested = true;
        return true;
    }
    if (view)
        tracee_take_view(tracee, view, target->arch);
    if ((view || tracee_look(tracee, target)) && !tracee->seen.running)
        tracee->role = ROLE_ASLEEP;
    else if (tracee->role != ROLE_NONE && tracee_read_state(tracee, target))
        tracee_forget_reading(tracee);
    if (tracer->request->options->counters)
        tracee->thread->before = tracee->counters;
    // One that was seen to end stays listed for a while.
    if (index && tracee->thread->capture == CAPTURE_ENDED) {
        hash_map_put(&tracer->by_tid, (uint64_t)tid, earlier);
        tracer->workspace->thread_count--;
        return false;
    }
    return true;
}

static bool all_threads_are_known(const struct tracer *tracer)
{
    size_t known = 0;
    EACH_TRACEE (tracee, tracer)
        known += tracee->role != ROLE_NONE || tracee->thread->capture != CAPTURE_ENDED;
    return known && proc_count_threads(tracer->target->task_dir) == known;
}

static void add_viewed_thread(const struct kernel_thread *view, void *tracer)
{
    add_thread(tracer, view->tid, kernel_thread_sleeps(view) ? view : NULL);
}

void roster_add_first_threads(struct tracer *tracer)
{
    tracer->has_view =
        tracer->has_view && kernel_view_process(tracer->target, add_viewed_thread, tracer);
    roster_add_new_threads(tracer);
}

bool roster_add_new_threads(struct tracer *tracer)
{
    AUTO_OWNER(struct tids, list) tids = {0};
    bool added = false;
    for (int i = 0; i < MOST_LISTINGS && !added && !all_threads_are_known(tracer); i++) {
        proc_list(tracer->target->task_dir, &tids);
        VECTOR_EACH (tid, &tids.list)
            added |= add_thread(tracer, *tid, NULL);
    }
    return added;
}

bool roster_add_sleepers(struct tracer *tracer)
{
    AUTO_OWNER(struct tids, list) tids = {0};
    proc_list(tracer->target->task_dir, &tids);
    VECTOR_EACH (tid, &tids.list) {
        const struct tracee *tracee = &tracer->tracees[tracer->workspace->thread_count];
        if (!add_thread(tracer, *tid, NULL) ||
            !(tracee->thread->has_rested ||
              (tracee->role == ROLE_ASLEEP && tracee->thread->state == THREAD_SLEEPING)))
            return false;
    }
    return tids.list.count > 0;
}

void roster_select(struct tracer *tracer, enum tracee_role role, struct tracees *selected)
{
    EACH_TRACEE (tracee, tracer)
        if (tracee->role == role)
            vector_push(&selected->list, tracee);
}
