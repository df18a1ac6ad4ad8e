#include "target/descendants.h"

#include "base/guard.h"
#include "base/hash_map.h"
#include "target/proc_root.h"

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
    AUTO_CLOSE int proc = proc_root_open();
    AUTO_OWNER(struct tids, list) everyone = {0};
    AUTO_VECTOR(struct kinship) family = {0};
    proc_list(proc, &everyone);
    VECTOR_EACH (pid, &everyone.list) {
        struct proc_stat stat;
        if (*pid != guard_supervisor() && proc_read_stat(proc, *pid, &stat))
            vector_push(&family, (struct kinship){(uint64_t)stat.ppid, *pid});
    }
    vector_sort(&family, compare_kinship);

    struct hash_map listed = {0};
    VECTOR_EACH (pid, &pids->list)
        hash_map_put(&listed, (uint64_t)*pid, 1);
    for (size_t i = 0; i < pids->list.count; i++) {
        uint64_t parent = (uint64_t)pids->list.items[i];
        for (size_t at = vector_upper_bound(&family, .parent, parent - 1);
             at < family.count && family.items[at].parent == parent; at++) {
            pid_t child = family.items[at].child;
            if (!hash_map_find(&listed, (uint64_t)child))
                vector_push(&pids->list, child);
            hash_map_put(&listed, (uint64_t)child, 1);
        }
    }
    hash_map_free(&listed);
}
