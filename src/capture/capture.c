/* The parent's side of the stop: it runs the tracer, and makes a snapshot of what that leaves. */
#include "capture/tracer.h"

/* After a longer search for fibers, the maps are read again. */
#define SURVEY_LIFETIME (100 * MILLISECOND)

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

static void adopt_threads(const struct target *target, const struct workspace *workspace,
                          struct snapshot *snapshot)
{
    vector_reserve(&snapshot->threads, workspace->thread_count);
    for (size_t i = 0; i < workspace->thread_count; i++) {
        struct thread thread = workspace->threads[i];
        if (thread.capture == CAPTURE_ENDED)
            continue;
        if (thread.state == THREAD_UNINTERRUPTIBLE)
            thread.kernel_stack = read_kernel_stack(target, thread.tid, &snapshot->arena);
        vector_push(&snapshot->threads, thread);
    }
    snapshot_sort_threads(snapshot, target->identity.pid);
}

static void adopt(const struct target *target, struct workspace *workspace,
                  struct snapshot *snapshot)
{
    adopt_threads(target, workspace, snapshot);
    for (size_t i = 0; i < workspace->log_count; i++)
        if (workspace->log[i].round == EVERY_ROUND || workspace->log[i].round == workspace->round)
            copied_bytes_add(&snapshot->bytes, workspace->log[i].span);
    copied_bytes_seal(&snapshot->bytes);
    if (workspace->maps_text.size)
        maps_parse(&snapshot->maps, (const char *)workspace->maps_text.bytes,
                   workspace->maps_text.size);
    snapshot->time = workspace->time;
    snapshot->runtimes_copied = workspace->runtimes_copied;
    snapshot->storage = workspace;
    snapshot->storage_size = workspace->size;
}

static void warn_about_gaps(const struct capture_request *request,
                            const struct workspace *workspace, struct warnings *warnings)
{
    if (request->copy_more && !workspace->runtimes_copied)
        warnings_add(warnings, WARNING_INCOMPLETE, "fibers_cut_short",
                     "the pause ended before all fibers were copied, so some are missing; raise "
                     "--max-pause");
    if (workspace->threads_missed)
        warnings_add(warnings, WARNING_INCOMPLETE, "threads_missed",
                     "new threads appeared faster than they could be stopped, so some are missing");
    if (workspace->seize_error)
        warnings_add(warnings, WARNING_NOTE, "ptrace_refused",
                     "ptrace was refused (%s), perhaps by a seccomp filter, so threads were read "
                     "without stopping them",
                     strerror(workspace->seize_error));
}

/* Adds this tracer's pause to the snapshot's, whether or not its work will be used. */
static struct error *run_tracer(struct target *target, const struct capture_request *request,
                                enum stop_mode mode, struct snapshot *snapshot,
                                struct workspace **workspace)
{
    struct error *error = workspace_new(proc_count_threads(target->task_dir), workspace);
    if (error)
        return error;
    struct tracer tracer = {
        .target = target,
        .request = request,
        .mode = mode,
        .surveyed_maps = &snapshot->maps,
        .workspace = *workspace,
    };
    error = tracer_launch(&tracer);

    struct pause pause = (*workspace)->pause;
    if ((*workspace)->stage != STAGE_FINISHED && (*workspace)->hold_start) {
        // It died holding threads, at the latest when its timer fired.
        int64_t death = MIN(clock_now(), (*workspace)->hold_start + request->options->max_pause);
        pause.longest_hold = death - (*workspace)->hold_start;
        if ((*workspace)->world_start)
            pause.world = MAX(pause.world, death - (*workspace)->world_start);
    }
    snapshot->pause.world = MAX(snapshot->pause.world, pause.world);
    snapshot->pause.longest_hold = MAX(snapshot->pause.longest_hold, pause.longest_hold);

    // A process that has gone since the instant still gets its report.
    if (!error && !(*workspace)->same_program && !target_is_same_program(target))
        error = process_gone(target->identity.pid);
    if (error || (*workspace)->stage == STAGE_STARTED) {
        workspace_free(*workspace);
        *workspace = NULL;
    }
    return error;
}

struct error *capture(struct target *target, const struct capture_request *request,
                      struct snapshot *snapshot, struct warnings *warnings)
{
    struct error *error = NULL;
    struct workspace *workspace = NULL;
    if (clock_read(CLOCK_REALTIME) - snapshot->time > SURVEY_LIFETIME)
        error = capture_survey(target, snapshot);
    if (!error)
        error = run_tracer(target, request, request->options->stop, snapshot, &workspace);
    if (!error && !workspace) {
        warnings_add(warnings, WARNING_NOTE, "stop_cut_short",
                     "the stop ran into --max-pause or its tracer was killed, so threads were read "
                     "without stopping them");
        error = run_tracer(target, request, STOP_NONE, snapshot, &workspace);
    }
    if (error)
        return error;
    if (!workspace && !deadline_passed(request->deadline))
        return error_new(ERROR_FAILED,
                         "the tracer of process %d ran out of memory or was killed, twice; see "
                         "ulimit -v, the cgroup's limits and dmesg",
                         target->identity.pid);
    if (!workspace)
        return error_new(ERROR_FAILED,
                         "process %d could not be read within --timeout; its memory may be locked "
                         "or swapped out: see /proc/%d/task/*/stack, or raise --timeout",
                         target->identity.pid, target->identity.pid);
    warn_about_gaps(request, workspace, warnings);
    adopt(target, workspace, snapshot);
    return NULL;
}
