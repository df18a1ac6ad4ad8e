#include "target/namespace.h"

#include "base/alloc.h"
#include "base/syscall_filter.h"
#include "base/thread.h"

#include <fcntl.h>
#include <sys/stat.h>

struct visit {
    int namespace;
    void (*work)(void *);
    void *argument;
};

/* In a thread of its own, so that the rest of this process stays where it is. */
static void *visit_namespace(void *argument)
{
    struct visit *visit = argument;
    if (optional_syscall(SYS_setns, visit->namespace, 0) != 0)
        return NULL;
    visit->work(visit->argument);
    return visit;
}

bool run_in_namespace(const struct target *target, const char *name, void (*work)(void *),
                      void *argument)
{
    AUTO_FREE(char) own_path = xasprintf("/proc/self/ns/%s", name);
    AUTO_CLOSE int namespace =
        openat(target->memory_dir, own_path + strlen("/proc/self/"), O_RDONLY | O_CLOEXEC);
    struct stat theirs, ours;
    if (namespace < 0 || fstat(namespace, &theirs) || stat(own_path, &ours) ||
        theirs.st_ino == ours.st_ino) {
        work(argument);
        return true;
    }
    struct visit visit = {namespace, work, argument};
    pthread_t thread;
    void *result = NULL;
    return thread_start(&thread, NULL, visit_namespace, &visit) && !pthread_join(thread, &result) &&
           result;
}
