#include "tasks/observations.h"

#include "base/text.h"

const char *const pool_unit_names[] = {"worker", "connection", NULL};

void task_ids_add(struct arena *arena, struct task_ids *ids, struct task_id task)
{
    arena_push(arena, &ids->list, task);
}

struct observation *observe(struct arena *arena, struct observations *all, struct observation seen)
{
    arena_push(arena, &all->list, seen);
    return vector_last(&all->list);
}

void observe_task(struct arena *arena, struct observations *all, struct observation seen,
                  struct task_id task)
{
    struct observation *last = all->list.count ? vector_last(&all->list) : NULL;
    if (!last || last->kind != seen.kind || last->is_proven != seen.is_proven ||
        last->is_owed != seen.is_owed || last->evidence != seen.evidence)
        last = observe(arena, all, seen);
    task_ids_add(arena, &last->tasks, task);
}

void leases_add(struct leases *leases, uint64_t connection, struct task_id borrower)
{
    if ((!borrower.tid && !borrower.fiber) || hash_map_find(&leases->connections, connection))
        return;
    hash_map_put(&leases->connections, connection, true);
    vector_push(&leases->borrowers, borrower);
}

static bool is_among(const struct task_ids *ids, struct task_id task)
{
    VECTOR_EACH (id, &ids->list)
        if (task.fiber ? same_string(id->fiber, task.fiber) : id->tid == task.tid)
            return true;
    return false;
}

void leases_settle(struct arena *arena, struct leases *leases, bool is_whole,
                   struct observation *seen)
{
    uint64_t held = MIN(leases->connections.count, seen->pool.size);
    seen->pool.leaked = is_whole ? seen->pool.size - held : 0;
    seen->pool.is_starved = held == seen->pool.size;
    VECTOR_EACH (borrower, &leases->borrowers) {
        seen->pool.is_starved &= is_among(&seen->waiters, *borrower);
        if (!is_among(&seen->tasks, *borrower))
            task_ids_add(arena, &seen->tasks, *borrower);
    }
    hash_map_free(&leases->connections);
    vector_free(&leases->borrowers);
}
