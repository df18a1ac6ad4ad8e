/*
 * The input is all else that the kernel says: each file and link of an imitation of /proc under the
 * working directory, and each netlink reply.
 */
#include "support/fuzz.h"

#include "base/clock.h"
#include "capture/capture.h"
#include "capture/launch.h"
#include "capture/syscall_rules.h"
#include "diagnose/holders/file_locks.h"
#include "diagnose/sockets/socket_table.h"
#include "diagnose/thread_watch.h"
#include "diagnose/waits/descriptor_table.h"
#include "diagnose/waits/descriptors.h"
#include "runtimes/stack_search/scan/activity.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* Above the kernel's limit, so that no real process is ever asked anything. */
#define HOLDER 5000007
#define WAITER 5000008
#define HOLDER_DIRECTORY "proc/5000007"
#define DESCRIPTOR 3
#define INODE 1234

static struct span input;
static bool reply_is_due;

int real_open(const char *path, int flags, mode_t mode) __asm__("__real_open64");
int open_imitated(const char *path, int flags, mode_t mode) IN_PLACE_OF(open64);
ssize_t read_link(int directory, const char *path, char *buffer, size_t size)
    IN_PLACE_OF(readlinkat);
int open_no_socket(void) IN_PLACE_OF(socket);
ssize_t send_question(void) IN_PLACE_OF(sendmsg);
ssize_t receive_reply(int fd, char *buffer, size_t size) IN_PLACE_OF(recv);
REPLACE(tracer_launch, trace_nothing);
REPLACE(waiter_still_waits, always_waits);

int open_imitated(const char *path, int flags, mode_t mode)
{
    bool is_process = starts_with(path, "/proc/") && !isalpha(path[strlen("/proc/")]);
    return real_open(is_process ? HOLDER_DIRECTORY : path, flags, mode);
}

ssize_t read_link(int directory, const char *path, char *buffer, size_t size)
{
    (void)directory;
    (void)path;
    size = strnlen((const char *)input.bytes, MIN(size, input.size));
    memcpy(buffer, input.bytes, size);
    return (ssize_t)size;
}

int open_no_socket(void)
{
    return real_open("/dev/null", O_RDONLY | O_CLOEXEC, 0);
}

ssize_t send_question(void)
{
    reply_is_due = true;
    return 1;
}

ssize_t receive_reply(int fd, char *buffer, size_t size)
{
    (void)fd;
    errno = EAGAIN;
    if (!reply_is_due)
        return -1;
    reply_is_due = false;
    size_t length = MIN(size, input.size);
    ASAN_UNPOISON_MEMORY_REGION(buffer, length);
    memcpy(buffer, input.bytes, length);
    ASAN_POISON_MEMORY_REGION(buffer + length, size - length);
    return (ssize_t)length;
}

struct error *trace_nothing(struct tracer *tracer, void (*job)(struct tracer *))
{
    (void)job;
    struct workspace *workspace = tracer->workspace;
    workspace->threads[0] = unread_thread(HOLDER);
    workspace->thread_count = tracee_look(&(struct tracee){workspace->threads}, tracer->target);
    proc_read_bytes(tracer->target->task_dir, HOLDER);
    workspace->is_finished = true;
    workspace->same_program = true;
    return NULL;
}

bool always_waits(struct process_dump *dump, const struct waiter *waiter)
{
    (void)dump;
    (void)waiter;
    return true;
}

static void link_anew(const char *target, const char *directory, const char *name)
{
    AUTO_FREE(char) path = xasprintf("%s/%s", directory, name);
    unlink(path);
    REQUIRE(symlink(target, path) == 0);
}

static int open_imitation(const char *input_path)
{
    static const char *const directories[] = {"proc", HOLDER_DIRECTORY, HOLDER_DIRECTORY "/fdinfo"};
    static const char *const files[] = {"auxv",   "cgroup",  "cmdline",   "comm",  "fdinfo/3",
                                        "maps",   "mem",     "schedstat", "stack", "stat",
                                        "status", "syscall", "wchan"};
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
        REQUIRE(mkdir(directories[i], 0700) == 0 || errno == EEXIST);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        link_anew(input_path, HOLDER_DIRECTORY, files[i]);
    link_anew(input_path, "proc", "locks");
    link_anew("..", HOLDER_DIRECTORY, "task");
    return open("proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool parse_thread_files(const char *text)
{
    struct proc_stat stat;
    struct proc_status status;
    struct proc_syscall call;
    bool is_stat = proc_parse_stat(text, &stat);
    REQUIRE(!is_stat || memchr(stat.name, '\0', sizeof(stat.name)));
    bool is_status = proc_parse_status(text, &status);
    return proc_parse_syscall(text, &call) || is_stat || is_status;
}

static bool parse_locks(int proc)
{
    // Only for a POSIX lock are owners told apart without asking the kernel about them.
    struct need need = {.device = makedev(8, 1), .inode = INODE, .lock = {LOCK_POSIX, true, 5, 99}};
    struct report report = {0};
    struct process_table processes = {.report = &report, .proc = proc};
    AUTO_OWNER(struct tids, list) owners = {0};
    add_listed_lock_owners(&processes, WAITER, &need, &owners);
    hash_map_free(&processes.holders);
    report_free(&report);
    return descriptor_blocks(proc, HOLDER, DESCRIPTOR, WAITER, &need);
}

static void open_process(void)
{
    struct target target;
    AUTO_ERROR struct error *error = target_open(&target, HOLDER);
    if (!error)
        target_close(&target);
}

static void read_threads(struct target *target)
{
    struct snapshot snapshot;
    struct warnings warnings = {0};
    struct capture_request request = {&(struct capture_options){0}, NO_DEADLINE};
    snapshot_init(&snapshot, target->arch);
    error_free(capture(target, &request, &snapshot, &warnings));
    snapshot_free(&snapshot);
    warnings_free(&warnings);

    struct thread_counters counters = {0};
    struct proc_syscall call;
    proc_read_counters(target->task_dir, HOLDER, &counters);
    if (proc_read_syscall(target->task_dir, HOLDER, &call) && !call.running) {
        resolve_restart(target, HOLDER, &call.syscall);
        effect_of_waking(target, &(struct socket_lender){true, -1}, &call.syscall, false);
    }
    thread_watch_may_be_in_handler(target->task_dir, &(struct thread_watch){HOLDER});
    activity_read(target);
}

static void describe_descriptors(struct target *target, struct arena *arena)
{
    static const struct flock request = {F_WRLCK, SEEK_CUR, .l_start = -1, .l_len = 10};
    struct snapshot snapshot;
    snapshot_init(&snapshot, target->arch);
    copied_bytes_add(&snapshot.bytes,
                     (struct span){FUZZ_BASE, sizeof(request), (const uint8_t *)&request});
    copied_bytes_seal(&snapshot.bytes);
    vector_push(&snapshot.threads, unread_thread(HOLDER));
    struct process_dump dump = {
        .arena = arena, .target = target, .snapshot = &snapshot, .deadline = NO_DEADLINE};
    struct waiter waiter = {.wait = &(struct wait){.syscall = "read"},
                            .call = syscall_info_named("read"),
                            .syscall.argument = {DESCRIPTOR, F_SETLKW, FUZZ_BASE}};
    describe_transfer(&dump, &waiter);
    describe_fcntl(&dump, &waiter);
    descriptor_table_free(dump.descriptors);
    process_dump_free(&dump);
    snapshot_free(&snapshot);
}

/* Whether a peer was found. */
static bool read_sockets(const struct target *target, struct arena *arena)
{
    struct socket_table *table = socket_table_new(target, NO_DEADLINE);
    bool has_peer = socket_table_ends(table, "UNIX", INODE, arena).peer_inode;
    has_peer |= socket_table_ends(table, "TCP", INODE, arena).peer_inode;
    socket_table_free(table);
    return has_peer;
}

static size_t read_no_memory(UNUSED struct memory *self, UNUSED uint64_t address,
                             UNUSED void *buffer, UNUSED size_t size)
{
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct target target;
    const char *path = fuzz_file(data, size);
    input = (struct span){0, size, data};
    if (!target.arch) {
        target = closed_target;
        target.arch = &arch_x86_64;
        target.memory.read = read_no_memory;
        target.identity = (struct identity){.pid = HOLDER, .name = "holder"};
        target.in_pid_namespace = true;
        target.task_dir = open_imitation(path);
        target.proc_dir = target.memory_dir =
            open(HOLDER_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }

    struct arena arena = {0};
    AUTO_FREE(char) text = strndup((const char *)data, size);
    open_process();
    read_threads(&target);
    describe_descriptors(&target, &arena);
    bool has_peer = read_sockets(&target, &arena), has_lock = parse_locks(target.task_dir);
    if (parse_thread_files(text) || has_lock || has_peer)
        fuzz_understood();
    arena_free(&arena);
    return 0;
}
