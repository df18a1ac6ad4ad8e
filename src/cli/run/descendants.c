#include "cli/run/descendants.h"

#include "base/clock.h"
#include "base/hash_map.h"
#include "cli/messages.h"
#include "target/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define TIME_TO_CLEAN_UP SECOND
#define TIME_TO_DIE (10 * SECOND)
#define LOOK_EVERY (10 * MILLISECOND)

/* A shell that calls exec leaves us its children, such as the reader in `2> >(tee log)`. */
static struct hash_map inherited;
/* It is known even where /proc cannot list it. */
static pid_t command;

/* The kernel's own word, and it holds until we reap the child: no reused PID is ever signalled. */
static bool is_live_child(pid_t pid)
{
    siginfo_t ended = {0};
    return waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid;
}

void descendants_list_roots(pid_t first, struct id_list *roots)
{
    command = first ?: command;
    if (command && is_live_child(command))
        vector_push(&roots->ids, command);
    AUTO_CLOSE int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct tids all = {0};
    if (proc >= 0 && proc_list(proc, &all))
        VECTOR_EACH (pid, &all.list)
            if (*pid != command && !hash_map_find(&inherited, (uint64_t)*pid) &&
                is_live_child(*pid))
                vector_push(&roots->ids, *pid);
    vector_free(&all.list);
}

struct error *descendants_adopt(void)
{
    struct id_list children = {0};
    descendants_list_roots(0, &children);
    VECTOR_EACH (pid, &children.ids)
        hash_map_put(&inherited, (uint64_t)*pid, true);
    vector_free(&children.ids);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_os(errno, "become the reaper of the command's orphans");
    return NULL;
}

bool descendants_reap(pid_t wanted, int *status)
{
    bool found = false;
    int its_status;
    for (pid_t pid; (pid = waitpid(-1, &its_status, WNOHANG | __WALL)) > 0;) {
        if (pid == wanted) {
            *status = its_status;
            found = true;
        }
    }
    return found;
}

static void ask_to_end(struct hash_map *asked, pid_t pid)
{
    if (hash_map_find(asked, (uint64_t)pid))
        return;
    hash_map_put(asked, (uint64_t)pid, true);
    kill(pid, SIGTERM);
    kill(pid, SIGCONT);
}

/* As each generation ends, the next becomes our children. */
void descendants_end(void)
{
    struct hash_map asked = {0};
    struct id_list roots = {0};
    int64_t start = clock_now();
    // One look can miss a process whose parent ends while we are looking.
    for (int empty_looks = 0; empty_looks < 2 && clock_now() - start < TIME_TO_DIE;) {
        int status;
        descendants_reap(0, &status);
        roots.ids.count = 0;
        descendants_list_roots(0, &roots);
        empty_looks = roots.ids.count ? 0 : empty_looks + 1;
        VECTOR_EACH (pid, &roots.ids) {
            if (clock_now() - start < TIME_TO_CLEAN_UP)
                ask_to_end(&asked, *pid);
            else
                kill(*pid, SIGKILL);
        }
        if (roots.ids.count)
            clock_sleep(LOOK_EVERY);
    }
    VECTOR_EACH (pid, &roots.ids)
        print_message("process %d has not ended: it is another user's, or blocked in the kernel",
                      *pid);
    vector_free(&roots.ids);
    hash_map_free(&asked);
}
