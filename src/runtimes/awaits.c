#include "runtimes/awaits.h"

#include "base/clock.h"

#include <time.h>

#define NONE SIZE_MAX
#define MANY (SIZE_MAX - 1)
/* Any of them may end the wait as far as the diagnosis goes, so some stand for all. */
#define MOST_HOLDERS 16
/* The timers of an idle runtime use this much, and no collection does. */
#define IDLE_CPU_TIME (300 * MICROSECOND)
/* The time of a thread that is still on a CPU is counted only this often. */
#define LONGEST_TICK (10 * MILLISECOND)
#define MOST_SEARCHES 8
#define PATIENCE (200 * MILLISECOND) /* after which only a disagreement is worth a search */
#define FEW_SEARCHES 4

struct link {
    size_t inner, outer; /* the functions next to it in its chain */
    size_t root;         /* the outermost of the chain */
};

struct feeding {
    uint64_t object;
    size_t await;
};

struct chains {
    struct await *awaits;
    size_t count;
    struct link *links;
    VECTOR(struct feeding) feedings; /* by object */
};

static int64_t cpu_time(const struct target *target)
{
    clockid_t clock;
    return !target->core && clock_getcpuclockid(target->identity.pid, &clock) == 0
               ? clock_read(clock)
               : 0;
}

static uint64_t fingerprint_of(const struct await *await)
{
    const struct code_name *name = &await->frame->name;
    return hash_string(hash_mix(hash_mix(await->awaited ^ await->stamp, await->caller),
                                (uint64_t)name->line << 8 | await->state),
                       name->function);
}

/* What a search has shown, beside the one before. */
enum agreement {
    AGREES,
    /* A new function may have taken the address of one that has ended at the same place. */
    MAY_AGREE_BY_CHANCE,
    /* One of the two may have met a collector that was moving them, or what leads to them. */
    DISAGREES,
};

/* Takes `again` for `found`, and doubts all that have changed. */
static enum agreement compare(struct awaits *found, struct awaits *again)
{
    struct hash_map before = {0}, busy_places = {0};
    VECTOR_EACH (await, &found->list)
        hash_map_put(&before, await->key, await->is_doubtful ? 0 : fingerprint_of(await));
    size_t most = MAX(found->list.count, again->list.count);
    enum agreement agreement =
        MIN(found->list.count, again->list.count) < most - most / 4 ? DISAGREES : AGREES;
    vector_free(&found->list);
    *found = *again;
    VECTOR_EACH (await, &found->list) {
        const uint64_t *fingerprint = hash_map_find(&before, await->key);
        if (fingerprint && *fingerprint == fingerprint_of(await))
            continue;
        if (!await->is_doubtful)
            hash_map_put(&busy_places, (uintptr_t)await->frame, 1);
        await->is_doubtful = true;
    }
    VECTOR_EACH (await, &found->list)
        if (!await->is_doubtful && hash_map_find(&busy_places, (uintptr_t)await->frame))
            agreement = MAX(agreement, MAY_AGREE_BY_CHANCE);
    hash_map_free(&before);
    hash_map_free(&busy_places);
    return agreement;
}

static void doubt_all(struct awaits *found)
{
    VECTOR_EACH (await, &found->list)
        await->is_doubtful = true;
}

/* A collector may move them, and a function may go on, so one search of a busy heap proves little.
 */
static void search_again(struct heap_search *search, const struct await_source *source,
                         int64_t began, struct awaits *found)
{
    enum agreement agreement = DISAGREES;
    for (int count = 2; agreement != AGREES; count++) {
        struct awaits again = {0};
        heap_search_refresh(search);
        source->find(source->context, search, &again);
        bool is_last =
            count == MOST_SEARCHES || (count >= FEW_SEARCHES && deadline_passed(began + PATIENCE));
        if (search->is_cut_short || (is_last && again.list.count < found->list.count / 2)) {
            search->is_cut_short = false;
            vector_free(&again.list);
            if (agreement == DISAGREES)
                doubt_all(found);
            return;
        }
        agreement = compare(found, &again);
        if (is_last || (agreement != DISAGREES && deadline_passed(began + PATIENCE)))
            return;
    }
}

static void join(struct link *links, size_t inner, size_t outer)
{
    links[inner].outer = links[inner].outer == NONE ? outer : MANY;
    links[outer].inner = links[outer].inner == NONE ? inner : MANY;
}

/* One that several await, or that is one of several which its caller awaits, ends its chain. */
static void link_chains(struct chains *chains)
{
    struct hash_map by_key = {0}, by_result = {0};
    struct link *links = chains->links;
    for (size_t i = 0; i < chains->count; i++) {
        links[i] = (struct link){NONE, NONE, NONE};
        hash_map_put(&by_key, chains->awaits[i].key, i);
        if (chains->awaits[i].result)
            hash_map_put(&by_result, chains->awaits[i].result, i);
    }
    for (size_t i = 0; i < chains->count; i++) {
        const struct await *await = &chains->awaits[i];
        const uint64_t *callee = hash_map_find(&by_result, await->awaited),
                       *caller = hash_map_find(&by_key, await->caller);
        if (callee)
            join(links, *callee, i);
        if (caller)
            join(links, i, *caller);
    }
    for (size_t i = 0; i < chains->count; i++)
        if (links[i].outer >= MANY || links[links[i].outer].inner != i)
            links[i].outer = NONE;
    for (size_t i = 0; i < chains->count; i++)
        if (links[i].inner >= MANY || links[links[i].inner].outer != i)
            links[i].inner = NONE;
    // What is left after the first round is in a ring, whose parts become chains of their own.
    for (size_t i = 0; i < chains->count; i++)
        for (size_t at = i; links[i].outer == NONE && at != NONE; at = links[at].inner)
            links[at].root = i;
    for (size_t i = 0; i < chains->count; i++)
        if (links[i].root == NONE)
            links[i] = (struct link){NONE, NONE, i};
    hash_map_free(&by_key);
    hash_map_free(&by_result);
}

static void index_feedings(struct chains *chains)
{
    for (size_t i = 0; i < chains->count; i++) {
        const struct await *await = &chains->awaits[i];
        for (size_t n = 0; chains->links[i].outer == NONE && n <= MOST_FED; n++) {
            uint64_t object = n < MOST_FED ? await->fed[n] : await->result;
            if (object)
                vector_push(&chains->feedings, (struct feeding){object, i});
        }
    }
    vector_sort_by(&chains->feedings, .object);
}

static void describe_wait(const struct chains *chains, const struct await *innermost,
                          struct found_task *found, struct task_link holders[MOST_HOLDERS])
{
    wait_take_form(&found->wait, innermost->form);
    found->wait.object = innermost->object;
    wait_may_end(&found->wait, BY_TIMEOUT, innermost->form->class == WAIT_TIME);
    found->holders = holders;
    for (size_t at = vector_upper_bound(&chains->feedings, .object, innermost->awaited);
         at-- > 0 && chains->feedings.items[at].object == innermost->awaited &&
         found->holder_count < MOST_HOLDERS;)
        holders[found->holder_count++] =
            (struct task_link){chains->awaits[chains->feedings.items[at].await].key};
    if (found->holder_count && found->wait.class == WAIT_EVENT)
        found->wait.class = WAIT_TASK;
}

static void add_chains(const struct chains *chains, struct task_walk *walk, const char *runtime)
{
    AUTO_VECTOR(struct script_frame) frames = {0};
    for (size_t i = 0; i < chains->count; i++) {
        if (chains->links[i].inner != NONE)
            continue;
        const struct await *innermost = &chains->awaits[i];
        struct found_task found = {
            .task = {.runtime = runtime, .state = innermost->state, .certain = true},
            .key = chains->awaits[chains->links[i].root].key,
            .id_style = ID_ADDRESS,
            .is_checked = true};
        frames.count = 0;
        for (size_t at = i; at != NONE; at = chains->links[at].outer) {
            vector_push(&frames, (struct script_frame){*chains->awaits[at].frame});
            found.task.certain &= !chains->awaits[at].is_doubtful;
        }
        found.frames = frames.items;
        found.frame_count = frames.count;
        struct task_link holders[MOST_HOLDERS];
        if (innermost->state == FIBER_PARKED)
            describe_wait(chains, innermost, &found, holders);
        found.holder_count *= found.task.certain;
        if (!walk_add(walk, &found))
            return;
    }
}

void add_awaits(struct process *process, struct task_walk *walk, const struct await_source *source,
                struct hash_map *by_object)
{
    AUTO_OWNER(struct awaits, list) found = {0};
    int64_t used = cpu_time(process->target), began = clock_now();
    struct heap_search search = heap_search_begin(process, source->what);
    source->find(source->context, &search, &found);
    bool may_have_run = cpu_time(process->target) - used > IDLE_CPU_TIME ||
                        (found.list.count && clock_now() - began < 2 * LONGEST_TICK);
    if (search.is_cut_short)
        doubt_all(&found);
    else if (may_have_run && !process->target->core)
        search_again(&search, source, began, &found);
    heap_search_end(&search, walk->warnings);
    if (!found.list.items)
        return;

    AUTO_FREE(struct link) links = xcalloc(found.list.count + 1, sizeof(*links));
    struct chains chains = {found.list.items, found.list.count, links};
    link_chains(&chains);
    index_feedings(&chains);
    add_chains(&chains, walk, source->runtime);
    VECTOR_EACH (feeding, &chains.feedings)
        if (by_object && !chains.awaits[feeding->await].is_doubtful)
            hash_map_put(by_object, feeding->object, chains.awaits[feeding->await].key);
    vector_free(&chains.feedings);
}
