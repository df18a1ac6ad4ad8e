#include "diagnose/progress/stall_log.h"

#include "diagnose/progress/reasons.h"
#include "report/copy.h"
#include "report/frame_roles.h"

/* About what a person notices. */
#define LEAST_STALL (200 * MILLISECOND)
/* A busy thread is often found running a few times in a row. */
#define LEAST_SAMPLES_OF_SPIN 10
/* Fewer do if it had a CPU for this share of the time, and so did not rest between them. */
#define LEAST_SAMPLES_OF_STEADY_SPIN 3
#define STEADY_SHARE 0.9
#define MOST_STALLS 200

static void free_logged(struct logged_stall *logged)
{
    report_process_free(&logged->store);
    arena_free(&logged->arena);
}

static struct stall copy_stall(struct stall stall, struct stack_copy copy)
{
    stall.name = arena_strdup(copy.arena, stall.name);
    stall.stack = copy_stack(&copy, stall.stack);
    stall.wait = copy_wait(copy.arena, stall.wait);
    stall.loops_in = copy_place(copy.arena, stall.loops_in);
    hash_map_free(&copy.stacks);
    return stall;
}

/* False if all that it has are longer, or go on. */
static bool make_room(struct stall_log *log)
{
    struct logged_stall *shortest = NULL;
    if (log->list.count < MOST_STALLS)
        return true;
    VECTOR_EACH (logged, &log->list)
        if (!logged->stall.goes_on &&
            (!shortest || logged->stall.duration < shortest->stall.duration))
            shortest = logged;
    if (!shortest)
        return false;
    free_logged(shortest);
    *shortest = log->list.items[--log->list.count];
    log->dropped++;
    return true;
}

/* One that was going on is the same if it reaches back to before the last dump. */
static struct logged_stall *find_open(struct stall_log *log, const struct suspect *suspect,
                                      const struct history *history)
{
    VECTOR_EACH (logged, &log->list)
        if (logged->stall.tid == suspect->ref.tid && logged->stall.goes_on &&
            suspect->lasted >= history->interval)
            return logged;
    return NULL;
}

static void note_stall(struct stall_log *log, const struct suspect *suspect,
                       const struct history *history)
{
    const struct task_view *view = &suspect->view;
    struct logged_stall *logged = find_open(log, suspect, history);
    const struct report_frame *loop = suspect_loop(suspect);
    // In a stripped program the samples may share no frame but libc's outermost.
    loop = loop && loop->role == FRAME_LIBC && view->stack->has_own_frames ? NULL : loop;
    struct stall stall = {view->thread->tid,
                          thread_name(view->thread),
                          logged ? logged->stall.began : history->time - suspect->lasted,
                          .goes_on = true,
                          view->thread->stack,
                          view->thread->wait,
                          place_of_frame(view->stack, loop)};
    stall.duration = history->time - stall.began;
    // With more samples, a loop turns out to be further out.
    if (logged && (!stall.loops_in.function ||
                   same_string(stall.loops_in.function, logged->stall.loops_in.function))) {
        logged->stall.duration = stall.duration;
        return;
    }
    if (logged) {
        free_logged(logged);
    } else if (make_room(log)) {
        vector_push(&log->list, (struct logged_stall){0});
        logged = vector_last(&log->list);
    } else {
        return;
    }
    *logged = (struct logged_stall){0};
    logged->stall =
        copy_stall(stall, (struct stack_copy){view->process, &logged->store, &logged->arena});
}

static bool has_surely_spun(const struct suspect *suspect, const struct history *history)
{
    bool is_steady = (double)suspect->history->used >= STEADY_SHARE * (double)suspect->lasted;
    return suspect->lasted >=
           (is_steady ? LEAST_SAMPLES_OF_STEADY_SPIN : LEAST_SAMPLES_OF_SPIN) * history->interval;
}

void stall_log_add(struct stall_log *log, const struct report *report, int index,
                   const struct history *history)
{
    AUTO_OWNER(struct suspects, list) suspects = {0};
    find_suspects(report, index, history, &suspects);
    VECTOR_EACH (suspect, &suspects.list)
        if (suspect->view.thread && suspect->reason <= REASON_ASKED &&
            suspect->lasted >= LEAST_STALL &&
            (suspect->reason != REASON_SPINS || has_surely_spun(suspect, history)))
            note_stall(log, suspect, history);
    VECTOR_EACH (logged, &log->list)
        logged->stall.goes_on &= logged->stall.began + logged->stall.duration == history->time;
}

static int compare_stalls(const void *left, const void *right)
{
    return compare_u64((uint64_t)((const struct stall *)left)->began,
                       (uint64_t)((const struct stall *)right)->began);
}

void stall_log_finish(const struct stall_log *log, struct arena *arena,
                      struct report_process *process)
{
    struct profile *profile = process->profile;
    profile->stalls = arena_alloc(arena, (log->list.count + 1) * sizeof(*profile->stalls));
    VECTOR_EACH (logged, &log->list)
        profile->stalls[profile->stall_count++] =
            copy_stall(logged->stall, (struct stack_copy){&logged->store, process, arena});
    qsort(profile->stalls, profile->stall_count, sizeof(*profile->stalls), compare_stalls);
    profile->more_stalls = log->dropped;
}

void stall_log_free(struct stall_log *log)
{
    VECTOR_EACH (logged, &log->list)
        free_logged(logged);
    vector_free(&log->list);
}
