/* A child does the fetching: no call into curl or the resolver can be trusted to return in time. */
#include "modules/debuginfod.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/guard.h"
#include "base/shared_library.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define LIBRARY "libdebuginfod.so.1"
#define PROGRESS_PERIOD (100 * MILLISECOND)

/* In memory shared with the child. */
struct transfer {
    volatile long received, total;
    int result; /* a descriptor, or -errno */
    bool has_library, finished;
    char path[PATH_MAX];
};

static struct transfer *child_transfer;

static int note_progress(void *client __attribute__((unused)), long received, long total)
{
    child_transfer->received = received;
    child_transfer->total = total;
    return 0;
}

static void fetch_in_child(const char *build_id, struct transfer *transfer)
{
    const char *why;
    void *library = shared_library_open(LIBRARY, &why);
    if (!library)
        return;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*set_progress)(void *, int (*)(void *, long, long)) =
        dlsym(library, "debuginfod_set_progressfn");
    int (*find)(void *, const char *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
    void *client = begin && set_progress && find ? begin() : NULL;
    if (!client)
        return;
    char *path = NULL;
    transfer->has_library = true;
    child_transfer = transfer;
    set_progress(client, note_progress);
    transfer->result = find(client, build_id, 0, &path);
    snprintf(transfer->path, sizeof(transfer->path), "%s", path ? path : "");
}

static void show_progress(const struct debug_search *search, const char *name,
                          const struct transfer *transfer)
{
    if (!search->progress)
        return;
    AUTO_TEXT struct text line = {0};
    text_add(&line, "fetching debug information for ");
    text_add_inert(&line, name);
    if (transfer->total > 0)
        text_printf(&line, ": %.1f of %.1f MiB", (double)transfer->received / MIB,
                    (double)transfer->total / MIB);
    search->progress(text_string(&line));
}

/* The pipe closes when the child ends. What the cache has comes too fast to need a line. */
static void await_child(const struct debug_search *search, const char *name, int pipe_end,
                        const struct transfer *transfer, int64_t deadline)
{
    for (int64_t left; (left = deadline - clock_now()) > 0;) {
        struct timespec wait = to_timespec(MIN(left, PROGRESS_PERIOD));
        if (ppoll(&(struct pollfd){.fd = pipe_end, .events = POLLIN}, 1, &wait, NULL) > 0)
            break;
        show_progress(search, name, transfer);
    }
    if (search->progress)
        search->progress(NULL);
}

static struct error *run_child(const struct debug_search *search, const char *build_id,
                               const char *name, struct transfer *transfer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_os(errno, "make a pipe");
    AUTO_CLOSE int read_end = ends[0];
    int64_t started = clock_now();
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        fetch_in_child(build_id, transfer);
        transfer->finished = true;
        _exit(0);
    }
    int fork_errno = errno;
    close(ends[1]);
    if (child < 0)
        return error_os(fork_errno, "start a process");

    int64_t patience = (search->deadline - started) / 2;
    guard_excuse(patience);
    await_child(search, name, read_end, transfer, started + patience);
    if (!transfer->finished)
        kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    guard_excuse(clock_now() - started - patience);
    return NULL;
}

static struct error *outcome(const struct transfer *transfer, char **path)
{
    if (!transfer->finished)
        return error_new(ERROR_FAILED, "the server did not deliver in time; raise --timeout");
    if (!transfer->has_library)
        return error_new(ERROR_FAILED, "cannot load " LIBRARY "; install libdebuginfod1");
    if (transfer->result >= 0)
        *path = xstrdup(transfer->path);
    else if (transfer->result != -ENOENT)
        return error_new(ERROR_FAILED, "%s", strerror(-transfer->result));
    return NULL;
}

struct error *debuginfod_fetch(const struct debug_search *search, const char *build_id,
                               const char *name, char **path)
{
    static int64_t silent_in_dump; // Its deadline tells one dump from the next.
    *path = NULL;
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!servers || !*servers)
        return error_new(ERROR_FAILED, "no server is named; set DEBUGINFOD_URLS");
    if (silent_in_dump == search->deadline)
        return error_new(ERROR_FAILED, "the server did not answer an earlier request");

    struct transfer *transfer =
        mmap(NULL, sizeof(*transfer), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (transfer == MAP_FAILED)
        return error_os(errno, "share memory");
    struct error *error = run_child(search, build_id, name, transfer);
    if (!error && !transfer->finished && transfer->total <= 0)
        silent_in_dump = search->deadline;
    if (!error)
        error = outcome(transfer, path);
    munmap(transfer, sizeof(*transfer));
    return error;
}
