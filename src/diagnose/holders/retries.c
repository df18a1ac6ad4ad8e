#include "diagnose/holders/retries.h"

#include "base/file.h"
#include "base/syscall_filter.h"
#include "diagnose/holders/holders.h"
#include "diagnose/open_file.h"
#include "modules/libc.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define MOST_THREADS 2
#define MOST_DESCRIPTORS 64
#define STACK_SEARCHED (2 * KIB)

/* __errno_location begins by loading errno's distance from the thread pointer. */
static bool was_refused(struct process_dump *dump, const struct thread *thread)
{
    struct module *libc = module_set_libc(dump->modules);
    uint64_t distance;
    int number;
    return libc && thread->thread_pointer &&
           dump_read(dump, module_datum_used_by(libc, "__errno_location"), &distance,
                     sizeof(distance)) &&
           dump_read(dump, thread->thread_pointer + distance, &number, sizeof(number)) &&
           (number == EAGAIN || number == EACCES);
}

static void add_candidate(struct process_dump *dump, struct waiter stand_in,
                          const struct open_file *file, int fd, struct waiters *retries)
{
    const struct need needs[] = {
        {NEED_FILE_UNLOCK, fd, file->device, file->inode, .lock = {LOCK_POSIX, true, 0, INT64_MAX}},
        {NEED_FILE_UNLOCK, fd, file->device, file->inode, .lock = {LOCK_FLOCK, true, 0, INT64_MAX}},
    };
    for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
        stand_in.wait = arena_alloc(dump->arena, sizeof(*stand_in.wait));
        stand_in.wait->object = arena_strdup(dump->arena, file->link);
        stand_in.wait->ended_by = BY_OTHER_EVENT;
        waiter_set_needs(dump, &stand_in, &needs[i], 1);
        vector_push(&retries->list, stand_in);
    }
}

static void add_open_files(struct process_dump *dump, struct waiter stand_in,
                           struct waiters *retries)
{
    for (int fd = STDERR_FILENO + 1; fd < MOST_DESCRIPTORS; fd++) {
        char link[16];
        struct open_file file;
        snprintf(link, sizeof(link), "fd/%d", fd);
        if (!open_file_read(dump->target->memory_dir, link, &file) ||
            starts_with(file.link, "/dev/"))
            continue;
        open_file_identify(dump->target->memory_dir, link, &file);
        if (file.kind == OPEN_PATH && file.device)
            add_candidate(dump, stand_in, &file, fd, retries);
    }
}

/* Only the kernel's cache is asked, so that a dead file server cannot hold us up. */
static void add_paths_on_stack(struct process_dump *dump, struct waiter stand_in,
                               struct waiters *retries)
{
    struct key_map seen = {0};
    uint64_t word;
    for (uint64_t at = stand_in.sp; at < stand_in.sp + STACK_SEARCHED &&
                                    memory_read_u64(&dump->snapshot->bytes.memory, at, &word);
         at += sizeof(word)) {
        struct open_file file = {OPEN_PATH};

        if (!maps_find(&dump->snapshot->maps, word) ||
            !memory_read_string(&dump->target->memory, word, file.link, 256) ||
            file.link[0] != '/' || key_map_find(&seen, STRING_KEY(file.link)))
            continue;
        key_map_put(&seen, STRING_KEY(file.link), true);
        struct open_how how = {O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_CACHED};
        AUTO_CLOSE int path = (int)optional_syscall(SYS_openat2, dump->target->root_dir, file.link,
                                                    &how, sizeof(how));
        struct statx details;
        if (path < 0 ||
            statx(path, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &details) ||
            !S_ISREG(details.stx_mode))
            continue;
        file.device = makedev(details.stx_dev_major, details.stx_dev_minor);
        file.inode = details.stx_ino;
        add_candidate(dump, stand_in, &file, NO_OWN_FD, retries);
    }
    key_map_free(&seen);
}

void note_lock_retries(struct process_dump *dump, int process, struct waiters *retries)
{
    for (size_t i = 0, found = 0; i < dump->process->threads.count && found < MOST_THREADS; i++) {
        const struct thread *thread = &dump->snapshot->threads.items[i];
        const struct wait *wait = dump->process->threads.items[i].wait;
        const struct report_stack *stack = dump_stack(dump, i);
        if (!wait || wait->class != WAIT_TIME || !stack || !stack->has_own_frames ||
            !was_refused(dump, thread))
            continue;
        struct waiter stand_in = {process, (int)i, .call = syscall_info_named(NULL),
                                  .sp = thread->registers.value[dump->snapshot->arch->sp]};
        add_open_files(dump, stand_in, retries);
        add_paths_on_stack(dump, stand_in, retries);
        found++;
    }
}

void find_retried_locks(struct report *report, struct waiters *retries, int64_t deadline)
{
    find_holders(report, retries, deadline);
    VECTOR_EACH (stand_in, &retries->list) {
        const struct report_process *process = &report->processes.items[stand_in->process];
        struct wait *wait = process->threads.items[stand_in->thread].wait;
        const struct wait *tried = stand_in->wait;
        if (!tried->holder_count || tried->holders->pid == process->pid || wait->holder_count)
            continue;
        wait->holders = tried->holders;
        wait->holder_count = tried->holder_count;
        wait->object = tried->object;
        wait->relation = "held by";
        wait->ended_by |= BY_OTHER_EVENT | BY_UNNAMED_TASK;
        wait_remark(&report->arena, wait, ", probably to try again for the lock on %s",
                    tried->object);
        wait_word(&report->arena, wait, NULL);
    }
}
