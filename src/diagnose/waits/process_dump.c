#include "diagnose/waits/process_dump.h"

#include "base/clock.h"
#include "diagnose/thread_watch.h"
#include "symbolize/symbolize.h"

const struct thread *dump_thread(struct process_dump *dump, pid_t inner_tid)
{
    if (!dump->threads.count) {
        VECTOR_EACH (thread, &dump->snapshot->threads)
            hash_map_put(&dump->threads, (uint64_t)thread->inner_tid, (uintptr_t)thread);
    }
    return inner_tid > 0 ? hash_map_pointer(&dump->threads, (uint64_t)inner_tid) : NULL;
}

const struct report_stack *dump_stack(const struct process_dump *dump, size_t thread)
{
    int stack = dump->process->threads.items[thread].stack;
    return stack == NO_STACK ? NULL : &dump->process->stacks.items[stack];
}

bool dump_read(struct process_dump *dump, uint64_t address, void *buffer, size_t size)
{
    return memory_read(&dump->snapshot->bytes.memory, address, buffer, size) ||
           memory_read(&dump->target->memory, address, buffer, size);
}

bool waiter_still_waits(struct process_dump *dump, const struct waiter *waiter)
{
    if (dump->target->core)
        return true;
    int64_t start = clock_now();
    pid_t tid = dump->snapshot->threads.items[waiter->thread].tid;
    bool waits = thread_watch_finds_in_call(dump->target->task_dir, tid, waiter,
                                            MIN(dump->deadline, start + dump->patience));
    dump->patience -= clock_now() - start;
    return waits;
}

const char *dump_name_at(struct process_dump *dump, uint64_t address)
{
    if (!hash_map_find(&dump->names, address))
        hash_map_put(&dump->names, address,
                     (uintptr_t)name_of_data(dump->modules, address, dump->arena));
    return hash_map_pointer(&dump->names, address);
}

void process_dump_free(struct process_dump *dump)
{
    hash_map_free(&dump->threads);
    hash_map_free(&dump->locks.frames);
    hash_map_free(&dump->names);
    hash_map_free(&dump->event_sets);

    hash_map_free(&dump->locks.suspects);
    hash_map_free(&dump->locks.reused);
    text_free(&dump->mount_table);
    hash_map_free(&dump->locks.arenas);
    hash_map_free(&dump->locks.streams);
    vector_free(&dump->locks.inheriting_mutexes);
}

static void set_only_holder(struct process_dump *dump, struct waiter *waiter, pid_t tid,
                            bool exited)
{
    struct holder holder = {.pid = dump->process->pid, .tid = tid, .exited = exited};
    waiter->wait->holders = arena_copy(dump->arena, &holder, sizeof(holder));
    waiter->wait->holder_count = 1;
    if (!(waiter->wait->ended_by & BY_UNNAMED_TASK))
        waiter->wait->ended_by &= ~BY_OUTSIDER;
}

void waiter_set_holder(struct process_dump *dump, struct waiter *waiter,
                       const struct thread *thread)
{
    set_only_holder(dump, waiter, thread->tid, thread->state == THREAD_ZOMBIE);
}

void waiter_set_exited_holder(struct process_dump *dump, struct waiter *waiter, pid_t inner_tid)
{
    set_only_holder(dump, waiter, inner_tid, true);
}

void waiter_set_needs(struct process_dump *dump, struct waiter *waiter, const struct need *needs,
                      size_t count)
{
    waiter->needs = arena_copy(dump->arena, needs, count * sizeof(*needs));
    waiter->need_count = count;
}
