#include "runtimes/heap_search.h"

#include "base/clock.h"
#include "remote/resident.h"
#include "remote/sweep.h"

#define USUAL_BUDGET (2 * SECOND)

struct search {
    const struct hash_map *wanted;
    uint64_t lowest, highest;
    struct found_words *found;
};

static void search_pages(void *argument, struct span pages)
{
    struct search *search = argument;
    uint64_t lowest = search->lowest, width = search->highest - lowest;
    for (size_t at = 0; at + sizeof(uint64_t) <= pages.size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, pages.bytes + at, sizeof(word));
        if (word - lowest <= width && hash_map_find(search->wanted, word))
            vector_push(&search->found->addresses, pages.start + at);
    }
}

void heap_search(struct process *process, struct warnings *warnings, const struct hash_map *wanted,
                 const char *what, struct found_words *found)
{
    if (!wanted->count)
        return;
    struct search search = {wanted, UINT64_MAX, 0, found};
    for (const struct hash_slot *slot = wanted->slots; slot < wanted->slots + wanted->capacity;
         slot++) {
        search.lowest = slot->used ? MIN(search.lowest, slot->key) : search.lowest;
        search.highest = slot->used ? MAX(search.highest, slot->key) : search.highest;
    }
    bool is_thorough = process->options->fibers == FIBERS_ALL;
    int64_t now = clock_now(), deadline = now + (process->deadline - now) / 2;
    deadline = is_thorough ? deadline : MIN(deadline, now + USUAL_BUDGET);
    AUTO_FREE(char) doing = xasprintf("searching for %s", what);
    struct sweep sweep = {process->target, process->progress, deadline,
                          doing,           search_pages,      &search};
    struct residency pages = {0};
    if (!residency_list(process->target, process->maps, is_thorough, deadline, &pages) ||
        sweep_run(&sweep, &pages.present) != ranges_size(&pages.present) || pages.cut_short ||
        (!is_thorough && pages.swapped.list.count))
        warnings_add(warnings, WARNING_INCOMPLETE, "fibers_incomplete",
                     "not all memory was searched for %s: %s", what,
                     is_thorough ? "raise --timeout" : "use --fibers all");
    residency_free(&pages);
    vector_sort_by(&found->addresses, ITSELF);
}
