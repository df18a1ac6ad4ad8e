#include "dump/dump.h"

#include "base/clock.h"
#include "base/guard.h"
#include "dump/process.h"
#include "target/core.h"
#include "target/descendants.h"

#include <fcntl.h>

#define MAX_EXECS 8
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
    return dumper;
}

void dumper_free(struct dumper *dumper)
{
    dump_cache_free(&dumper->cache);
    vector_free(&dumper->hints.list);
    free(dumper);
}

/* A process that began after `named_at` has only inherited the ID. */
static struct error *dump_id(struct process_job job, pid_t id, int64_t named_at)
{
    uint64_t start_ticks = 0;
    for (int execs = 0;; execs++) {
        struct target target;
        struct error *error = target_open(&target, id);
        if (error && execs && error->kind == ERROR_GONE) {
            error_free(error);
            return process_gone(id);
        }
        if (error)
            return error;
        const struct identity *identity = &target.identity;
        bool is_stranger = execs ? identity->start_ticks != start_ticks
                                 : identity->start_time > named_at + MILLISECOND;
        id = identity->pid;
        start_ticks = identity->start_ticks;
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
    AUTO_CLOSE int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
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

struct error *dumper_dump(struct dumper *dumper, const pid_t *ids, size_t id_count,
                          struct report *report)
{
    int64_t deadline = clock_now() + dumper->options->timeout;
    AUTO_VECTOR struct tids pids = {0};
    processes_of(ids, id_count, &pids);
    size_t asked_for = pids.list.count;
    if (dumper->options->children)
        add_descendants(&pids);
    int64_t named_at = clock_read(CLOCK_REALTIME);

    struct process_job job = {.options = dumper->options,
                              .deadline = deadline,
                              .cache = &dumper->cache,
                              .diagnosis = diagnosis_new(deadline),
                              .report = report};
    diagnosis_share_hints(job.diagnosis, &dumper->hints);
    struct error *first_error = NULL;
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
        if (first_error)
            error_free(error);
        else
            first_error = error;
    }
    diagnosis_finish(job.diagnosis, report);
    diagnosis_free(job.diagnosis);
    module_pool_age(&dumper->cache.modules);
    if (!report->processes.count)
        return first_error;
    error_free(first_error);
    return NULL;
}

struct error *dump_core(const struct dump_options *options, const char *path,
                        const char *executable, struct report *report)
{
    int64_t deadline = clock_now() + options->timeout;
    struct target target;
    struct error *error = target_open_core(
        &target, &(struct core_request){path, executable, options->debuginfo_path});
    if (error)
        return error;
    struct dump_cache cache = {0};
    struct process_job job = {options, deadline, &target, &cache, diagnosis_new(deadline), report};
    error = dump_process(&job);
    diagnosis_finish(job.diagnosis, report);
    diagnosis_free(job.diagnosis);
    dump_cache_free(&cache);
    target_close(&target);
    return error;
}
