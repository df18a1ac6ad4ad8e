/* Which threads there are, and when each will be taken. */
#include "capture/tracer.h"

#include "capture/survey.h"
#include "capture/syscall_rules.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Stopping, copying and releasing one idle thread, with room for a slow machine. */
#define COST_PER_IDLE_THREAD (40 * MICROSECOND)

static struct tracee *enrol(struct tracer *tracer, size_t index)
{
    struct tracee *tracee = &tracer->tracees[index];
    struct thread *thread = &tracer->workspace->threads[index];
    int task_dir = tracer->target->task_dir;
    *tracee = (struct tracee){
        .thread = thread,
        .is_leader = thread->tid == tracer->target->identity.pid,
        .role = thread->capture == CAPTURE_NO_STACK ? ROLE_NONE : ROLE_ACTIVE,
        .syscall_fd =
            tracer->descriptors_left-- > 0 ? proc_open(task_dir, thread->tid, "syscall") : -1,
    };
    hash_map_put(&tracer->by_tid, (uint64_t)thread->tid, index);
    if (tracer->request->options->counters)
        proc_read_counters(task_dir, thread->tid, &thread->before);
    return tracee;
}

bool roster_may_stop(struct tracer *tracer, struct tracee *tracee)
{
    if (tracer->mode == STOP_NONE || tracee->unstoppable)
        return false;
    if (tracee->seen.running)
        return true;
    // It would not stop until it woke. It has no call to disturb if it is stopped already.
    if (tracee->thread->state == THREAD_UNINTERRUPTIBLE)
        return false;
    if (tracer->mode == STOP_ALL || tracee->thread->state == THREAD_STOPPED)
        return true;
    // Stopping a thread just after it entered a wait is like stopping it just before.
    enum stop_effect effect = effect_of_stop(tracer->target, &tracee->seen.syscall);
    return effect == STOP_HARMLESS || (effect == STOP_RESTARTS && tracee->just_moved);
}

static void choose_role(struct tracer *tracer, struct tracee *tracee)
{
    // Other states pass quickly: another stackdump may have been holding it during the survey.
    if ((tracee->thread->state != THREAD_SLEEPING && !tracee_read_state(tracee, tracer->target)) ||
        !tracee_look(tracee, tracer->target))
        return;
    tracee->thread->syscall = tracee->seen.syscall;
    resolve_restart(tracer->target, tracee->thread->tid, &tracee->thread->syscall);
    if (tracee->seen.running)
        tracee->role = ROLE_ACTIVE;
    else
        tracee->role = roster_may_stop(tracer, tracee) ? ROLE_IDLE : ROLE_IN_PLACE;
}

static bool has_children(const struct target *target, pid_t tid)
{
    char children[8];
    return proc_read_short(target->task_dir, tid, "children", children, sizeof(children)) &&
           children[0];
}

/*
 * The kernel drops an ignored signal at once, unless the thread it is addressed to is traced. Then
 * it wakes a sibling, whose epoll_wait fails. kill() addresses the leader, and SIGCHLD the thread
 * that forked.
 */
static void shield_from_ignored_signals(struct tracer *tracer, const struct proc_status *leader)
{
    bool any_in_place = false, any_active = false;
    EACH_TRACEE (tracee, tracer) {
        any_in_place |=
            tracee->role == ROLE_IN_PLACE && tracee->thread->state != THREAD_UNINTERRUPTIBLE;
        any_active |= tracee->role == ROLE_ACTIVE;
    }
    bool sigchld_matters =
        (any_in_place || any_active) && !(leader->caught_signals >> (SIGCHLD - 1) & 1);
    EACH_TRACEE (tracee, tracer)
        if (tracee->role == ROLE_IDLE &&
            (tracee->is_leader ||
             (sigchld_matters && has_children(tracer->target, tracee->thread->tid))))
            tracee->role = any_in_place ? ROLE_IN_PLACE : ROLE_BRIEF;
}

/* The idle threads that --max-pause leaves no time for are read in place, which holds nobody. */
static void fit_idle_threads_in_pause(struct tracer *tracer)
{
    int64_t room = tracer->request->options->max_pause / 2 / COST_PER_IDLE_THREAD;
    EACH_TRACEE (tracee, tracer)
        if (tracee->role == ROLE_IDLE && room-- <= 0)
            tracee->role = ROLE_IN_PLACE;
}

void roster_build(struct tracer *tracer)
{
    struct workspace *workspace = tracer->workspace;
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    tracer->descriptors_left = (int)(MIN(descriptors.rlim_cur, INT_MAX) / 2);
    tracer->tracees = xcalloc(workspace->thread_capacity, sizeof(*tracer->tracees));

    struct proc_status leader = {0};
    proc_read_status(tracer->target->task_dir, tracer->target->live_tid, &leader);
    for (size_t i = 0; i < workspace->thread_count; i++) {
        struct tracee *tracee = enrol(tracer, i);
        if (tracee->thread->tid == tracer->target->live_tid && leader.tracer) {
            tracee->thread->tracer = leader.tracer;
            tracee->unstoppable = true;
        }
        if (tracee->role != ROLE_NONE)
            choose_role(tracer, tracee);
    }
    if (tracer->mode == STOP_SAFE)
        shield_from_ignored_signals(tracer, &leader);
    fit_idle_threads_in_pause(tracer);
}

/* The directory has a link for each thread, which is far cheaper to ask for than a listing. */
static bool all_threads_are_known(const struct tracer *tracer)
{
    size_t known = 0;
    EACH_TRACEE (tracee, tracer)
        known += tracee->thread->capture != CAPTURE_ENDED;
    struct stat directory;
    return fstat(tracer->target->task_dir, &directory) == 0 && directory.st_nlink == known + 2;
}

static bool add_thread(struct tracer *tracer, pid_t tid)
{
    struct workspace *workspace = tracer->workspace;
    const uint64_t *index = hash_map_find(&tracer->by_tid, (uint64_t)tid);
    struct thread thread = unsurveyed_thread(tid);
    // An ended thread's ID may have passed to a new one.
    if ((index && workspace->threads[*index].capture != CAPTURE_ENDED) ||
        !survey_thread(tracer->target, &thread))
        return false;
    if (workspace->thread_count == workspace->thread_capacity) {
        workspace->threads_missed = true;
        return false;
    }
    workspace->threads[workspace->thread_count] = thread;
    enrol(tracer, workspace->thread_count);
    workspace->thread_count++;
    return true;
}

bool roster_add_new_threads(struct tracer *tracer)
{
    // A listing skips threads if one ends while it is being made, so a fruitless one is repeated.
    AUTO_VECTOR struct tids tids = {0};
    bool added = false;
    for (int attempt = 0; attempt < 3 && !added && !all_threads_are_known(tracer); attempt++) {
        proc_list(tracer->target->task_dir, &tids);
        VECTOR_EACH (tid, &tids.list)
            added |= add_thread(tracer, *tid);
    }
    return added;
}

void roster_free(struct tracer *tracer)
{
    EACH_TRACEE (tracee, tracer)
        cleanup_close(&tracee->syscall_fd);
    free(tracer->tracees);
    hash_map_free(&tracer->by_tid);
}
