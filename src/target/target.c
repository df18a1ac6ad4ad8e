#include "target/target.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/guard.h"
#include "target/elf_image.h"
#include "target/inner_ids.h"
#include "target/live_memory.h"
#include "target/proc.h"
#include "target/proc_root.h"
#include "target/refusal.h"
#include "target/user_mounts.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>

static int open_proc_dir(pid_t id)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d", id);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool read_status(int proc_dir, struct proc_status *status)
{
    AUTO_TEXT struct text text = {0};
    return file_read(proc_dir, "status", MIB, &text) &&
           proc_parse_status(text_string(&text), status);
}

static struct error *no_such_process(pid_t id)
{
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        return error_os(errno, "read /proc/%d", id);
    if (proc_hides_others() && kill(id, 0) < 0 && errno == EPERM)
        return error_new(ERROR_FAILED,
                         "process %d exists, but /proc is mounted with hidepid, which hides other "
                         "users' processes; run stackdump as its user or with sudo",
                         id);
    return error_new(ERROR_GONE, "no such process: %d; find its ID with ps or pgrep", id);
}

static struct error *has_exited(pid_t pid)
{
    return error_new(ERROR_GONE,
                     "process %d has exited (it is a zombie) and has no stacks; if it lingers, "
                     "dump its parent, which has not reaped it",
                     pid);
}

static bool use_thread_if_alive(struct target *target, pid_t tid)
{
    // Looking in task_dir afterwards shows that /proc/TID was this process's thread.
    AUTO_CLOSE int directory = open_proc_dir(tid);
    struct proc_stat stat;
    if (directory < 0 || !proc_read_stat(target->task_dir, tid, &stat) ||
        (stat.flags & PROC_FLAG_EXITING))
        return false;
    cleanup_close(&target->memory_dir);
    target->memory_dir = take_fd(&directory);
    target->live_tid = tid;
    return true;
}

/* Chooses live_tid and memory_dir anew, for when that thread has ended. False if all have. */
static bool find_live_thread(struct target *target)
{
    if (use_thread_if_alive(target, target->identity.pid))
        return true;
    // The oldest comes first, and is the likeliest to stay. A listing can miss threads under churn.
    AUTO_OWNER(struct tids, list) tids = {0};
    for (int attempt = 0; attempt < 8 && proc_list(target->task_dir, &tids); attempt++)
        VECTOR_EACH (tid, &tids.list)
            if (use_thread_if_alive(target, *tid))
                return true;
    return false;
}

static void read_identity(struct target *target, const struct proc_stat *stat,
                          const struct proc_status *status)
{
    struct identity *identity = &target->identity;
    identity->ppid = stat->ppid;
    identity->uid = status->effective_uid;
    identity->name = arena_strdup(&target->arena, stat->name);
    identity->start_ticks = stat->start_ticks;
    // Unsigned, since the ticks can be any number.
    uint64_t since_boot = stat->start_ticks * (uint64_t)(SECOND / sysconf(_SC_CLK_TCK));
    uint64_t boot = (uint64_t)(clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME));
    identity->start_time = (int64_t)(boot + since_boot);

    struct utsname system;
    identity->host = uname(&system) == 0 ? arena_strdup(&target->arena, system.nodename) : NULL;
    static char boot_id[64];
    if (*boot_id ||
        file_read_short(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id)) > 0)
        identity->boot_id = arena_strndup(&target->arena, boot_id, strcspn(boot_id, "\n"));

    // A program that sets its own title pads the rest with NULs.
    AUTO_TEXT struct text command = {0};
    file_read(target->memory_dir, "cmdline", MIB, &command);
    while (command.length && !command.bytes[command.length - 1])
        command.length--;
    for (size_t at = 0; at < command.length; at += strlen(command.bytes + at) + 1)
        vector_push(&identity->command, arena_strdup(&target->arena, command.bytes + at));
}

static struct key identify_root(int directory, const char *root_link, const char *mounts_link)
{
    struct stat root = {0}, mounts = {0};
    fstatat(directory, root_link, &root, 0);
    fstatat(directory, mounts_link, &mounts, 0);
    return KEY(root.st_dev, root.st_ino, mounts.st_ino);
}

/* A 32-bit auxiliary vector has each value in the upper half of what would be its type. */
static bool is_32_bit(struct span auxv)
{
    for (size_t at = 0; at < auxv.size; at += 2 * sizeof(uint64_t))
        if (span_word(auxv, at, sizeof(uint64_t)) >> 32)
            return true;
    return false;
}

static void read_surroundings(struct target *target)
{
    int directory = target->memory_dir;
    target->root_dir = openat(directory, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    target->root_identity = identify_root(directory, "root", "ns/mnt");
    static struct key ours;
    if (!ours.word[2])
        ours = identify_root(AT_FDCWD, "/", "/proc/self/ns/mnt");
    target->shares_our_root = ours.word[2] && key_compare(&ours, &target->root_identity) == 0;
    target->in_pid_namespace = is_other_pid_namespace(directory, "ns/pid");

    AUTO_TEXT struct text auxv = {0};
    file_read(directory, "auxv", 64 * KIB, &auxv);
    struct span vector = {0, auxv.length, (const uint8_t *)auxv.bytes};
    if (is_32_bit(vector))
        target->arch = target->arch == &arch_x86_64 ? &arch_i386 : NULL;
    if (target->arch)
        target_set_auxv(target, auxv.bytes, auxv.length);
}

static struct error *open_address_space(struct target *target, const struct proc_status *status)
{
    pid_t pid = target->identity.pid;
    for (int attempt = 0; attempt < 8 && find_live_thread(target); attempt++) {
        cleanup_close(&target->mem_fd);
        target->mem_fd = openat(target->memory_dir, "mem", O_RDONLY | O_CLOEXEC);
        int failure = errno;
        if (target->mem_fd >= 0 && target_is_same_program(target))
            return NULL;
        // A thread that has just begun to exit gives the same errors as one that we may not read.
        if (target->mem_fd >= 0 || failure == ENOENT || failure == ESRCH ||
            !use_thread_if_alive(target, target->live_tid))
            continue;
        if (failure == EACCES || failure == EPERM)
            return explain_refusal(target->memory_dir, status);
        return error_os(failure, "open the memory of process %d", pid);
    }
    return has_exited(pid);
}

static struct error *open_process(struct target *target, pid_t id)
{
    struct proc_status status;
    AUTO_CLOSE int named_dir = open_proc_dir(id);
    if (named_dir < 0 && errno != ENOENT && errno != ESRCH)
        return error_os(errno, "open /proc/%d", id);
    if (named_dir < 0 || !read_status(named_dir, &status))
        return no_such_process(id);

    pid_t pid = target->identity.pid = status.tgid;
    struct proc_stat stat;
    target->proc_dir = id == pid ? take_fd(&named_dir) : open_proc_dir(pid);
    target->task_dir = openat(target->proc_dir, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // Finding the named thread there shows that the process's ID has not passed to another.
    if ((id != pid && (!proc_read_stat(target->task_dir, id, &stat) ||
                       !read_status(target->proc_dir, &status))) ||
        !proc_read_stat(target->task_dir, pid, &stat))
        return no_such_process(id);
    if (pid == getpid() || pid == guard_supervisor())
        return error_new(ERROR_FAILED, "process %d is stackdump itself; name another process", pid);
    if (stat.flags & PROC_FLAG_KERNEL_THREAD)
        return error_new(ERROR_FAILED,
                         "%d (%s) is a kernel thread and has no user stack; as root, read "
                         "/proc/%d/stack",
                         pid, stat.name, pid);

    struct error *error = open_address_space(target, &status);
    if (error)
        return error;
    read_identity(target, &stat, &status);
    read_surroundings(target);
    struct inner_ids inner_ids = {0};
    target->identity.inner_pid = inner_id_of(&inner_ids, target, pid);
    inner_ids_free(&inner_ids);
    if (!target->arch)
        return error_new(
            ERROR_FAILED,
            "process %d is a 32-bit program of a kind that stackdump cannot read; use gdb", pid);
    return NULL;
}

const struct target closed_target = {.proc_dir = -1,
                                     .task_dir = -1,
                                     .memory_dir = -1,
                                     .root_dir = -1,
                                     .mem_fd = -1,
                                     .pagemap_fd = -1};

struct error *target_open(struct target *target, pid_t id)
{
    *target = closed_target;
    target->memory.read = live_memory_read;
    target->arch = arch_native();
    if (!target->arch)
        return error_new(ERROR_FAILED, "this machine's architecture is not supported");
    struct error *error = proc_root_check() ?: open_process(target, id);
    if (error)
        target_close(target);
    return error;
}

void target_close(struct target *target)
{
    if (target->core)
        target->free_core(target->core);
    cleanup_close(&target->proc_dir);
    cleanup_close(&target->task_dir);
    cleanup_close(&target->memory_dir);
    cleanup_close(&target->root_dir);
    cleanup_close(&target->mem_fd);
    cleanup_close(&target->pagemap_fd);
    vector_free(&target->devices);
    vector_free(&target->mounts);
    vector_free(&target->identity.command);
    vector_free(&target->auxv);
    arena_free(&target->arena);
    *target = closed_target;
}

void target_set_auxv(struct target *target, const void *bytes, size_t size)
{
    size_t word = target->arch->word_size;
    target->auxv.count = 0;
    for (size_t at = 0; at + word <= size; at += word)
        vector_push(&target->auxv, span_word((struct span){0, size, bytes}, at, word));
}

uint64_t target_auxv(const struct target *target, uint64_t type)
{
    for (size_t i = 0; i + 1 < target->auxv.count; i += 2)
        if (target->auxv.items[i] == type)
            return target->auxv.items[i + 1];
    return 0;
}

struct error *target_read_maps_text(struct target *target, struct text *text)
{
    for (int attempt = 0; attempt < 8; attempt++) {
        bool was_read = file_read(target->memory_dir, "maps", GIB, text);
        if (was_read && text->length)
            return NULL;
        if (!was_read && errno != ESRCH && errno != ENOENT && errno != EACCES)
            return error_os(errno, "read the maps of process %d", target->identity.pid);
        if (!find_live_thread(target))
            break;
    }
    return process_gone(target->identity.pid);
}

struct error *target_read_maps(struct target *target, struct maps *maps)
{
    if (target->core) {
        maps_free(maps);
        VECTOR_EACH (mapping, &target->core_maps->list)
            vector_push(&maps->list, *mapping);
        return NULL;
    }
    AUTO_TEXT struct text text = {0};
    struct error *error = target_read_maps_text(target, &text);
    if (error)
        return error;
    maps_parse(maps, text.bytes, text.length);
    user_mounts_probe(target, maps);
    live_memory_avoid_devices(target, maps);
    return NULL;
}

struct error *process_gone(pid_t pid)
{
    return error_new(ERROR_GONE,
                     "process %d exited or started another program during the dump; if it is "
                     "still there, try again",
                     pid);
}

bool target_shares_our_clocks(const struct target *target)
{
    struct stat ours, theirs;
    return !target->core && (stat("/proc/self/ns/time", &ours) != 0 ||
                             (fstatat(target->memory_dir, "ns/time", &theirs, 0) == 0 &&
                              ours.st_ino == theirs.st_ino));
}
