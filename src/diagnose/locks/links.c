#include "diagnose/locks/links.h"

#include "diagnose/locks/inferred.h"
#include "modules/libc.h"

static bool is_in(const struct scene *scene, const struct waiter *waiter, const char *pattern)
{
    const struct report_stack *stack = scene_stack(scene, (size_t)waiter->thread);
    for (size_t i = 0; stack && i < stack->frames.count; i++)
        if (stack->frames.items[i].role == FRAME_LIBC &&
            string_matches(libc_public_name(stack->frames.items[i].function), LIST(pattern)))
            return true;
    return false;
}

static void link_to(struct scene *scene, struct waiter *waiter, const struct waiter *holder,
                    const char *relation, bool is_proven)
{
    waiter->doubtful |= !is_proven;
    waiter->wait->relation = relation;
    scene_set_holder(scene, waiter, &scene->snapshot->threads.items[holder->thread]);
}

/* Destroying a condition variable waits for its waiters, whose futexes follow the count of them. */
static void link_destroyer(struct scene *scene, struct waiter *destroyer, struct waiter *waiters,
                           size_t count)
{
    for (struct waiter *other = waiters; other < waiters + count; other++) {
        uint64_t distance = other->wait->address - destroyer->wait->address;
        if ((distance != 4 && distance != 8) ||
            !same_string(other->wait->kind, "condition_variable"))
            continue;
        if (!destroyer->wait->holder_count)
            link_to(scene, destroyer, other, "still awaited by", true);
        // A program that is exiting has signalled all that it meant to.
        if (is_in(scene, destroyer, "exit")) {
            link_to(scene, other, destroyer, "which is being destroyed at exit by", false);
            other->wait->is_sealed =
                other->wait->is_sealed || (destroyer->wait->is_sealed && !other->wait->timed);
        }
    }
}

/* A lock that prefers writers makes a reader wait behind one, even if it has the lock already. */
static void link_writer(struct scene *scene, struct waiter *writer, struct waiter *waiters,
                        size_t count)
{
    for (struct waiter *reader = waiters; reader < waiters + count; reader++) {
        if (reader->wait->address != writer->wait->address || reader->wait->holder_count ||
            !is_in(scene, reader, "pthread_rwlock_*rdlock*"))
            continue;
        link_to(scene, reader, writer, "queued behind the writer", true);
        if (!writer->wait->holder_count &&
            holds_for_reading(scene, (size_t)reader->thread, writer->wait->address))
            link_to(scene, writer, reader, "probably by", false);
    }
}

void link_waiters(struct scene *scene, struct waiter *waiters, size_t count)
{
    uint64_t last_rwlock = 0;
    for (struct waiter *waiter = waiters; waiter < waiters + count; waiter++) {
        const struct wait *wait = waiter->wait;
        if (same_string(wait->kind, "condition_destroy")) {
            link_destroyer(scene, waiter, waiters, count);
        } else if (same_string(wait->kind, "rwlock") && waiter->is_behind_readers &&
                   wait->address != last_rwlock &&
                   is_in(scene, waiter, "pthread_rwlock_*wrlock*")) {
            last_rwlock = wait->address;
            link_writer(scene, waiter, waiters, count);
        }
    }
}
