#include "runtimes/verdicts.h"

#include "base/clock.h"
#include "base/race_point.h"
#include "remote/checked_view.h"

#define MOST_READINGS 16
/* A page may change and change back, so one verified reading could still be wrong. */
#define VERIFIED_READINGS 2
/* With only one, this many must agree. With none, any number can miss an object on the move. */
#define REPEATED_READINGS 14
#define MOST_HOT_BYTES (4 * MIB)
#define TIME_FOR_COLLECTION (10 * MILLISECOND)

struct trial {
    struct process *process;
    struct judge judge;
    struct heap_search search;
    struct checked_view view;
    struct verdicts *verdicts;
    unsigned agreed, verified;
};

static void keep_repeated(struct verdicts *verdicts, struct verdicts *again)
{
    vector_sort_by(&again->list, .key);
    size_t kept = 0;
    VECTOR_EACH (verdict, &verdicts->list) {
        const struct verdict_on *same = vector_find(&again->list, .key, verdict->key);
        if (same && same->stamp == verdict->stamp)
            verdicts->list.items[kept++] = *verdict;
    }
    verdicts->list.count = kept;
}

static bool read_once(struct trial *trial, const struct ranges *present,
                      const struct snapshot *snapshot)
{
    AUTO_OWNER(struct verdicts, list) again = {0};
    struct heap_view view = {&trial->view.memory, present, snapshot, trial->search.deadline};
    bool counts =
        trial->judge.read(trial->judge.context, &view, trial->agreed ? &again : trial->verdicts) &&
        !trial->search.is_cut_short;
    race_point("heap_read");
    if (counts && trial->agreed)
        keep_repeated(trial->verdicts, &again);
    else if (!counts && !trial->agreed)
        trial->verdicts->list.count = 0;
    trial->agreed += counts;
    return counts;
}

static void read_after_stop(struct trial *trial, const struct snapshot *first)
{
    struct process *process = trial->process;
    checked_view_advance(&trial->view);
    // A page that is given back right after the stop still counts.
    heap_search_refresh(&trial->search);
    struct ranges present = ranges_copy(&trial->search.pages.present);
    struct snapshot snapshot;
    snapshot_init(&snapshot, first->arch);
    bool has_stopped = ranges_size(&trial->view.hot) <= MOST_HOT_BYTES &&
                       process->snapshot_again(process, &trial->view.hot, &snapshot);
    trial->view.stopped = has_stopped ? &snapshot.bytes.memory : NULL;
    heap_search_refresh(&trial->search);
    ranges_unite(&present, &trial->search.pages.present);
    if (read_once(trial, &present, has_stopped ? &snapshot : first))
        trial->verified += has_stopped && snapshot_stood_still(&snapshot) &&
                           checked_view_is_verified(&trial->view);
    else
        clock_sleep(TIME_FOR_COLLECTION);
    trial->view.stopped = NULL;
    snapshot_free(&snapshot);
    ranges_free(&present);
}

static bool is_decided(const struct trial *trial)
{
    return (trial->agreed && !trial->verdicts->list.count) ||
           trial->verified >= VERIFIED_READINGS ||
           (trial->verified && trial->agreed >= REPEATED_READINGS);
}

static int compare_order(const void *left_item, const void *right_item)
{
    const struct verdict_on *left = left_item, *right = right_item;
    return compare_u64(right->dependents, left->dependents) ?: compare_u64(left->key, right->key);
}

void reach_verdicts(struct process *process, struct task_walk *walk, struct judge judge,
                    struct verdicts *verdicts)
{
    if (process->options->is_sample)
        return;
    const struct snapshot *first = walk->instant->snapshot;
    struct trial trial = {process, judge, heap_search_begin(process, NULL), .verdicts = verdicts};
    checked_view_init(&trial.view, &process->target->memory);
    int64_t began = clock_now();
    read_once(&trial, &trial.search.pages.present, first);
    int64_t length = clock_now() - began;
    bool is_core = process->target->core;
    trial.verified = is_core && trial.agreed ? VERIFIED_READINGS : 0;
    bool has_time = !deadline_passed(trial.search.deadline) && !trial.search.is_cut_short;
    for (int i = 1; has_time && !is_core && i < MOST_READINGS && !is_decided(&trial); i++) {
        has_time = clock_now() + length < trial.search.deadline;
        if (has_time)
            read_after_stop(&trial, first);
    }
    if (!is_decided(&trial)) {
        verdicts->list.count = 0;
        const char *why = has_time ? "it changed too fast; dump again"
                          : process->options->fibers == FIBERS_ALL ? "raise --timeout"
                                                                   : "use --fibers all";
        if (!has_time || trial.agreed)
            warnings_add(walk->warnings, WARNING_NOTE, "heap_not_searched",
                         "the heap was not searched for waits that nothing can end: %s", why);
    }
    vector_sort(&verdicts->list, compare_order);
    checked_view_free(&trial.view);
    residency_free(&trial.search.pages);
}
