/* Which threads there are, and when each will be taken. */
#include "capture/tracer.h"

#include "capture/survey.h"
#include "capture/syscall_rules.h"
#include "target/descendants.h"

#include <signal.h>
#include <sys/resource.h>

/* Stopping, copying and releasing one idle thread, with room for a slow machine. */
#define COST_PER_IDLE_THREAD (40 * MICROSECOND)
/* After this many idle threads in a row, only one in so many is looked at ahead of the stop. */
#define SAMPLE_PERIOD 16

/* NULL if there is no room. */
static struct tracee *enrol(struct tracer *tracer, struct thread surveyed)
{
    struct workspace *workspace = tracer->workspace;
    size_t index = workspace->thread_count;
    if (index == workspace->thread_capacity) {
        workspace->threads_missed = true;
        return NULL;
    }
    struct tracee *tracee = &tracer->tracees[index];
    struct thread *thread = &workspace->threads[index];
    *thread = surveyed;
    *tracee = (struct tracee){
        .thread = thread,
        .is_leader = thread->tid == tracer->target->identity.pid,
        .role = thread->capture == CAPTURE_NO_STACK ? ROLE_NONE : ROLE_ACTIVE,
        // Opened now, since that would add half to the hold.
        .syscall_fd = tracer->descriptors_left-- > 0
                          ? proc_open(tracer->target->task_dir, thread->tid, "syscall")
                          : -1,
    };
    hash_map_put(&tracer->by_tid, (uint64_t)thread->tid, index);
    if (tracer->request->options->counters)
        proc_read_counters(tracer->target->task_dir, thread->tid, &thread->before);
    workspace->thread_count++;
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
    if (!tracee_look(tracee, tracer->target))
        return;
    tracee->thread->syscall = tracee->seen.syscall;
    resolve_restart(tracer->target, tracee->thread->tid, &tracee->thread->syscall);
    if (tracee->seen.running)
        tracee->role = ROLE_ACTIVE;
    else
        tracee->role = roster_may_stop(tracer, tracee) ? ROLE_IDLE : ROLE_IN_PLACE;
}

void roster_drop_presumption(struct tracer *tracer, struct tracee *tracee)
{
    if (!tracee->presumed_idle)
        return;
    tracee->presumed_idle = false;
    if (tracee_read_state(tracee, tracer->target))
        choose_role(tracer, tracee);
}

/* Whether the last look says all that there is to know before a stop. */
static bool is_plainly_idle(const struct target *target, const struct tracee *tracee)
{
    return !tracee->seen.running && !is_restart(target->arch, &tracee->seen.syscall) &&
           effect_of_stop(target, &tracee->seen.syscall) == STOP_HARMLESS;
}

bool roster_confirm_presumption(struct tracer *tracer, struct tracee *tracee)
{
    if (!tracee_look(tracee, tracer->target) || !is_plainly_idle(tracer->target, tracee))
        return false;
    tracee->presumed_idle = false;
    tracee->thread->state = THREAD_SLEEPING;
    tracee->thread->syscall = tracee->seen.syscall;
    return true;
}

static bool has_children(const struct target *target, pid_t tid)
{
    char children[8];
    return proc_read_short(target->task_dir, tid, "children", children, sizeof(children)) &&
           children[0];
}

void roster_shield_threads_in_place(struct tracer *tracer)
{
    bool any_in_place = false;
    EACH_TRACEE (tracee, tracer)
        any_in_place |=
            tracee->role == ROLE_IN_PLACE && tracee->thread->state != THREAD_UNINTERRUPTIBLE;
    EACH_TRACEE (tracee, tracer)
        if (any_in_place && tracee->role == ROLE_BRIEF)
            tracee->role = ROLE_IN_PLACE;
}

static bool sigchld_could_disturb(const struct tracer *tracer, const struct proc_status *leader)
{
    bool any_not_held = false;
    EACH_TRACEE (tracee, tracer)
        any_not_held |=
            tracee->role == ROLE_IN_PLACE || tracee->role == ROLE_ACTIVE || tracee->presumed_idle;
    // Asking every process for its parent can be less work than asking every thread.
    return any_not_held && !(leader->caught_signals >> (SIGCHLD - 1) & 1) &&
           !is_childless(tracer->target->identity.pid, tracer->workspace->thread_count / 2);
}

/*
 * The kernel drops an ignored signal at once, unless the thread it is addressed to is traced. Then
 * it wakes a sibling, whose epoll_wait fails. kill() addresses the leader, and SIGCHLD the thread
 * that forked.
 */
static void shield_from_ignored_signals(struct tracer *tracer, const struct proc_status *leader)
{
    bool sigchld_matters = sigchld_could_disturb(tracer, leader);
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role != ROLE_IDLE ||
            !(tracee->is_leader ||
              (sigchld_matters && has_children(tracer->target, tracee->thread->tid))))
            continue;
        roster_drop_presumption(tracer, tracee);
        if (tracee->role == ROLE_IDLE)
            tracee->role = ROLE_BRIEF;
    }
    roster_shield_threads_in_place(tracer);
}

/* The idle threads that --max-pause leaves no time for are read in place, which holds nobody. */
static void fit_idle_threads_in_pause(struct tracer *tracer)
{
    int64_t room = tracer->request->options->max_pause / 2 / COST_PER_IDLE_THREAD;
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role != ROLE_IDLE || room-- > 0)
            continue;
        if (!tracee->presumed_idle || tracee_read_state(tracee, tracer->target))
            tracee->role = ROLE_IN_PLACE;
        tracee->presumed_idle = false;
    }
}

/* A leader that has exited stays listed while its other threads live. */
static struct thread zombie_leader(const struct identity *identity)
{
    struct thread leader = unsurveyed_thread(identity->pid);
    strncpy(leader.name, identity->name, sizeof(leader.name) - 1);
    leader.inner_tid = identity->inner_pid;
    leader.state = THREAD_ZOMBIE;
    leader.capture = CAPTURE_NO_STACK;
    leader.consistent = true;
    return leader;
}

/*
 * Reading /proc costs as much as the stop, and most of a large process's threads are idle pools.
 * Presuming is safe, since every thread is looked at just before it is seized.
 */
static void enrol_all(struct tracer *tracer, const struct proc_status *leader)
{
    const struct target *target = tracer->target;
    AUTO_VECTOR struct tids tids = {0};
    proc_list(target->task_dir, &tids);
    size_t idle_in_a_row = 0;
    VECTOR_EACH (tid, &tids.list) {
        bool presume = idle_in_a_row > SAMPLE_PERIOD && idle_in_a_row % SAMPLE_PERIOD;
        struct thread thread = unsurveyed_thread(*tid);
        if (!(presume ? survey_thread_name : survey_thread)(target, &thread)) {
            if (*tid != target->identity.pid)
                continue;
            thread = zombie_leader(&target->identity);
        }
        struct tracee *tracee = enrol(tracer, thread);
        if (!tracee)
            return;
        if (*tid == target->live_tid && leader->tracer) {
            tracee->thread->tracer = leader->tracer;
            tracee->unstoppable = true;
        }
        tracee->presumed_idle = presume;
        if (presume)
            tracee->role = ROLE_IDLE;
        else if (tracee->role != ROLE_NONE)
            choose_role(tracer, tracee);
        bool idle = presume || (tracee->role == ROLE_IDLE && thread.state == THREAD_SLEEPING &&
                                is_plainly_idle(target, tracee));
        idle_in_a_row = idle ? idle_in_a_row + 1 : 0;
    }
}

void roster_build(struct tracer *tracer)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    tracer->descriptors_left = (int)(MIN(descriptors.rlim_cur, INT_MAX) / 2);
    tracer->tracees = xcalloc(tracer->workspace->thread_capacity, sizeof(*tracer->tracees));

    struct proc_status leader = {0};
    proc_read_status(tracer->target->task_dir, tracer->target->live_tid, &leader);
    enrol_all(tracer, &leader);
    if (tracer->mode == STOP_SAFE)
        shield_from_ignored_signals(tracer, &leader);
    fit_idle_threads_in_pause(tracer);
}

static bool all_threads_are_known(const struct tracer *tracer)
{
    size_t known = 0;
    EACH_TRACEE (tracee, tracer)
        known += tracee->thread->capture != CAPTURE_ENDED;
    return proc_count_threads(tracer->target->task_dir) == known;
}

static bool add_thread(struct tracer *tracer, pid_t tid)
{
    const uint64_t *index = hash_map_find(&tracer->by_tid, (uint64_t)tid);
    struct thread thread = unsurveyed_thread(tid);
    // An ended thread's ID may have passed to a new one.
    return (!index || tracer->workspace->threads[*index].capture == CAPTURE_ENDED) &&
           survey_thread(tracer->target, &thread) && enrol(tracer, thread);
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
