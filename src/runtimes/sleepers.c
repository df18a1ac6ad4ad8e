#include "runtimes/sleepers.h"

#define MOST_KINDS_ORDERED 32
/* Enough for the workers of a large pool, each of which has a job of its own. */
#define MOST_OF_A_KIND 256

void sleepers_add(struct sleepers *sleepers, struct sleeper sleeper)
{
    vector_push(&sleepers->list, sleeper);
}

void sleepers_add_object(struct sleepers *sleepers, uint64_t object)
{
    vector_push(&sleepers->awaited,
                (struct awaited_object){object, sleepers->list.count - 1,
                                        marking_watch(sleepers->marking, object)});
}

/* Appends those who wait for the object, unless they are woken already. */
static void wake_waiters(struct sleepers *sleepers, uint64_t object, struct found_words *woken)
{
    for (size_t at = vector_upper_bound(&sleepers->awaited, .object, object);
         at-- && sleepers->awaited.items[at].object == object;) {
        struct sleeper *sleeper = &sleepers->list.items[sleepers->awaited.items[at].sleeper];
        if (!sleeper->is_woken)
            vector_push(&woken->addresses, sleepers->awaited.items[at].sleeper);
        sleeper->is_woken = true;
    }
}

/* A sleeper's stack is read only if the others' fate hangs on it. */
static bool wake_reachable(struct sleepers *sleepers, struct found_words *woken)
{
    for (size_t followed = 0; woken->addresses.count < sleepers->list.count;) {
        uint64_t reached;
        if (!marking_run_to_watched(sleepers->marking, &reached))
            return false;
        if (reached)
            wake_waiters(sleepers, reached, woken);
        else if (followed == woken->addresses.count)
            break;
        for (; !reached && followed < woken->addresses.count; followed++)
            sleepers->wake(sleepers->context,
                           &sleepers->list.items[woken->addresses.items[followed]]);
    }
    return true;
}

/* Adds the kinds of abandoned sleeper that this one could wake, if only it could run. */
static void find_dependents(struct sleepers *sleepers, const struct sleeper *sleeper,
                            struct hash_map *kinds)
{
    AUTO_VECTOR(uint64_t) objects = {0};
    sleepers->wake(sleepers->context, sleeper);
    for (uint64_t object; marking_run_to_watched(sleepers->marking, &object) && object;) {
        for (size_t at = vector_upper_bound(&sleepers->awaited, .object, object);
             at-- && sleepers->awaited.items[at].object == object;) {
            struct sleeper *other = &sleepers->list.items[sleepers->awaited.items[at].sleeper];
            if (other->is_woken || other->kind == sleeper->kind)
                continue;
            hash_map_put(kinds, other->kind, true);
            other->behind = other->behind ?: sleeper->key + 1;
        }
        vector_push(&objects, object);
    }
    VECTOR_EACH (object, &objects)
        marking_watch(sleepers->marking, *object);
}

/* The same for all of its kind, of which it is the first. */
static unsigned count_dependents(struct sleepers *sleepers, const struct sleeper *first)
{
    struct hash_map kinds = {0};
    size_t followed = 0;
    for (const struct sleeper *sleeper = first; sleeper <= vector_last(&sleepers->list); sleeper++)
        if (!sleeper->is_woken && sleeper->kind == first->kind && followed++ < MOST_OF_A_KIND)
            find_dependents(sleepers, sleeper, &kinds);
    unsigned count = (unsigned)kinds.count;
    hash_map_free(&kinds);
    return count;
}

bool sleepers_judge(struct sleepers *sleepers, struct verdicts *abandoned)
{
    vector_sort_by(&sleepers->awaited, .object);
    AUTO_OWNER(struct found_words, addresses) woken = {0};
    VECTOR_EACH (awaited, &sleepers->awaited)
        if (!awaited->is_watched && !sleepers->list.items[awaited->sleeper].is_woken)
            wake_waiters(sleepers, awaited->object, &woken);
    if (!wake_reachable(sleepers, &woken))
        return false;
    struct hash_map by_kind = {0};
    VECTOR_EACH (sleeper, &sleepers->list)
        if (!sleeper->is_woken && !hash_map_find(&by_kind, sleeper->kind) &&
            by_kind.count < MOST_KINDS_ORDERED)
            hash_map_put(&by_kind, sleeper->kind, count_dependents(sleepers, sleeper));
    VECTOR_EACH (sleeper, &sleepers->list) {
        if (sleeper->is_woken)
            continue;
        const uint64_t *count = hash_map_find(&by_kind, sleeper->kind);
        vector_push(&abandoned->list,
                    (struct verdict_on){sleeper->key, sleeper->stamp, count ? (unsigned)*count : 0,
                                        sleeper->behind});
    }
    hash_map_free(&by_kind);
    return true;
}

void sleepers_free(struct sleepers *sleepers)
{
    marking_free(sleepers->marking);
    vector_free(&sleepers->list);
    vector_free(&sleepers->awaited);
}
