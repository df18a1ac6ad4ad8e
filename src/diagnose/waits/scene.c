#include "diagnose/waits/scene.h"

#include "base/clock.h"
#include "diagnose/thread_watch.h"
#include "symbolize/symbolize.h"

#include <inttypes.h>

const struct thread *scene_thread(struct scene *scene, pid_t inner_tid)
{
    if (!scene->threads.count) {
        VECTOR_EACH (thread, &scene->snapshot->threads)
            hash_map_put(&scene->threads, (uint64_t)thread->inner_tid, (uintptr_t)thread);
    }
    return inner_tid > 0 ? hash_map_pointer(&scene->threads, (uint64_t)inner_tid) : NULL;
}

const struct report_stack *scene_stack(const struct scene *scene, size_t thread)
{
    int stack = scene->process->threads.items[thread].stack;
    return stack == NO_STACK ? NULL : &scene->process->stacks.items[stack];
}

bool scene_read(struct scene *scene, uint64_t address, void *buffer, size_t size)
{
    return memory_read(&scene->snapshot->bytes.memory, address, buffer, size) ||
           memory_read(&scene->target->memory, address, buffer, size);
}

bool scene_still_waits(struct scene *scene, const struct waiter *waiter)
{
    if (scene->target->core)
        return true;
    int64_t start = clock_now();
    pid_t tid = scene->snapshot->threads.items[waiter->thread].tid;
    bool waits = thread_watch_finds_in_call(scene->target->task_dir, tid, waiter,
                                            MIN(scene->deadline, start + scene->patience));
    scene->patience -= clock_now() - start;
    return waits;
}

const char *scene_name_at(struct scene *scene, uint64_t address)
{
    if (!hash_map_find(&scene->names, address))
        hash_map_put(&scene->names, address,
                     (uintptr_t)name_of_data(scene->modules, address, scene->arena));
    return hash_map_pointer(&scene->names, address);
}

void scene_free(struct scene *scene)
{
    hash_map_free(&scene->threads);
    hash_map_free(&scene->locks.calls);
    hash_map_free(&scene->names);
    hash_map_free(&scene->event_sets);
    hash_map_free(&scene->locks.users);
    hash_map_free(&scene->locks.suspects);
    hash_map_free(&scene->locks.reused);
    text_free(&scene->mount_table);
    hash_map_free(&scene->locks.arenas);
    hash_map_free(&scene->locks.streams);
    vector_free(&scene->locks.inheriting_mutexes);
}

static void set_only_holder(struct scene *scene, struct waiter *waiter, pid_t tid, bool exited)
{
    struct holder holder = {.pid = scene->process->pid, .tid = tid, .exited = exited};
    waiter->wait->holders = arena_copy(scene->arena, &holder, sizeof(holder));
    waiter->wait->holder_count = 1;
    waiter->wait->certain = !waiter->doubtful;
}

void scene_set_holder(struct scene *scene, struct waiter *waiter, const struct thread *thread)
{
    set_only_holder(scene, waiter, thread->tid, thread->state == THREAD_ZOMBIE);
}

void scene_set_exited_holder(struct scene *scene, struct waiter *waiter, pid_t inner_tid)
{
    set_only_holder(scene, waiter, inner_tid, true);
}

void scene_set_needs(struct scene *scene, struct waiter *waiter, const struct need *needs,
                     size_t count)
{
    waiter->needs = arena_copy(scene->arena, needs, count * sizeof(*needs));
    waiter->need_count = count;
}
