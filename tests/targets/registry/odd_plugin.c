/* Plug-ins that misbehave, or come from another release. The macro ODD names the way. */
#include <stackdump/plugin.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef ODD
#define ODD "none"
#endif
#ifndef VERSION
#define VERSION STACKDUMP_PLUGIN_VERSION
#endif

static pid_t stackdump_pid;

static int is(const char *oddity)
{
    return strcmp(ODD, oddity) == 0;
}

__attribute__((constructor)) static void construct(void)
{
    if (is("crash-on-load"))
        raise(SIGSEGV);
}

static void *detect(struct stackdump_host *host)
{
    stackdump_pid = getpid();
    if (is("crash-in-detect"))
        raise(SIGSEGV);
    if (is("double-free")) {
        char *volatile block = malloc(20000), *volatile fence = malloc(20000);
        free(block);
        free(block); // NOLINT(clang-analyzer-unix.Malloc)
        free(fence);
    }
    static int32_t thread;
    const char *given = getenv("ODD_THREAD");
    thread = given ? (int32_t)strtol(given, NULL, 10) : 0;
    (void)host;
    return is("absent") ? NULL : &thread;
}

/* As if built against headers that have one more field in each struct. */
static void add_newer_task(struct stackdump_host *host)
{
    struct {
        struct stackdump_frame known;
        uint64_t more;
    } frames[2] = {{{sizeof(frames[0]), 1, "inner", "a"}, 7},
                   {{sizeof(frames[0]), 2, "outer", "b"}, 7}};
    struct {
        struct stackdump_task known;
        uint64_t more;
    } task = {{.size = sizeof(task), .id = 1, .frames = &frames[0].known, .frame_count = 2}, 7};
    host->add_task(host, &task.known);
}

static void list(const void *state, struct stackdump_host *host)
{
    if (is("crash") || (is("crash-in-stop") && getpid() != stackdump_pid))
        raise(SIGSEGV);
    for (volatile int spinning = is("spin"); spinning;) {
    }
    if (is("exit"))
        exit(0);
    while (is("sleep"))
        pause();
    if (is("warn"))
        host->warn(host, "the heap is upside down");
    struct stackdump_task task = {.size = sizeof(task), .id = 2, .name = "again"};
    while (is("cycle") && host->add_task(host, &task)) {
    }
    if (is("wild-name")) {
        struct stackdump_task waiter = {.size = sizeof(waiter), .id = 3, .wait_holder = 2};
        waiter.state = STACKDUMP_TASK_PARKED;
        waiter.wait_kind = "await";
        host->add_task(host, &waiter);
        task.name = (const char *)8; // as if it were the target's pointer
        host->add_task(host, &task);
    }
    if (is("running")) {
        task.state = STACKDUMP_TASK_RUNNING;
        task.thread = *(const int32_t *)state;
        task.flags = STACKDUMP_TASK_UNCERTAIN;
        host->add_task(host, &task);
    }
    add_newer_task(host);
}

const struct stackdump_plugin stackdump_plugin = {
    sizeof(stackdump_plugin), VERSION, "odd", detect, list, NULL};
