#include "dump/resting.h"

#include "report/copy.h"

const struct report_process *find_earlier_dump(const struct report *earlier, pid_t pid,
                                               uint64_t start_ticks)
{
    for (size_t i = 0; earlier && i < earlier->processes.count; i++)
        if (earlier->processes.items[i].pid == pid &&
            earlier->processes.items[i].start_ticks == start_ticks)
            return &earlier->processes.items[i];
    return NULL;
}

/* One that waits for a lock is read all the same, since its holder can change. */
void list_resting_threads(const struct report_process *earlier, struct hash_map *resting)
{
    VECTOR_EACH (thread, &earlier->threads)
        if (thread->state == THREAD_SLEEPING && thread->before.known && thread->stack != NO_STACK &&
            !(thread->wait && thread->wait->class == WAIT_LOCK))
            hash_map_put(resting, (uint64_t)thread->tid, (uintptr_t)&thread->before);
}

void carry_resting_threads(const struct report_process *earlier, const struct hash_map *resting,
                           const struct snapshot *snapshot, struct report *report)
{
    struct report_process *process = vector_last(&report->processes);
    struct arena *arena = &report->arena;
    struct stack_copy copy = {earlier, process, arena};
    int64_t passed = process->time - earlier->time;
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        if (!snapshot->threads.items[i].has_rested)
            continue;
        const struct thread_counters *counters =
            hash_map_pointer(resting, (uint64_t)snapshot->threads.items[i].tid);
        const struct report_thread *was = CONTAINER_OF(counters, struct report_thread, before);
        struct report_thread *thread = &process->threads.items[i];
        *thread = (struct report_thread){was->tid,
                                         was->inner_tid,
                                         arena_strdup(arena, was->name),
                                         was->runtime,
                                         arena_strdup(arena, was->runtime_name),
                                         .holds_up_loop = was->holds_up_loop,
                                         was->state,
                                         was->read,
                                         .consistent = true,
                                         copy_stack(&copy, was->stack),
                                         .fiber = NO_FIBER,
                                         .own_stack = NO_STACK,
                                         .has_asleep = was->has_asleep,
                                         was->has_asleep ? was->asleep + passed : 0,
                                         was->before,
                                         was->before,
                                         copy_wait(arena, was->wait)};
        if (thread->wait && thread->wait->unanswered)
            thread->wait->unanswered += passed;
    }
    hash_map_free(&copy.stacks);
}
