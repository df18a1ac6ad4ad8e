#include "target/descendants.h"

#include "base/hash_map.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

struct kinship {
    uint64_t parent;
    pid_t child;
};

static int compare_kinship(const void *left, const void *right)
{
    const struct kinship *a = left, *b = right;
    return a->parent != b->parent ? compare_u64(a->parent, b->parent) : a->child - b->child;
}

void add_descendants(struct tids *pids)
{
    // The `children` files are optional in the kernel, and skip entries while children exit.
    AUTO_CLOSE int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_VECTOR struct tids everyone = {0};
    AUTO_VECTOR VECTOR(struct kinship) family = {0};
    proc_list(proc, &everyone);
    VECTOR_EACH (pid, &everyone.list) {
        struct proc_stat stat;
        if (*pid != getpid() && proc_read_stat(proc, *pid, &stat) &&
            (proc_thread_state(stat.state) != THREAD_ZOMBIE || stat.thread_count > 1))
            vector_push(&family, (struct kinship){(uint64_t)stat.ppid, *pid});
    }
    vector_sort(&family, compare_kinship);

    struct hash_map listed = {0};
    VECTOR_EACH (pid, &pids->list)
        hash_map_put(&listed, (uint64_t)*pid, 1);
    for (size_t i = 0; i < pids->list.count; i++) {
        uint64_t parent = (uint64_t)pids->list.items[i];
        for (size_t at = vector_upper_bound(&family, parent - 1);
             at < family.count && family.items[at].parent == parent; at++) {
            pid_t child = family.items[at].child;
            if (!hash_map_find(&listed, (uint64_t)child))
                vector_push(&pids->list, child);
            hash_map_put(&listed, (uint64_t)child, 1);
        }
    }
    hash_map_free(&listed);
}

bool is_childless(pid_t pid, size_t most_processes)
{
    // The directory has a link for each process. If it hides init, it may hide a child too.
    AUTO_CLOSE int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_VECTOR struct tids everyone = {0};
    struct stat directory;
    if (fstat(proc, &directory) < 0 || directory.st_nlink > most_processes ||
        !proc_list(proc, &everyone) || !everyone.list.count || everyone.list.items[0] != 1)
        return false;
    VECTOR_EACH (other, &everyone.list) {
        struct proc_stat stat;
        if (proc_read_stat(proc, *other, &stat) ? stat.ppid == pid
                                                : errno != ENOENT && errno != ESRCH)
            return false;
    }
    return true;
}
