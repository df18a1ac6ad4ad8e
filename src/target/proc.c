#include "target/proc.h"

#include "base/clock.h"
#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define SHORT_FILE 1024

/* The fields of stat, by their numbers in proc(5). */
enum stat_field {
    STAT_STATE = 3,
    STAT_PPID = 4,
    STAT_GROUP = 5,
    STAT_TERMINAL = 7,
    STAT_FOREGROUND_GROUP = 8,
    STAT_FLAGS = 9,
    STAT_SYSTEM_TIME = 15,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_STACK_START = 28,
    STAT_BLOCKED = 32,
    STAT_PROCESSOR = 39,
    STAT_POLICY = 41,
    STAT_GUEST_TIME = 43,
    STAT_EXIT_CODE = 52,
    STAT_FIELDS,
};

/* Returns the number of the last. Several times faster than strtoull, which matters here. */
static int split_stat(const char *at, uint64_t numbers[STAT_FIELDS])
{
    int field = STAT_STATE;
    for (; *at; at++) {
        if (*at == ' ' && ++field == STAT_FIELDS)
            break;
        if (*at >= '0' && *at <= '9')
            numbers[field] = numbers[field] * 10 + (uint64_t)(*at - '0');
    }
    return field;
}

bool proc_parse_stat(const char *text, struct proc_stat *stat)
{
    // The name may hold anything, parentheses too.
    const char *name = strchr(text, '('), *name_end = strrchr(text, ')');
    if (!name || !name_end || name_end < name || name_end[1] != ' ')
        return false;
    uint64_t numbers[STAT_FIELDS] = {0};
    if (split_stat(name_end + 2, numbers) < STAT_START_TIME)
        return false;

    *stat = (struct proc_stat){
        .state = name_end[2],
        .ppid = (pid_t)numbers[STAT_PPID],
        .group = (pid_t)numbers[STAT_GROUP],
        .terminal = (uint32_t)numbers[STAT_TERMINAL],
        .foreground_group = (pid_t)numbers[STAT_FOREGROUND_GROUP],
        .exit_code = (int)numbers[STAT_EXIT_CODE],
        .flags = (unsigned)numbers[STAT_FLAGS],
        .thread_count = (long)numbers[STAT_THREADS],
        .start_ticks = numbers[STAT_START_TIME],
        .stack_start = numbers[STAT_STACK_START],
        .system_ticks = numbers[STAT_SYSTEM_TIME],
        .guest_ticks = numbers[STAT_GUEST_TIME],
        .blocked_signals = (uint32_t)numbers[STAT_BLOCKED],
        .cpu = (unsigned)numbers[STAT_PROCESSOR],
        .policy = (unsigned)numbers[STAT_POLICY],
    };
    memcpy(stat->name, name + 1, MIN((size_t)(name_end - name - 1), sizeof(stat->name) - 1));
    return true;
}

/* The number in the given column of a line of status, or in its last column if it has fewer. */
static uint64_t status_number(const char *text, const char *key, int column, int base)
{
    const char *at = strstr(text, key);
    uint64_t value = 0;
    if (!at)
        return 0;
    at += strlen(key);
    for (char *end; column-- > 0 && (*at == '\t' || *at == ' '); at = end)
        value = strtoull(at + 1, &end, base);
    return value;
}

static uint64_t status_kib(const char *text, const char *key)
{
    return status_number(text, key, 1, 10) * KIB;
}

bool proc_parse_status(const char *text, struct proc_status *status)
{
    *status = (struct proc_status){
        .tgid = (pid_t)status_number(text, "\nTgid:", 1, 10),
        .tracer = (pid_t)status_number(text, "\nTracerPid:", 1, 10),
        .inner_id = (pid_t)status_number(text, "\nNSpid:", INT_MAX, 10),
        .real_uid = (uid_t)status_number(text, "\nUid:", 1, 10),
        .effective_uid = (uid_t)status_number(text, "\nUid:", 2, 10),
        .effective_gid = (gid_t)status_number(text, "\nGid:", 2, 10),
        .descriptor_slots = status_number(text, "\nFDSize:", 1, 10),
        .resident_bytes = status_kib(text, "\nVmRSS:"),
        .swapped_bytes = status_kib(text, "\nVmSwap:"),
        .mapped_bytes = status_kib(text, "\nVmSize:"),
        .code_bytes = status_kib(text, "\nVmExe:") + status_kib(text, "\nVmLib:"),
        .data_bytes = status_kib(text, "\nVmData:") + status_kib(text, "\nVmStk:"),
        .caught_signals = status_number(text, "\nSigCgt:", 1, 16),
        .blocked_signals = status_number(text, "\nSigBlk:", 1, 16),
        .ignored_signals = status_number(text, "\nSigIgn:", 1, 16),
        .sleeps = status_number(text, "\nvoluntary_ctxt_switches:", 1, 10),
        .seccomp_filters = (unsigned)status_number(text, "\nSeccomp_filters:", 1, 10),
        .dumping_core = status_number(text, "\nCoreDumping:", 1, 10),
    };
    status->switches = status->sleeps + status_number(text, "\nnonvoluntary_ctxt_switches:", 1, 10);
    if (!status->seccomp_filters)
        status->seccomp_filters = status_number(text, "\nSeccomp:", 1, 10) != 0;
    return status->tgid > 0;
}

bool proc_parse_syscall(const char *text, struct proc_syscall *call)
{
    *call = (struct proc_syscall){.running = starts_with(text, "running"),
                                  .syscall.number = NO_SYSCALL};
    if (call->running)
        return true;

    char *end;
    long number = strtol(text, &end, 10);
    uint64_t words[SYSCALL_ARGUMENTS + 2];
    size_t count = 0, wanted = number < 0 ? 2 : ARRAY_SIZE(words);
    for (; count < wanted && *end == ' '; count++)
        words[count] = strtoull(end + 1, &end, 16);
    if (count < wanted || number > INT_MAX)
        return false;
    if (number >= 0) {
        call->syscall.number = (int)number;
        memcpy(call->syscall.argument, words, sizeof(call->syscall.argument));
    }
    call->sp = words[count - 2];
    call->pc = words[count - 1];
    return true;
}

int proc_open(int task_dir, pid_t tid, const char *name)
{
    char path[64];
    snprintf(path, sizeof(path), "%d/%s", tid, name);
    return openat(task_dir, path, O_RDONLY | O_CLOEXEC);
}

bool proc_read_short(int task_dir, pid_t tid, const char *name, char *buffer, size_t size)
{
    char path[64];
    snprintf(path, sizeof(path), "%d/%s", tid, name);
    return file_read_short(task_dir, path, buffer, size) >= 0;
}

bool proc_read_stat(int task_dir, pid_t tid, struct proc_stat *stat)
{
    char text[SHORT_FILE];
    return proc_read_short(task_dir, tid, "stat", text, sizeof(text)) &&
           proc_parse_stat(text, stat);
}

bool proc_read_status(int task_dir, pid_t tid, struct proc_status *status)
{
    // Not short: it lists the supplementary groups, and a mask of all CPUs.
    AUTO_TEXT struct text text = {0};
    AUTO_CLOSE int fd = proc_open(task_dir, tid, "status");
    return fd >= 0 && file_read_fd(fd, MIB, &text) && proc_parse_status(text_string(&text), status);
}

bool proc_read_syscall(int task_dir, pid_t tid, struct proc_syscall *call)
{
    char text[SHORT_FILE];
    return proc_read_short(task_dir, tid, "syscall", text, sizeof(text)) &&
           proc_parse_syscall(text, call);
}

bool proc_read_counters(int task_dir, pid_t tid, struct thread_counters *counters)
{
    // schedstat is much cheaper than status. It counts the times that the thread got a CPU.
    char text[SHORT_FILE], *end = text;
    *counters = (struct thread_counters){0};
    if (proc_read_short(task_dir, tid, "schedstat", text, sizeof(text))) {
        counters->cpu_ns = strtoull(end, &end, 10);
        strtoull(end, &end, 10);
        counters->switches = strtoull(end, &end, 10);
    }
    struct proc_status status;
    if (!counters->switches) {
        if (!proc_read_status(task_dir, tid, &status))
            return false;
        counters->switches = status.switches;
    }
    counters->known = true;
    return true;
}

uint64_t proc_read_bytes(int task_dir, pid_t tid)
{
    char text[SHORT_FILE] = "";
    if (tid)
        proc_read_short(task_dir, tid, "io", text, sizeof(text));
    else
        file_read_short(task_dir, "io", text, sizeof(text));
    return status_number(text, "rchar:", 1, 10) + status_number(text, "wchar:", 1, 10);
}

void proc_read_work(int task_dir, pid_t tid, struct thread_counters *counters)
{
    struct proc_status status;
    struct proc_stat stat;
    counters->has_work =
        proc_read_status(task_dir, tid, &status) && proc_read_stat(task_dir, tid, &stat);
    if (!counters->has_work)
        return;
    counters->sleeps = status.sleeps;
    counters->system_ns = stat.system_ticks * (uint64_t)(SECOND / sysconf(_SC_CLK_TCK));
    counters->io_bytes = proc_read_bytes(task_dir, tid);
}

bool proc_list_first(int directory, size_t most, struct tids *tids)
{
    tids->list.count = 0;
    int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        cleanup_close(&fd);
        return false;
    }
    for (const struct dirent *entry; tids->list.count < most && (entry = readdir(listing));)
        if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
            vector_push(&tids->list, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(listing);
    return true;
}

size_t proc_count_threads(int task_dir)
{
    // The directory has a link for each thread, which is far cheaper to ask for than a listing.
    struct stat directory;
    return fstat(task_dir, &directory) == 0 && directory.st_nlink > 2 ? directory.st_nlink - 2 : 0;
}

enum thread_state proc_thread_state(char state)
{
    switch (state) {
    case 'R':
        return THREAD_RUNNING;
    case 'D':
    case 'I':
        return THREAD_UNINTERRUPTIBLE;
    case 'T':
    case 't':
        return THREAD_STOPPED;
    case 'Z':
    case 'X':
        return THREAD_ZOMBIE;
    default:
        return THREAD_SLEEPING;
    }
}

bool proc_hides_syscalls(int task_dir, pid_t tid)
{
    AUTO_CLOSE int file = proc_open(task_dir, tid, "syscall");
    struct proc_stat stat;
    return file < 0 && errno == ENOENT && proc_read_stat(task_dir, tid, &stat);
}

void map_files_link(const struct mapping *mapping, char link[MAP_FILES_LINK_SIZE])
{
    snprintf(link, MAP_FILES_LINK_SIZE, "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
             mapping->end);
}
