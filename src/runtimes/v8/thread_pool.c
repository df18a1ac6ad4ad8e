/* The pool's variables are private to src/threadpool.c, so all is found by the shape of a job. */
#include "runtimes/v8/thread_pool.h"

#include "runtimes/heap_search.h"

#define WORD sizeof(uint64_t)
#define MOST_JOBS 10000000

/* From include/uv/threadpool.h. */
struct job {
    uint64_t work, done, loop;
    uint64_t next, previous;
};

static bool read_job(const struct process *process, const struct remote *live, uint64_t links,
                     uint64_t loop, struct job *job)
{
    const struct mapping *mapping = links % WORD ? NULL : maps_find(process->maps, links);
    return mapping && mapping->writable &&
           memory_read(live->memory, links - offsetof(struct job, next), job, sizeof(*job)) &&
           job->loop == loop && maps_is_code(process->maps, job->work) &&
           maps_is_code(process->maps, job->done);
}

/* A worker links the job that it has taken to itself. Returns its `done`, which is libuv's; or 0.
 */
static uint64_t find_taken_job(const struct process *process, const struct remote *live,
                               const struct thread *thread, uint64_t loop, struct hash_map *taken)
{
    struct arena arena = {0};
    struct span stack = stack_in_use(process, thread, &arena);
    uint64_t done = 0;
    for (size_t at = 0; !done && at < 2 * stack.size; at += WORD) {
        // It may keep a pointer to either the job or its links.
        uint64_t links = record_word(stack, at % stack.size) +
                         (at < stack.size ? 0 : offsetof(struct job, next));
        struct job job;
        if (read_job(process, live, links, loop, &job) && job.next == links &&
            !hash_map_find(taken, links)) {
            hash_map_put(taken, links, true);
            done = job.done;
        }
    }
    arena_free(&arena);
    return done;
}

/* A ring of jobs may also have a marker in it, which stands for those that are slow. */
static uint64_t count_ring(const struct process *process, const struct remote *live, uint64_t head,
                           uint64_t loop, struct hash_map *counted)
{
    struct job job;
    uint64_t count = 0;
    for (uint64_t at = remote_word(live, head);
         count < MOST_JOBS && read_job(process, live, at, loop, &job) && job.next != at &&
         !hash_map_find(counted, at);
         at = job.next, count++)
        hash_map_put(counted, at, true);
    return count;
}

static uint64_t count_queued(struct process *process, const struct remote *live,
                             const struct module *libuv, uint64_t loop)
{
    struct heap_search search = heap_search_begin(process, NULL);
    struct ranges globals = {0};
    ranges_add(&globals, libuv->start, libuv->end);
    ranges_intersect(&globals, &search.pages.present);
    struct hash_map counted = {0};
    uint64_t count = 0;
    VECTOR_EACH (range, &globals.list) {
        size_t size = range->end - range->start;
        AUTO_FREE(uint64_t) words = xmalloc(size);
        for (size_t i = live->memory->read(live->memory, range->start, words, size) / WORD;
             i-- > 1;) {
            uint64_t head = range->start + (i - 1) * WORD;
            if (words[i] && words[i - 1] % WORD == 0 && maps_find(process->maps, words[i - 1]) &&
                maps_find(process->maps, words[i]) &&
                remote_word(live, words[i - 1] + WORD) == head)
                count += count_ring(process, live, head, loop, &counted);
        }
    }
    hash_map_free(&counted);
    ranges_free(&globals);
    residency_free(&search.pages);
    return count;
}

void uv_observe_thread_pool(struct process *process, struct task_walk *walk,
                            const struct remote *live, uint64_t loop)
{
    struct tasks *tasks = walk->tasks;
    struct observation seen = {POOL_IS_FULL, .pool = {"libuv", .has_queued = true}};
    const struct module *libuv = NULL;
    struct hash_map taken = {0};
    bool any_runs = false;
    for (size_t i = 0; i < walk->reader->thread_count && !any_runs; i++) {
        const struct thread *thread = &walk->reader->threads[i];
        uint64_t done = thread->tid == process->target->identity.pid
                            ? 0
                            : find_taken_job(process, live, thread, loop, &taken);
        if (!done)
            continue;
        any_runs = thread->state == THREAD_RUNNING;
        libuv = module_set_find(process->modules, done);
        task_ids_add(tasks->arena, &seen.tasks, (struct task_id){thread->tid});
    }
    hash_map_free(&taken);
    seen.pool.size = seen.tasks.list.count;
    seen.pool.queued = libuv && !any_runs ? count_queued(process, live, libuv, loop) : 0;
    if (seen.pool.queued)
        observe(tasks->arena, &tasks->observed, seen);
}
