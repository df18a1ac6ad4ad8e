#include "capture/running.h"

#include "base/file.h"
#include "base/headroom.h"
#include "capture/in_place.h"
#include "capture/roster.h"
#include "capture/vetting.h"

#define SHORTEST_NAP (50 * MICROSECOND)
#define LONGEST_NAP (2 * MILLISECOND)
/* How long a thread gets to fall asleep if there is no other way to read it. */
#define DOZE_OFF_TIME (5 * MILLISECOND)
/* The same in CPU time, for one that stays in the kernel and cannot be sampled. */
#define MOST_CPU_TIME (150 * MILLISECOND)
/* A thread that the scheduler starves is awaited for this long since the last news of any. */
#define PATIENCE SECOND
/* The same if its sample has come, and only the decision is missing. */
#define PATIENCE_FOR_DECISION (250 * MILLISECOND)

#define MOST_SAMPLERS 256
#define SPARE_DESCRIPTORS 4
/* A thread that keeps loading libraries must be sampled between two of them. */
#define MOST_ATTEMPTS 100

struct runner {
    struct tracee *tracee;
    struct sampler sampler;
    bool wants_sampler;
    struct code_list mapped; /* by the thread, between the first check and its reading */
    struct code_list mapped_later;
    struct vetting vetting;
    enum decision decision;
    uint64_t first_cpu_time; /* 0 until the watch has begun */
    bool has_whole_stack;
};

struct runners {
    struct tracer *tracer;
    VECTOR(struct runner) list;
    size_t free_samplers;
    size_t open_samplers;
    int64_t began;
    int64_t last_news;
    bool may_gain_privilege;
    bool hides_sleepers; /* the kernel shows no calls, so sleepers are among the runners */
};

static bool is_running(const struct runner *runner)
{
    return runner->tracee->role == ROLE_RUNNING;
}

static bool has_sample(const struct runner *runner)
{
    return runner->tracee->thread->capture == CAPTURE_SAMPLED;
}

static void close_sampler(struct runners *runners, struct runner *runner)
{
    if (!sampler_is_open(&runner->sampler))
        return;
    sampler_close(&runner->sampler);
    runners->open_samplers--;
    runners->free_samplers++;
}

/* Returns whether some thread must wait for another's sampler. */
static bool open_samplers(struct runners *runners)
{
    VECTOR_EACH (runner, &runners->list) {
        if (!runner->wants_sampler || !is_running(runner))
            continue;
        if (runners->free_samplers && sampler_open(&runner->sampler, runners->tracer->target->arch,
                                                   runner->tracee->thread->tid)) {
            runners->free_samplers--;
            runners->open_samplers++;
            // On a loaded machine, the first event takes the kernel a good while to open.
            runners->last_news = clock_now();
            runner->first_cpu_time = 0;
        } else if (runners->open_samplers) {
            runners->free_samplers = 0;
            return true;
        }
        runner->wants_sampler = false;
    }
    return false;
}

static void take_sample(struct runners *runners, struct runner *runner)
{
    struct sample sample;
    if (!sampler_poll(&runner->sampler, &sample,
                      has_sample(runner) ? &runner->mapped_later : &runner->mapped))
        return;
    vetting_add_sample(&runner->vetting, &sample);
    if (has_sample(runner))
        return;
    struct thread thread = *runner->tracee->thread;
    thread.registers = sample.registers;
    thread.capture = CAPTURE_SAMPLED;
    recover_thread_pointer(&runners->tracer->stacks, &thread);
    runner->has_whole_stack = keep_sampled_stack(&runners->tracer->stacks, &thread, sample.stack);
    *runner->tracee->thread = thread;
    runners->last_news = clock_now();
}

static bool is_hidden_sleeper(const struct runners *runners, const struct runner *runner)
{
    struct proc_stat stat;
    return runners->hides_sleepers &&
           proc_read_stat(runners->tracer->target->task_dir, runner->tracee->thread->tid, &stat) &&
           stat.state != 'R';
}

static enum decision judge(const struct runners *runners, const struct runner *runner)
{
    const struct tracer *tracer = runners->tracer;
    if (!tracer->may_stop || runners->may_gain_privilege || runner->tracee->unstoppable ||
        runner->decision == DECISION_LEAVE || is_hidden_sleeper(runners, runner))
        return DECISION_LEAVE;
    if (!has_sample(runner))
        return runner->wants_sampler || sampler_is_open(&runner->sampler)
                   ? DECISION_OPEN
                   : vetting_by_counters(&runner->vetting);
    if (!sampler_is_open(&runner->sampler))
        return DECISION_LEAVE;
    bool stop_gains = tracer->request->copy_more || !runner->has_whole_stack;
    return vetting_by_samples(&runner->vetting, stop_gains);
}

static bool is_worth_waiting_for(const struct runners *runners, const struct runner *runner)
{
    const struct tracer *tracer = runners->tracer;
    int64_t now = clock_now();
    if (!is_running(runner) || runner->decision == DECISION_STOP)
        return false;
    if (has_sample(runner))
        return runner->decision == DECISION_OPEN && now - runners->began < PATIENCE_FOR_DECISION;
    if (!tracer->may_sample && !tracer->may_stop)
        return now - runners->began < DOZE_OFF_TIME;
    return now - runners->last_news < PATIENCE &&
           (runner->wants_sampler ||
            runner->tracee->counters.cpu_ns - runner->first_cpu_time < MOST_CPU_TIME);
}

static void observe(struct runners *runners, struct runner *runner)
{
    bool is_settled = has_sample(runner) && runner->decision == DECISION_LEAVE;
    if (!is_running(runner) || is_settled)
        return;
    if (sampler_is_open(&runner->sampler))
        take_sample(runners, runner);
    // A sleep says more than a sample, unless it may be in other code than `mapped` has.
    if (!runner->mapped_later.list.count &&
        (catch_asleep(runners->tracer, runner->tracee) || !is_running(runner))) {
        runners->last_news = clock_now();
        return;
    }
    if (!runner->first_cpu_time)
        runner->first_cpu_time = runner->tracee->counters.cpu_ns;
    // A decision for a stop is checked again each time, since the stop has yet to come.
    runner->decision = judge(runners, runner);
    if (sampler_is_open(&runner->sampler) &&
        !(has_sample(runner) && runner->decision == DECISION_LEAVE))
        sampler_arm(&runner->sampler);
}

static void observe_until_settled(struct runners *runners, bool samplers_are_short)
{
    int64_t now = clock_now();
    int64_t deadline = now + (runners->tracer->deadline - now) / 2;
    for (;;) {
        bool waiting = false;
        VECTOR_EACH (runner, &runners->list) {
            observe(runners, runner);
            if (samplers_are_short && (has_sample(runner) || !is_running(runner)))
                close_sampler(runners, runner);
            waiting |= is_worth_waiting_for(runners, runner);
        }
        if (!waiting || deadline_passed(deadline))
            return;
        samplers_are_short = open_samplers(runners);
        clock_sleep(MIN(SHORTEST_NAP + (clock_now() - runners->began) / 50, LONGEST_NAP));
    }
}

static void read_again(const struct runners *runners, struct runner *runner)
{
    tracee_forget_reading(runner->tracee);
    runner->wants_sampler = runners->tracer->may_sample && !sampler_is_open(&runner->sampler);
}

static void forget_earlier_records(struct runner *runner)
{
    struct sample stale;
    if (!is_running(runner) || has_sample(runner))
        return;
    while (sampler_is_open(&runner->sampler) &&
           sampler_poll(&runner->sampler, &stale, &runner->mapped))
        continue;
    runner->mapped.list.count = runner->mapped_later.list.count = 0;
}

/*
 * The frames of a thread that runs on get their names from the maps of a later moment. So a reading
 * counts only if those still have the code that was mapped then. Returns whether all do.
 */
static bool read_between_two_checks(struct runners *runners, bool is_first_look)
{
    struct live_maps *maps = &runners->tracer->maps;
    bool samplers_are_short = !is_first_look && open_samplers(runners);
    VECTOR_EACH (runner, &runners->list)
        forget_earlier_records(runner);
    live_maps_check_code(maps, true);
    VECTOR_EACH (runner, &runners->list)
        if (thread_has_registers(runner->tracee->thread) &&
            runner->tracee->code_epoch != maps->code_epoch)
            read_again(runners, runner);
    AUTO_VECTOR struct code_list before = code_list_of(maps->current);

    if (is_first_look) {
        VECTOR_EACH (runner, &runners->list)
            catch_asleep(runners->tracer, runner->tracee);
    } else {
        observe_until_settled(runners, samplers_are_short);
    }

    live_maps_check_code(maps, false);
    bool all_count = true;
    VECTOR_EACH (runner, &runners->list) {
        struct tracee *tracee = runner->tracee;
        tracee->code_epoch = maps->code_epoch;
        if (!thread_has_registers(tracee->thread) ||
            (code_list_is_in(&before, &runner->mapped, maps->current) &&
             code_list_is_in(&runner->mapped, NULL, maps->current)))
            continue;
        read_again(runners, runner);
        all_count = false;
    }
    return all_count;
}

static void begin_watching(struct runners *runners)
{
    const struct tracer *tracer = runners->tracer;
    size_t wanted = 0;
    VECTOR_EACH (runner, &runners->list) {
        if (tracer->may_stop)
            vetting_begin(&runner->vetting, tracer->target, runner->tracee->thread->tid);
        runner->wants_sampler = tracer->may_sample && is_running(runner);
        wanted = MIN(wanted + 1, MOST_SAMPLERS);
    }
    size_t descriptors = file_free_descriptors(wanted * SAMPLER_DESCRIPTORS + SPARE_DESCRIPTORS);
    descriptors -= MIN(descriptors, SPARE_DESCRIPTORS);
    runners->free_samplers =
        MIN(descriptors / SAMPLER_DESCRIPTORS, headroom_now() / 8 / SAMPLER_RING_SIZE);
    runners->hides_sleepers =
        proc_hides_syscalls(tracer->target->task_dir, tracer->target->live_tid);
    runners->may_gain_privilege = tracing_may_cost_privilege(tracer->target);
    runners->began = runners->last_news = clock_now();
}

static bool any_is_running(const struct runners *runners)
{
    VECTOR_EACH (runner, &runners->list)
        if (is_running(runner))
            return true;
    return false;
}

void read_running_threads(struct tracer *tracer)
{
    struct runners runners = {tracer};
    EACH_TRACEE (tracee, tracer)
        if (tracee->role == ROLE_RUNNING)
            vector_push(&runners.list, (struct runner){tracee});
    // Most have only woken for a moment, and need no sampler.
    if (runners.list.count)
        read_between_two_checks(&runners, true);
    if (any_is_running(&runners)) {
        begin_watching(&runners);
        for (int i = 0; i < MOST_ATTEMPTS && !read_between_two_checks(&runners, false); i++)
            continue;
    }
    VECTOR_EACH (runner, &runners.list) {
        close_sampler(&runners, runner);
        vector_free(&runner->mapped.list);
        vector_free(&runner->mapped_later.list);
        if (is_running(runner) && runners.hides_sleepers)
            tracee_read_state(runner->tracee, tracer->target);
        if (is_running(runner))
            runner->tracee->role = runner->decision == DECISION_STOP ? ROLE_STOP : ROLE_DONE;
    }
    vector_free(&runners.list);
}
