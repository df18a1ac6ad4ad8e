#include "report/group/groups.h"

#include "base/hash_map.h"
#include "base/text.h"

#include <assert.h>

/* What the members of a group have in common. */
struct likeness {
    struct {
        int64_t owner; /* the index of the thread that has bound fibers, or of theirs; or -1 */
        int64_t stack, own_stack, state, fiber_state, trusted, line, relevance;
    } numbers;
    const struct arguments *args;
    const char *strings[10];
};

struct candidate {
    struct task_group group;
    struct likeness likeness;
    /* Where it goes: its relevance and section, then the size and first member of the group that
     * leads it. */
    uint64_t order[5];
};

struct grouper {
    bool merge;
    VECTOR(struct candidate) candidates;
    struct hash_map by_hash;
};

static uint64_t hash_likeness(const struct likeness *likeness)
{
    uint64_t hash = hash_mix(likeness->numbers.stack, likeness->numbers.owner);
    hash = hash_mix(hash_mix(hash, likeness->numbers.own_stack), likeness->numbers.line);
    for (size_t i = 0; i < likeness->args->count; i++)
        hash = hash_string(hash, likeness->args->items[i].value);
    for (size_t i = 0; i < ARRAY_SIZE(likeness->strings); i++)
        hash = hash_string(hash, likeness->strings[i]);
    return hash;
}

static bool alike(const struct likeness *left, const struct likeness *right)
{
    for (size_t i = 0; i < ARRAY_SIZE(left->strings); i++)
        if (!same_string(left->strings[i], right->strings[i]))
            return false;
    return memcmp(&left->numbers, &right->numbers, sizeof(left->numbers)) == 0 &&
           arguments_equal(left->args, right->args);
}

static void add_task(struct grouper *grouper, bool is_fiber, size_t index,
                     const struct likeness *likeness)
{
    if (grouper->merge) {
        uint64_t hash = hash_likeness(likeness);
        for (const uint64_t *at; (at = hash_map_find(&grouper->by_hash, hash)); hash++) {
            assert(grouper->candidates.items);
            struct candidate *candidate = &grouper->candidates.items[*at];
            if (candidate->group.of_fibers == is_fiber && alike(&candidate->likeness, likeness)) {
                vector_push(&candidate->group.members, index);
                return;
            }
        }
        hash_map_put(&grouper->by_hash, hash, grouper->candidates.count);
    }
    struct task_group group = {is_fiber, (enum relevance)likeness->numbers.relevance,
                               .bound = is_fiber && likeness->numbers.owner >= 0};
    vector_push(&group.members, index);
    vector_push(&grouper->candidates, (struct candidate){group, *likeness});
}

static struct likeness fiber_likeness(const struct task *fiber, int64_t owner)
{
    return (struct likeness){
        {owner, fiber->stack, NO_STACK, 0, fiber->state, fiber->certain, fiber->created_by.line,
         fiber->relevance},
        &fiber->args,
        {fiber->wait ? fiber->wait->kind : NULL, fiber->why, fiber->runtime, fiber->entry,
         fiber->created_by.function, fiber->created_by.file},
    };
}

static struct likeness thread_likeness(const struct report_process *process,
                                       const struct report_thread *thread, int64_t owner)
{
    struct likeness likeness = {.numbers = {.owner = owner, .fiber_state = -1}};
    if (thread->fiber != NO_FIBER)
        likeness = fiber_likeness(&process->fibers.items[thread->fiber], owner);
    likeness.numbers.stack = thread->stack;
    likeness.numbers.own_stack = thread->own_stack;
    likeness.numbers.state = thread->state << 1 | thread->holds_up_loop;
    likeness.args = &thread->args;
    likeness.numbers.relevance = thread->relevance;
    likeness.numbers.trusted = likeness.numbers.trusted << 1 | thread->consistent;
    likeness.strings[9] = thread->global_lock;
    likeness.strings[1] = thread->why;
    likeness.strings[6] = thread->wait ? thread->wait->kind : NULL;
    likeness.strings[7] = thread->wait ? thread->wait->syscall : NULL;
    likeness.strings[8] = thread->kernel_stack;
    return likeness;
}

static void add_tasks(struct grouper *grouper, const struct report_process *process)
{
    AUTO_FREE(bool) on_thread = xcalloc(process->fibers.count + 1, sizeof(*on_thread));
    AUTO_FREE(bool) has_bound = xcalloc(process->threads.count + 1, sizeof(*has_bound));
    struct hash_map by_tid = {0};
    for (size_t i = 0; i < process->threads.count; i++) {
        const struct report_thread *thread = &process->threads.items[i];
        hash_map_put(&by_tid, thread->tid, i);
        if (thread->fiber != NO_FIBER)
            on_thread[thread->fiber] = true;
    }
    for (size_t i = 0; i < process->fibers.count; i++) {
        const struct task *fiber = &process->fibers.items[i];
        if (on_thread[i])
            continue;
        const uint64_t *owner = fiber->tid ? hash_map_find(&by_tid, fiber->tid) : NULL;
        if (owner)
            has_bound[*owner] = true;
        struct likeness likeness = fiber_likeness(fiber, owner ? (int64_t)*owner : -1);
        add_task(grouper, true, i, &likeness);
    }
    for (size_t i = 0; i < process->threads.count; i++) {
        struct likeness likeness =
            thread_likeness(process, &process->threads.items[i], has_bound[i] ? (int64_t)i : -1);
        add_task(grouper, false, i, &likeness);
    }
    hash_map_free(&by_tid);
}

/* A thread with bound fibers is alone in its group, which they follow, and as relevant as any. */
static void set_order(struct candidate *candidate, const struct hash_map *families)
{
    const struct task_group *group = &candidate->group;
    uint64_t owner = (uint64_t)candidate->likeness.numbers.owner;
    const uint64_t *family = hash_map_find(families, owner);
    candidate->order[0] = family ? *family : group->relevance;
    candidate->order[1] = group->of_fibers && !group->bound;
    candidate->order[2] = group->bound ? 1 : group->members.count;
    candidate->order[3] = group->bound ? owner : group->members.items[0];
    candidate->order[4] =
        group->bound ? (uint64_t)group->relevance << 32 | group->members.count : 0;
}

static int compare_candidates(const void *left_item, const void *right_item)
{
    const struct candidate *left = left_item, *right = right_item;
    for (size_t i = 0; i < ARRAY_SIZE(left->order); i++)
        if (left->order[i] != right->order[i])
            return compare_u64(left->order[i], right->order[i]);
    return compare_u64(left->group.members.items[0], right->group.members.items[0]);
}

void group_tasks(const struct report_process *process, bool merge, struct task_groups *groups)
{
    struct grouper grouper = {.merge = merge};
    add_tasks(&grouper, process);
    struct hash_map families = {0};
    VECTOR_EACH (candidate, &grouper.candidates) {
        int64_t owner = candidate->likeness.numbers.owner;
        const uint64_t *known = hash_map_find(&families, (uint64_t)owner);
        if (owner >= 0 && (!known || candidate->group.relevance < *known))
            hash_map_put(&families, (uint64_t)owner, candidate->group.relevance);
    }
    VECTOR_EACH (candidate, &grouper.candidates)
        set_order(candidate, &families);
    hash_map_free(&families);
    vector_sort(&grouper.candidates, compare_candidates);
    VECTOR_EACH (candidate, &grouper.candidates)
        vector_push(&groups->list, candidate->group);
    vector_free(&grouper.candidates);
    hash_map_free(&grouper.by_hash);
}

void task_groups_free(struct task_groups *groups)
{
    VECTOR_EACH (group, &groups->list)
        vector_free(&group->members);
    vector_free(&groups->list);
}
