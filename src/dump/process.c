#include "dump/process.h"

#include "base/clock.h"
#include "base/guard.h"
#include "base/race_point.h"
#include "capture/capture.h"
#include "dump/resting.h"
#include "modules/dwarf_image.h"
#include "modules/libc.h"
#include "remote/page_cache.h"
#include "report/build/build.h"
#include "runtimes/runtimes.h"
#include "unwind/libunwind.h"
#include "values/arguments.h"
#include <elf.h>

/* A stack whose top is not known is copied up to the first, and if that was too little, again. */
#define SHORT_STACK_LIMIT (128 * KIB)
#define LONG_STACK_LIMIT (64 * MIB)
/* However long the search for fibers took, the threads get this much. */
#define LEAST_CAPTURE_TIME SECOND
/* While a thread that was not stopped tears the copy. It may be stopped or asleep the next time. */
#define MOST_ATTEMPTS 6

/* What the captures of one process have cost so far. */
struct attempts {
    unsigned count;
    int64_t last_began;
    int64_t held; /* the longest hold of each, in sum */
    int64_t longest_hold;
    bool copies_all_in_stop;
};

struct pipeline {
    const struct process_job *job;
    struct snapshot snapshot;
    struct module_set modules;
    struct module_set unloaded;
    struct debug_search debug_search;
    struct runtimes runtimes;
    struct capture_request request;
    struct process process;
    struct instant instant;
    struct code_sources sources;
    struct unwind_world world;
    struct libunwind *libunwind; /* if it was asked for */
    struct tasks tasks;
    struct page_cache pointees;
    struct value_reader values; /* for --args */
    struct stack_names names;
    struct warnings warnings;
    const struct report_process *earlier;
    struct hash_map resting;
    struct pause earlier_pauses;
    int64_t held_again; /* the longest hold of each further snapshot, in sum */
};

static void ignore_progress(UNUSED const char *line)
{
}

/* After each capture, since a worker may die before the next. */
static void count_pause(struct pipeline *pipeline)
{
    const struct process_job *job = pipeline->job;
    if (!job->cache->pauses)
        return;
    struct pause *sum = pause_ledger_at(job->cache->pauses, job->target->identity.pid);
    *sum = pipeline->earlier_pauses;
    pause_add(sum, pipeline->snapshot.pause);
}

static void copy_pages(void *argument, struct copier *copier, UNUSED enum copy_scope scope)
{
    const struct ranges *pages = argument;
    copier->copy(copier, pages->list.items, pages->list.count, NULL);
}

static bool snapshot_again(struct process *process, const struct ranges *pages,
                           struct snapshot *snapshot)
{
    struct pipeline *pipeline = CONTAINER_OF(process, struct pipeline, process);
    struct capture_options options = pipeline->job->options->capture;
    if (pipeline->held_again + 2 * pipeline->snapshot.pause.longest_hold >= options.max_pause)
        return false;
    options.stop = pipeline->snapshot.may_stop_again ? STOP_SAFE : STOP_NONE;
    options.counters = false;
    struct capture_request request = {&options,
                                      process->deadline,
                                      pipeline->request.unbounded_stack_limit,
                                      copy_pages,
                                      (void *)pages,
                                      ranges_size(pages),
                                      .has_parked_tasks = true,
                                      .copies_all_in_stop = true,
                                      .spare_signal = pipeline->request.spare_signal};
    struct warnings ignored = {0};
    struct error *error = capture(process->target, &request, snapshot, &ignored);
    bool is_whole = !error && snapshot->runtimes_copied && !warnings_incomplete(&ignored);
    warnings_free(&ignored);
    error_free(error);
    pipeline->held_again += snapshot->pause.longest_hold;
    pause_add(&pipeline->snapshot.pause, snapshot->pause);
    count_pause(pipeline);
    return is_whole;
}

static void pipeline_init(struct pipeline *pipeline, const struct process_job *job)
{
    *pipeline = (struct pipeline){.job = job, .modules.pool = &job->cache->modules};
    snapshot_init(&pipeline->snapshot, job->target->arch);
    pipeline->snapshot.main_stack = target_auxv(job->target, AT_RANDOM);
    pipeline->debug_search = (struct debug_search){
        .paths = job->options->debuginfo_path,
        .debuginfod = job->options->debuginfod,
        .root_dir = job->target->shares_our_root ? -1 : job->target->root_dir,
        .deadline = job->deadline,
        .progress = job->options->progress,
    };
    if (job->options->args)
        dwarf_image_want_locations();
    pipeline->tasks.arena = &job->report->arena;
    pipeline->process = (struct process){
        .options = &job->options->runtimes,
        .target = job->target,
        .modules = &pipeline->modules,
        .maps = &pipeline->snapshot.maps,
        .warnings = &pipeline->warnings,
        // Searching must leave time for the stop and for all that follows it.
        .deadline = job->deadline - (job->deadline - clock_now()) / 3,
        .progress = job->options->progress ? job->options->progress : ignore_progress,
        .snapshot_again = snapshot_again,
    };
    pipeline->world = (struct unwind_world){
        .arch = job->target->arch,
        .maps = &pipeline->snapshot.maps,
        .modules = &pipeline->modules,
        .sources = &pipeline->sources,
        .code = &job->target->memory,
    };
}

static void pipeline_free(struct pipeline *pipeline)
{
    runtimes_free(&pipeline->runtimes);
    libunwind_free(pipeline->libunwind);
    unwinder_free(pipeline->instant.unwinder);
    value_reader_free(&pipeline->values);
    page_cache_free(&pipeline->pointees);
    stack_names_free(&pipeline->names);
    tasks_free(&pipeline->tasks);
    vector_free(&pipeline->sources.list);
    module_set_free(&pipeline->modules);
    module_set_free(&pipeline->unloaded);
    snapshot_free(&pipeline->snapshot);
    warnings_free(&pipeline->warnings);
    hash_map_free(&pipeline->resting);
}

static void update_modules(struct pipeline *pipeline, struct module_set *unloaded,
                           struct warnings *warnings)
{
    module_set_update(&pipeline->modules, pipeline->job->target, &pipeline->snapshot.maps,
                      &pipeline->debug_search, unloaded, warnings);
    VECTOR_EACH (module, &pipeline->modules.loaded)
        (*module)->needs_only_symbols |=
            pipeline->job->options->folds_libc && is_toolchain_file((*module)->path);
}

static uint64_t process_key(const struct process_job *job)
{
    const struct identity *identity = &job->target->identity;
    return identity->start_ticks << 32 | (uint32_t)identity->pid;
}

static bool has_long_stacks(const struct process_job *job)
{
    return hash_map_find(&job->cache->long_stacks, process_key(job));
}

/*
 * Under Yama only an ancestor may trace, so one that traces from a thread cannot leave the dump to
 * a worker. A worker then goes through each half first, to find what must be banned. True in that
 * one.
 */
static bool begin_rehearsal(struct pipeline *pipeline)
{
    if (!pipeline->job->options->capture.trace_from_thread || guard_fork() != IN_WORKER)
        return false;
    pipeline->snapshot.may_stop_again = false;
    return true;
}

static struct runtime_needs find_runtimes(struct pipeline *pipeline)
{
    update_modules(pipeline, NULL, &pipeline->warnings);
    runtimes_detect(&pipeline->runtimes, &pipeline->process);
    return runtimes_prepare(&pipeline->runtimes, &pipeline->snapshot);
}

static void take_saved_snapshot(struct pipeline *pipeline)
{
    capture_from_core(pipeline->job->target, &pipeline->snapshot, &pipeline->warnings);
    find_runtimes(pipeline);
}

static struct error *take_live_snapshot(struct pipeline *pipeline, const struct attempts *attempts)
{
    const struct process_job *job = pipeline->job;
    capture_warm_up(job->target, &job->options->capture);
    struct error *error = capture_survey(job->target, &pipeline->snapshot);
    if (error)
        return error;
    bool is_rehearsal = begin_rehearsal(pipeline);
    // Files are opened now, since the process may be gone by the time that they are read.
    struct runtime_needs needs = find_runtimes(pipeline);
    if (is_rehearsal)
        _exit(EXIT_SUCCESS);
    race_point("prepared");
    // Parked fibers are true only if all threads are seen to stand still.
    if (job->options->runtimes.fibers == FIBERS_NONE)
        pipeline->earlier = find_earlier_dump(job->earlier, job->target->identity.pid,
                                              job->target->identity.start_ticks);
    if (pipeline->earlier)
        list_resting_threads(pipeline->earlier, &pipeline->resting);
    bool stops_all = job->options->capture.stop == STOP_ALL;
    pipeline->request = (struct capture_request){
        .options = &job->options->capture,
        .unbounded_stack_limit = has_long_stacks(job) ? LONG_STACK_LIMIT : SHORT_STACK_LIMIT,
        .copy_more = needs.copies ? runtimes_copy : NULL,
        .argument = &pipeline->runtimes,
        .more_bytes = needs.bytes + (stops_all ? needs.later_bytes : 0),
        .copies_threads = needs.copies_threads,
        .has_own_frames = needs.has_own_frames,
        .has_parked_tasks = needs.has_parked_tasks,
        .copies_all_in_stop = attempts->copies_all_in_stop,
        .resting = &pipeline->resting,
        .spare_signal = needs.spare_signal,
    };
    pipeline->request.deadline = MAX(job->deadline, clock_now() + LEAST_CAPTURE_TIME);
    pipeline->earlier_pauses = *pause_ledger_at(job->cache->pauses, job->target->identity.pid);
    error = capture(job->target, &pipeline->request, &pipeline->snapshot, &pipeline->warnings);
    count_pause(pipeline);
    if (error)
        return error;

    race_point("released");
    pipeline->process.deadline = pipeline->request.deadline;
    runtimes_recheck(&pipeline->runtimes, &pipeline->snapshot);
    if (needs.copies_later && !(stops_all && snapshot_stood_still(&pipeline->snapshot)))
        capture_later(job->target, &pipeline->request, &pipeline->snapshot, needs.later_bytes,
                      runtimes_copy_later);
    update_modules(pipeline, &pipeline->unloaded, &pipeline->warnings);
    return NULL;
}

static struct error *start_unwinders(struct pipeline *pipeline)
{
    pipeline->process.deadline = pipeline->world.deadline = pipeline->job->deadline;
    pipeline->instant = (struct instant){&pipeline->snapshot, unwinder_new(&pipeline->world)};
    if (pipeline->job->options->args)
        unwinder_keep_registers(pipeline->instant.unwinder);
    runtimes_add_code(&pipeline->runtimes, &pipeline->instant, &pipeline->sources);
    if (pipeline->job->options->unwinder == UNWINDER_LIBUNWIND)
        return libunwind_new(pipeline->instant.unwinder, &pipeline->libunwind);
    return NULL;
}

static void unwind_one(struct pipeline *pipeline, struct thread *thread, struct trace *trace)
{
    if (pipeline->libunwind)
        libunwind_thread(pipeline->libunwind, &pipeline->snapshot, thread, trace);
    else
        unwind_thread(pipeline->instant.unwinder, &pipeline->snapshot, thread, trace);
    thread->lacks_registers = trace->lacks_registers;
}

static void unwind_with_full_registers(struct pipeline *pipeline)
{
    struct snapshot *snapshot = &pipeline->snapshot;
    AUTO_VECTOR(size_t) lacking = {0};
    for (size_t i = 0; i < snapshot->threads.count; i++)
        if (snapshot->threads.items[i].lacks_registers)
            vector_push(&lacking, i);
    if (lacking.count)
        capture_full_registers(pipeline->job->target, &pipeline->request, snapshot);
    VECTOR_EACH (index, &lacking)
        if (!snapshot->threads.items[*index].lacks_registers)
            unwind_one(pipeline, &snapshot->threads.items[*index],
                       &pipeline->tasks.threads.items[*index].trace);
}

/* False if a walk ran off the end of a copy that a higher limit would make longer. */
static bool unwind_threads(struct pipeline *pipeline)
{
    bool copied_enough = true;
    if (!pipeline->job->target->core) {
        // An argument may be in any register.
        VECTOR_EACH (thread, &pipeline->snapshot.threads)
            thread->lacks_registers =
                thread->capture == CAPTURE_IN_PLACE &&
                (pipeline->job->options->args || halt_hides_call(pipeline->snapshot.arch, thread));
        capture_full_registers(pipeline->job->target, &pipeline->request, &pipeline->snapshot);
    }
    VECTOR_EACH (thread, &pipeline->snapshot.threads) {
        struct thread_task task = {
            {.tid = thread->tid, .stack = NO_STACK}, .fiber = NO_FIBER, .own_stack = NO_STACK};
        unwind_one(pipeline, thread, &task.trace);
        copied_enough &= !thread->stack_truncated || task.trace.end != END_UNREADABLE ||
                         task.trace.base - thread->stack.start < thread->stack.size / 2;
        vector_push(&pipeline->tasks.threads, task);
    }
    runtimes_ask_for_registers(&pipeline->runtimes, &pipeline->instant, &pipeline->tasks);
    unwind_with_full_registers(pipeline);
    return copied_enough;
}

static void read_arguments(void *argument, const struct stack_in_progress *stack)
{
    struct pipeline *pipeline = argument;
    bool is_own_stack = !stack->thread && !stack->task->id;
    if (!is_own_stack && !deadline_passed(pipeline->job->deadline))
        stack->task->args = arguments_read(&pipeline->values, stack->trace, stack->bytes);
}

static void number_arguments(struct pipeline *pipeline, struct task *task)
{
    if (task->args.count)
        arguments_number(&task->args, &pipeline->names,
                         &pipeline->tasks.stacks.stacks.items[task->stack]);
}

/* False if tasks were lost to a thread that ran during the copy. */
static bool list_tasks(struct pipeline *pipeline)
{
    const struct process_job *job = pipeline->job;
    if (job->options->capture.counters && !job->target->core)
        capture_counters_after(job->target, &pipeline->snapshot);
    if (job->options->args) {
        page_cache_init(&pipeline->pointees, &job->target->memory);
        pipeline->values =
            (struct value_reader){&pipeline->modules, pipeline->instant.unwinder,
                                  &pipeline->pointees.memory, .names = &job->report->arena};
        pipeline->tasks.last_visitor = (struct stack_visitor){read_arguments, pipeline};
    }
    return runtimes_list(&pipeline->runtimes, &pipeline->instant, &pipeline->tasks);
}

static void add_to_report(struct pipeline *pipeline)
{
    const struct process_job *job = pipeline->job;
    name_stacks(&pipeline->names, &pipeline->tasks.stacks, &pipeline->sources, &pipeline->modules,
                &pipeline->snapshot.maps);
    VECTOR_EACH (thread, &pipeline->tasks.threads)
        number_arguments(pipeline, &thread->task);
    VECTOR_EACH (fiber, &pipeline->tasks.fibers)
        number_arguments(pipeline, fiber);
    if (decoder_failure())
        warnings_add(&pipeline->warnings, WARNING_NOTE, "capstone_missing",
                     "machine code cannot be decoded, so fibers, and frames without unwind "
                     "rules, may be missing; install the Capstone library (%s)",
                     decoder_failure());
    report_add_process(job->report, &(struct report_input){
                                        .target = job->target,
                                        .snapshot = &pipeline->snapshot,
                                        .tasks = &pipeline->tasks,
                                        .names = &pipeline->names,
                                        .executable = module_set_executable(&pipeline->modules),
                                        .warnings = &pipeline->warnings,
                                        .shows_secrets = job->options->args,
                                    });
    if (job->diagnosis)
        diagnosis_add_process(job->diagnosis, job->report, job->target, &pipeline->snapshot,
                              &pipeline->modules, &pipeline->tasks, pipeline->instant.unwinder);
    if (pipeline->earlier)
        carry_resting_threads(pipeline->earlier, &pipeline->resting, &pipeline->snapshot,
                              job->report);
}

static void count_attempt(struct attempts *attempts, struct pause pause)
{
    attempts->count++;
    attempts->held += pause.longest_hold;
    attempts->longest_hold = MAX(attempts->longest_hold, pause.longest_hold);
}

static bool affords_another(const struct process_job *job, const struct attempts *attempts)
{
    int64_t now = clock_now();
    return !job->earlier && attempts->count < MOST_ATTEMPTS &&
           attempts->held + attempts->longest_hold < job->options->capture.max_pause &&
           now + 4 * (now - attempts->last_began) < job->deadline &&
           target_is_same_program(job->target);
}

/* Returns false, and adds nothing to the report, if another capture is likely to do better. */
static bool report_on_capture(struct pipeline *pipeline, struct attempts *attempts)
{
    const struct process_job *job = pipeline->job;
    struct snapshot *snapshot = &pipeline->snapshot;
    bool copied_enough = unwind_threads(pipeline);
    count_attempt(attempts, snapshot->pause);
    count_pause(pipeline);
    if (!copied_enough && !has_long_stacks(job) && target_is_same_program(job->target)) {
        hash_map_put(&job->cache->long_stacks, process_key(job), true);
        return false;
    }
    if (!list_tasks(pipeline) && affords_another(job, attempts)) {
        attempts->copies_all_in_stop |=
            snapshot->copied_ahead && pipeline->request.has_parked_tasks;
        return false;
    }

    add_to_report(pipeline);
    return true;
}

struct error *dump_process(const struct process_job *job)
{
    struct attempts attempts = {0};
    struct error *error = NULL;
    for (bool is_done = false; !is_done;) {
        attempts.last_began = clock_now();
        struct pipeline pipeline;
        pipeline_init(&pipeline, job);
        if (job->target->core)
            take_saved_snapshot(&pipeline);
        else
            error = take_live_snapshot(&pipeline, &attempts);
        bool is_rehearsal = !error && begin_rehearsal(&pipeline);
        if (!error)
            error = start_unwinders(&pipeline);
        is_done = error || report_on_capture(&pipeline, &attempts);
        pipeline_free(&pipeline);
        if (is_rehearsal)
            _exit(EXIT_SUCCESS);
    }
    return error;
}

void dump_cache_free(struct dump_cache *cache)
{
    module_pool_free(&cache->modules);
    hash_map_free(&cache->long_stacks);
}
