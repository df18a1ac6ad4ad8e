/* The parent's side: it runs the tracer, and makes a snapshot of what that leaves. */
#include "capture/capture.h"

#include "capture/busy/perf_event.h"
#include "capture/full_registers.h"
#include "capture/kernel_view.h"
#include "capture/launch.h"
#include "capture/rounds.h"
#include "capture/syscall_rules.h"
#include "target/freezer.h"
#include "target/proc_root.h"

/* After a longer search for fibers, the maps are read again. */
#define SURVEY_LIFETIME (100 * MILLISECOND)
/* Reading fewer takes less time than loading the kernel's view, or than warming up the sampler. */
#define MANY_THREADS 200
/* Room for threads that begin while the tracer works. */
#define SPARE_THREADS 8192

void capture_warm_up(const struct target *target, const struct capture_options *options)
{
    if (options->stop == STOP_SAFE && proc_count_threads(target->task_dir) >= MANY_THREADS)
        perf_warm_up();
}

struct error *capture_survey(struct target *target, struct snapshot *snapshot)
{
    snapshot->time = clock_read(CLOCK_REALTIME);
    return target_read_maps(target, &snapshot->maps);
}

/* "[<0>] name+0x1/0x2" on each line becomes "name". Only root may read it. */
static const char *read_kernel_stack(const struct target *target, pid_t tid, struct arena *arena)
{
    char text[4 * KIB], *rest = text;
    AUTO_TEXT struct text names = {0};
    proc_read_short(target->task_dir, tid, "stack", text, sizeof(text));
    for (const char *line; (line = strsep(&rest, "\n")) && (line = strchr(line, ' '));)
        text_printf(&names, "%s%.*s", names.length ? "\n" : "", (int)strcspn(line + 1, "+"),
                    line + 1);
    return arena_strdup(arena, names.bytes);
}

static const char *name_of_process(pid_t pid, struct arena *arena)
{
    AUTO_CLOSE int proc = proc_root_open();
    struct proc_stat stat;
    return proc_read_stat(proc, pid, &stat) ? arena_strdup(arena, stat.name) : NULL;
}

static void adopt_threads(const struct target *target, const struct workspace *workspace,
                          struct snapshot *snapshot)
{
    bool frozen = is_frozen(target->task_dir, target->live_tid);
    vector_reserve(&snapshot->threads, workspace->thread_count);
    for (size_t i = 0; i < workspace->thread_count; i++) {
        struct thread thread = workspace->threads[i];
        if (thread.capture == CAPTURE_ENDED)
            continue;
        if (frozen && (thread.state == THREAD_SLEEPING || thread.state == THREAD_UNINTERRUPTIBLE))
            thread.state = THREAD_FROZEN;
        // The fatal signal has ended every call, though the registers still name it.
        if (workspace->dumping_core)
            thread.syscall.number = NO_SYSCALL;
        if (thread.state == THREAD_UNINTERRUPTIBLE)
            thread.kernel_stack = read_kernel_stack(target, thread.tid, &snapshot->arena);
        if (thread.tracer && !snapshot->tracer_name)
            snapshot->tracer_name = name_of_process(thread.tracer, &snapshot->arena);
        vector_push(&snapshot->threads, thread);
    }
    snapshot_sort_threads(snapshot, target->identity.pid);
}

static void adopt_bytes(const struct workspace *workspace, unsigned round,
                        struct snapshot *snapshot)
{
    for (size_t i = 0; i < workspace->log_count; i++)
        if (workspace->log[i].round == round)
            copied_bytes_add(&snapshot->bytes, workspace->log[i].span);
}

static void adopt(const struct target *target, struct workspace *workspace,
                  struct snapshot *snapshot)
{
    adopt_threads(target, workspace, snapshot);
    // The instant's bytes go on top.
    adopt_bytes(workspace, EVERY_ROUND, snapshot);
    adopt_bytes(workspace, workspace->round, snapshot);
    copied_bytes_seal(&snapshot->bytes);
    if (workspace->maps_text.size)
        maps_parse(&snapshot->maps, (const char *)workspace->maps_text.bytes,
                   workspace->maps_text.size);
    snapshot->time = workspace->time;
    snapshot->runtimes_copied = workspace->runtimes_copied;
    snapshot->copied_ahead = workspace->copied_ahead;
    snapshot->storage = workspace;
    snapshot->storage_size = workspace->size;
}

static void warn_about_gaps(const struct capture_request *request,
                            const struct workspace *workspace, struct warnings *warnings)
{
    if (workspace->dumping_core)
        warnings_add(warnings, WARNING_NOTE, "dumping_core",
                     "the process has crashed and is dumping core, so it was not attached to; read "
                     "the core file with --core once it is written");
    if (workspace->is_full)
        warnings_add(warnings, WARNING_INCOMPLETE, "memory_short",
                     "there was memory for only %zu KiB of stacks, so some are cut short; run "
                     "stackdump outside the process's memory cgroup, or raise its limit",
                     workspace->capacity / KIB);
    else if (request->copy_more && !workspace->runtimes_copied)
        warnings_add(warnings, WARNING_INCOMPLETE, "fibers_cut_short",
                     "the pause ended before all fibers were copied, so some are missing; raise "
                     "--max-pause");
    if (workspace->threads_missed)
        warnings_add(warnings, WARNING_INCOMPLETE, "threads_missed",
                     "new threads appeared faster than they could be read, so some are missing");
    if (workspace->seize_error)
        warnings_add(warnings, WARNING_NOTE, "ptrace_refused",
                     "ptrace was refused (%s), perhaps by a seccomp filter, so threads were read "
                     "without stopping them",
                     strerror(workspace->seize_error));
}

/* An exec ends all other threads some time before it replaces the memory. */
static bool has_lost_all_threads(const struct workspace *workspace)
{
    size_t ended = 0;
    for (size_t i = 0; i < workspace->thread_count; i++) {
        if (workspace->threads[i].capture == CAPTURE_ENDED)
            ended++;
        else if (workspace->threads[i].capture != CAPTURE_NO_STACK)
            return false;
    }
    return ended && workspace->is_finished && !workspace->threads_missed &&
           !workspace->dumping_core;
}

/*
 * Leaves the tracer's workspace only if it has finished. Its pause goes into the snapshot's either
 * way.
 */
static struct error *run_tracer(struct tracer *tracer, void (*job)(struct tracer *),
                                struct snapshot *snapshot)
{
    size_t threads = MAX(proc_count_threads(tracer->target->task_dir), snapshot->threads.count);
    struct error *error = workspace_new(2 * threads + SPARE_THREADS, &tracer->workspace);
    if (error)
        return error;
    tracer->snapshot = snapshot;
    error = tracer_launch(tracer, job);

    const struct workspace *workspace = tracer->workspace;
    struct pause pause = workspace->pause;
    if (!workspace->is_finished && workspace->hold_start) {
        // It died holding threads, at the latest when its timer fired.
        int64_t death =
            MIN(clock_now(), workspace->hold_start + tracer->request->options->max_pause);
        int64_t held = death - workspace->hold_start;
        pause_add(&pause,
                  (struct pause){workspace->world_start ? death - workspace->world_start : 0, held,
                                 held, 1});
    }
    pause_add(&snapshot->pause, pause);

    // A process that has gone since the instant still gets its report.
    if (!error && (has_lost_all_threads(workspace) ||
                   (!workspace->same_program && !target_is_same_program(tracer->target))))
        error = process_gone(tracer->target->identity.pid);
    if (error || !workspace->is_finished) {
        workspace_free(tracer->workspace);
        tracer->workspace = NULL;
    }
    return error;
}

static struct error *explain_no_tracer(const struct target *target, int64_t deadline)
{
    pid_t pid = target->identity.pid;
    if (!deadline_passed(deadline))
        return error_new(ERROR_FAILED,
                         "the tracer of process %d ran out of memory or was killed, each time; see "
                         "ulimit -v, the cgroup's limits and dmesg",
                         pid);
    return error_new(ERROR_FAILED,
                     "process %d could not be read within --timeout; its memory may be locked or "
                     "swapped out: see /proc/%d/task/*/stack, or raise --timeout",
                     pid, pid);
}

/* Starting a tracer would take as long as all the rest. Runtimes are copied only by one. */
static bool capture_at_rest(struct target *target, const struct capture_request *request,
                            size_t threads, struct snapshot *snapshot, struct warnings *warnings)
{
    if (threads >= MANY_THREADS || request->copy_more || request->options->stop == STOP_ALL)
        return false;
    struct tracer tracer = {target, request, snapshot, .deadline = request->deadline};
    AUTO_ERROR struct error *error = workspace_new(threads + 1, &tracer.workspace);
    if (error)
        return false;
    read_threads_at_rest(&tracer);
    if (!tracer.workspace->is_finished || !tracer.workspace->same_program) {
        workspace_free(tracer.workspace);
        return false;
    }
    warn_about_gaps(request, tracer.workspace, warnings);
    adopt(target, tracer.workspace, snapshot);
    snapshot->may_stop_again = request->options->stop != STOP_NONE;
    return true;
}

struct error *capture(struct target *target, const struct capture_request *request,
                      struct snapshot *snapshot, struct warnings *warnings)
{
    // If a tracer dies, the next tries less.
    static const struct {
        bool may_stop, may_sample;
    } attempts[] = {{true, true}, {false, true}, {false, false}, {false, false}};

    struct error *error = NULL;
    if (clock_read(CLOCK_REALTIME) - snapshot->time > SURVEY_LIFETIME)
        error = capture_survey(target, snapshot);
    size_t threads = proc_count_threads(target->task_dir);
    if (error || capture_at_rest(target, request, threads, snapshot, warnings))
        return error;
    // The iterator is loaded here so that it lasts.
    bool has_view = threads >= MANY_THREADS && kernel_view_is_available(target->arch);
    size_t first = request->options->stop == STOP_NONE ? 2 : 0;
    for (size_t i = first; i < ARRAY_SIZE(attempts) && !error; i++) {
        struct tracer tracer = {target, request, .may_stop = attempts[i].may_stop,
                                .may_sample = attempts[i].may_sample, .has_view = has_view};
        error = run_tracer(&tracer, read_all_threads, snapshot);
        if (!tracer.workspace)
            continue;
        if (i > first)
            warnings_add(warnings, WARNING_NOTE, "stop_cut_short",
                         "the stop ran into --max-pause or its tracer was killed, so threads were "
                         "read without stopping them");
        warn_about_gaps(request, tracer.workspace, warnings);
        adopt(target, tracer.workspace, snapshot);
        snapshot->may_stop_again = attempts[i].may_stop && !tracer.workspace->dumping_core;
        return NULL;
    }
    return error ? error : explain_no_tracer(target, request->deadline);
}

void capture_later(struct target *target, const struct capture_request *request,
                   struct snapshot *snapshot, size_t bytes,
                   void (*copy)(void *argument, struct copier *copier, struct snapshot *snapshot))
{
    struct workspace *workspace = snapshot->storage;
    struct recorder recorder;
    recorder_init(&recorder, target, workspace);
    recorder.copier.maps = &snapshot->maps;
    recorder.copier.deadline = request->deadline;
    workspace_make_ready(workspace, bytes);
    copy(request->argument, &recorder.copier, snapshot);
}

static bool read_saved_registers(const struct target *target, struct thread *thread)
{
    struct kernel_thread view;
    if (!kernel_view_thread(target, thread->tid, &view))
        return false;
    struct cpu_state saved = kernel_thread_registers(&view, target->arch);
    unsigned sp = target->arch->sp;
    if (saved.registers.pc != thread->registers.pc ||
        saved.registers.value[sp] != thread->registers.value[sp] ||
        !has_not_run(target, thread->tid, thread->when_read))
        return false;
    if (halt_hides_call(target->arch, thread) && thread->syscall.number == NO_SYSCALL) {
        recover_syscall(target, NULL, &saved);
        thread->syscall = saved.syscall;
        resolve_restart(target, thread->tid, &thread->syscall);
    }
    thread->registers = saved.registers;
    return true;
}

void capture_full_registers(struct target *target, const struct capture_request *request,
                            struct snapshot *snapshot)
{
    struct tracer tracer = {target, request, .may_stop = true};
    bool any_left = false;
    VECTOR_EACH (thread, &snapshot->threads) {
        thread->lacks_registers = thread->lacks_registers && !read_saved_registers(target, thread);
        any_left |= thread->lacks_registers;
    }
    if (any_left && snapshot->may_stop_again)
        error_free(run_tracer(&tracer, fetch_full_registers, snapshot));
    if (!tracer.workspace)
        return;
    for (size_t i = 0; i < tracer.workspace->thread_count; i++) {
        struct thread *thread = &snapshot->threads.items[i];
        if (thread->lacks_registers && tracer.workspace->threads[i].capture == CAPTURE_STOPPED) {
            *thread = tracer.workspace->threads[i];
            thread->lacks_registers = false;
        }
    }
    workspace_free(tracer.workspace);
}
