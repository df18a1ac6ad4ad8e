/* The input is each of the other files of /proc, in an imitation under the working directory. */
#include "fuzz.h"

#include "diagnose/holders/file_locks.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define HOLDER 7
#define WAITER 8
#define DESCRIPTOR 3

static int open_imitation(const char *input_path)
{
    static const char *const files[] = {"proc/locks", "proc/7/stat", "proc/7/status",
                                        "proc/7/schedstat", "proc/7/fdinfo/3"};
    static const char *const directories[] = {"proc", "proc/7", "proc/7/fdinfo"};
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
        REQUIRE(mkdir(directories[i], 0700) == 0 || errno == EEXIST);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        unlink(files[i]);
        REQUIRE(symlink(input_path, files[i]) == 0);
    }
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
    struct need need = {.device = makedev(8, 1), .inode = 1234, .lock = {LOCK_POSIX, true, 5, 99}};
    struct report report = {0};
    struct census census = {.report = &report, .proc = proc};
    AUTO_VECTOR struct tids owners = {0};
    add_listed_lock_owners(&census, WAITER, &need, &owners);
    hash_map_free(&census.holders);
    report_free(&report);
    return descriptor_blocks(proc, HOLDER, DESCRIPTOR, WAITER, &need);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static int proc = -1;
    const char *path = fuzz_file(data, size);
    if (proc < 0)
        proc = open_imitation(path);

    struct thread_counters counters = {0};
    proc_read_counters(proc, HOLDER, &counters);
    AUTO_FREE char *text = strndup((const char *)data, size);
    bool has_lock = parse_locks(proc);
    if (parse_thread_files(text) || has_lock)
        fuzz_understood();
    return 0;
}
