#include "diagnose/locks/links.h"

#include "diagnose/locks/inferred.h"
#include "modules/libc.h"

static bool is_in(const struct process_dump *dump, const struct waiter *waiter, const char *pattern)
{
    const struct report_stack *stack = dump_stack(dump, (size_t)waiter->thread);
    for (size_t i = 0; stack && i < stack->frames.count; i++)
        if (stack->frames.items[i].role == FRAME_LIBC &&
            string_matches(libc_public_name(stack->frames.items[i].function), LIST(pattern)))
            return true;
    return false;
}

static void link_to(struct process_dump *dump, struct waiter *waiter, const struct waiter *holder,
                    const char *relation, bool is_proven)
{
    wait_may_end(waiter->wait, BY_UNNAMED_TASK, !is_proven);
    waiter->wait->relation = relation;
    waiter_set_holder(dump, waiter, &dump->snapshot->threads.items[holder->thread]);
}

/* Destroying a condition variable waits for its waiters, whose futexes follow the count of them. */
static void link_destroyer(struct process_dump *dump, struct waiter *destroyer,
                           struct waiter *waiters, size_t count)
{
    for (struct waiter *other = waiters; other < waiters + count; other++) {
        uint64_t distance = other->wait->address - destroyer->wait->address;
        if ((distance != 4 && distance != 8) ||
            !same_string(other->wait->kind, "condition_variable"))
            continue;
        if (!destroyer->wait->holder_count)
            link_to(dump, destroyer, other, "still awaited by", true);
        // A program that is exiting has signalled all that it meant to.
        if (is_in(dump, destroyer, "exit")) {
            link_to(dump, other, destroyer, "which is being destroyed at exit by", false);
            if (wait_is_sealed(destroyer->wait))
                other->wait->ended_by &= ~(BY_SIGNAL | BY_OUTSIDER);
        }
    }
}

/* A lock that prefers writers makes a reader wait behind one, even if it has the lock already. */
static void link_writer(struct process_dump *dump, struct waiter *writer, struct waiter *waiters,
                        size_t count)
{
    for (struct waiter *reader = waiters; reader < waiters + count; reader++) {
        if (reader->wait->address != writer->wait->address || reader->wait->holder_count ||
            !is_in(dump, reader, "pthread_rwlock_*rdlock*"))
            continue;
        link_to(dump, reader, writer, "queued behind the writer", true);
        if (!writer->wait->holder_count &&
            holds_for_reading(dump, (size_t)reader->thread, writer->wait->address))
            link_to(dump, writer, reader, "probably by", false);
    }
}

void link_waiters(struct process_dump *dump, struct waiter *waiters, size_t count)
{
    uint64_t last_rwlock = 0;
    for (struct waiter *waiter = waiters; waiter < waiters + count; waiter++) {
        const struct wait *wait = waiter->wait;
        if (same_string(wait->kind, "condition_destroy")) {
            link_destroyer(dump, waiter, waiters, count);
        } else if (same_string(wait->kind, "rwlock") && wait->traits & WAIT_BEHIND_READERS &&
                   wait->address != last_rwlock && is_in(dump, waiter, "pthread_rwlock_*wrlock*")) {
            last_rwlock = wait->address;
            link_writer(dump, waiter, waiters, count);
        }
    }
}
