#include "dump/dump.h"

#include "base/clock.h"
#include "base/guard.h"
#include "dump/loops.h"
#include "dump/process.h"
#include "dump/stalls.h"
#include "target/core.h"
#include "target/descendants.h"
#include "target/proc_root.h"
#include "target/rank.h"

#include <fcntl.h>

#define MAX_EXECS 8
#define MOST_FOLLOWED 32
/* Modules are kept for other processes only while this much memory is left for new ones. */
#define ROOM_FOR_MODULES (64 * MIB)

struct dumper {
    const struct dump_options *options;
    struct dump_cache cache;
    struct holder_hints hints;
};

struct dumper *dumper_new(const struct dump_options *options)
{
    struct dumper *dumper = xcalloc(1, sizeof(*dumper));
    dumper->options = options;
    dumper->cache.pauses = pause_ledger_new();
    return dumper;
}

void dumper_free(struct dumper *dumper)
{
    pause_ledger_free(dumper->cache.pauses);
    dump_cache_free(&dumper->cache);
    vector_free(&dumper->hints.list);
    free(dumper);
}

void dumper_forget_pauses(struct dumper *dumper)
{
    pause_ledger_clear(dumper->cache.pauses);
}

/* A process that began after `named_at` has only inherited the ID. */
static struct error *dump_id(struct process_job job, pid_t id, int64_t named_at)
{
    // It outlives an exec and not an exit. Start times are too coarse to tell the two apart.
    AUTO_CLOSE int first_task_dir = -1;
    for (int execs = 0;; execs++) {
        struct target target;
        struct error *error = target_open(&target, id);
        if (error && execs && error->kind == ERROR_GONE) {
            error_free(error);
            return process_gone(id);
        }
        if (error)
            return error;
        id = target.identity.pid;
        struct proc_stat stat;
        bool is_stranger = execs ? !proc_read_stat(first_task_dir, id, &stat)
                                 : target.identity.start_time > named_at + MILLISECOND;
        if (!execs)
            first_task_dir = fcntl(target.task_dir, F_DUPFD_CLOEXEC, 0);
        read_rank(&target);
        job.target = &target;
        error = is_stranger ? process_gone(id) : dump_process(&job);
        target_close(&target);
        if (!error || error->kind != ERROR_GONE || is_stranger || execs == MAX_EXECS)
            return error;
        error_free(error);
    }
}

/* Each process once, in the order given. An ID that names nothing stays, to fail in its turn. */
static void processes_of(const pid_t *ids, size_t id_count, struct tids *pids)
{
    AUTO_CLOSE int proc = proc_root_open();
    struct hash_map listed = {0};
    for (size_t i = 0; i < id_count; i++) {
        struct proc_status status;
        pid_t pid = proc_read_status(proc, ids[i], &status) ? status.tgid : ids[i];
        if (!hash_map_find(&listed, (uint64_t)pid))
            vector_push(&pids->list, pid);
        hash_map_put(&listed, (uint64_t)pid, 1);
    }
    hash_map_free(&listed);
}

static struct error *dump_again(struct process_job job, pid_t id)
{
    return dump_id(job, id, clock_read(CLOCK_REALTIME));
}

/* A child that has ended and not been reaped often tells why its parent waits. */
static void add_if_zombie(struct report *report, pid_t pid)
{
    AUTO_CLOSE int proc = proc_root_open();
    struct proc_stat stat;
    if (!report->processes.count || !proc_read_stat(proc, pid, &stat) || stat.state != 'Z')
        return;
    const struct report_process *first = report->processes.items;
    struct report_process zombie = {first->host,
                                    pid,
                                    .ppid = stat.ppid,
                                    .name = arena_strdup(&report->arena, stat.name),
                                    .arch = first->arch,
                                    .time = clock_read(CLOCK_REALTIME),
                                    .boot_id = first->boot_id,
                                    .start_ticks = stat.start_ticks};
    vector_push(&zombie.threads,
                (struct report_thread){pid, .name = zombie.name, .state = THREAD_ZOMBIE,
                                       .read = READ_UNKNOWN, .consistent = true, .stack = NO_STACK,
                                       .why = "it has exited, and its parent has not reaped it",
                                       .fiber = NO_FIBER, .own_stack = NO_STACK});
    vector_push(&report->processes, zombie);
}

static void add_holder(struct tids *pids, size_t limit, const struct holder *holder,
                       struct report *report)
{
    VECTOR_EACH (pid, &pids->list)
        if (*pid == holder->pid)
            return;
    if (holder->exited || holder->pid == guard_supervisor())
        return;
    if (pids->list.count < limit)
        vector_push(&pids->list, holder->pid);
    else
        warnings_add(&report->warnings, WARNING_NOTE, "follow_limit",
                     "--follow stopped at %d more processes; name the others with -p",
                     MOST_FOLLOWED);
}

static void add_outside_holders(const struct process_job *job, struct tids *pids, size_t limit)
{
    diagnosis_find_holders(job->diagnosis, job->report);
    job->report->has_followed = true;
    VECTOR_EACH (process, &job->report->processes)
        VECTOR_EACH (thread, &process->threads)
            for (size_t i = 0; thread->wait && i < thread->wait->holder_count; i++)
                add_holder(pids, limit, &thread->wait->holders[i], job->report);
}

struct error *dumper_dump(struct dumper *dumper, const pid_t *ids, size_t id_count,
                          const struct sampling *sampling, int64_t deadline, struct report *report)
{
    AUTO_OWNER(struct tids, list) pids = {0};
    processes_of(ids, id_count, &pids);
    size_t asked_for = pids.list.count;
    if (dumper->options->children)
        add_descendants(&pids);
    int64_t named_at = clock_read(CLOCK_REALTIME);

    struct dump_options options =
        sampling ? options_for_sample(dumper->options, sampling->with_fibers) : *dumper->options;
    struct process_job job = {.options = &options,
                              .earlier = sampling ? sampling->earlier : NULL,
                              .deadline = deadline,
                              .cache = &dumper->cache,
                              .diagnosis = diagnosis_new(deadline, dumper->options->is_hung),
                              .report = report};
    diagnosis_share_hints(job.diagnosis, &dumper->hints);
    struct error *first_error = NULL;
    size_t limit = pids.list.count + MOST_FOLLOWED;
    for (size_t i = 0; i < pids.list.count; i++) {
        if (report->processes.count && deadline_passed(deadline)) {
            warnings_add(&report->warnings, WARNING_INCOMPLETE, "deadline",
                         "--timeout ran out with %zu of %zu processes still to dump",
                         pids.list.count - i, pids.list.count);
            break;
        }
        if (i && !guard_has_room(ROOM_FOR_MODULES))
            module_pool_free(&dumper->cache.modules);
        struct error *error = dump_id(job, pids.list.items[i], named_at);
        // A descendant that has ended since it was listed is no failure.
        if (error && (i < asked_for || error->kind != ERROR_GONE))
            warnings_add(&report->warnings, WARNING_INCOMPLETE, "process_unreadable", "%s",
                         error->message);
        else if (error)
            add_if_zombie(report, pids.list.items[i]);
        if (dumper->options->follow && i + 1 == pids.list.count) {
            add_outside_holders(&job, &pids, limit);
            named_at = clock_read(CLOCK_REALTIME);
        }
        if (first_error)
            error_free(error);
        else
            first_error = error;
    }
    if (!sampling) {
        diagnosis_finish(job.diagnosis, report);
        find_loops(&job, dump_again);
        find_stalls(&job, dump_again);
    } else if (sampling->earlier && !sampling->earlier->processes.count) {
        // It takes too long for each sample. A thread that rests keeps what is found now.
        diagnosis_find_holders(job.diagnosis, report);
    }
    diagnosis_free(job.diagnosis);
    VECTOR_EACH (process, &report->processes)
        process->pause = *pause_ledger_at(dumper->cache.pauses, process->pid);
    module_pool_age(&dumper->cache.modules);
    if (!report->processes.count)
        return first_error;
    error_free(first_error);
    return NULL;
}

struct error *dump_core(const struct dump_options *options, const char *path,
                        const char *executable, int64_t deadline, struct report *report)
{
    struct target target;
    struct error *error = target_open_core(
        &target, &(struct core_request){path, executable, options->debuginfo_path});
    if (error)
        return error;
    struct dump_cache cache = {0};
    struct process_job job = {options, deadline, &target, &cache, diagnosis_new(deadline, false),
                              report};
    error = dump_process(&job);
    diagnosis_finish(job.diagnosis, report);
    diagnosis_free(job.diagnosis);
    dump_cache_free(&cache);
    target_close(&target);
    return error;
}
