#include "runtimes/heap_search.h"

#include "base/clock.h"
#include "remote/sweep.h"

#define USUAL_BUDGET (2 * SECOND)
#define LONGEST_STACK MIB

struct word_search {
    const struct hash_map *wanted;
    uint64_t lowest, highest;
    struct found_words *found;
};

static void search_pages(void *argument, struct span pages)
{
    struct word_search *search = argument;
    uint64_t lowest = search->lowest, width = search->highest - lowest;
    for (size_t at = 0; at + sizeof(uint64_t) <= pages.size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, pages.bytes + at, sizeof(word));
        if (word - lowest <= width && hash_map_find(search->wanted, word))
            vector_push(&search->found->addresses, pages.start + at);
    }
}

struct heap_search heap_search_begin(struct process *process, const char *what)
{
    int64_t now = clock_now(), deadline = now + (process->deadline - now) / 2;
    struct heap_search search = {
        process, what,
        process->options->fibers == FIBERS_ALL ? deadline : MIN(deadline, now + USUAL_BUDGET)};
    heap_search_refresh(&search);
    return search;
}

void heap_search_refresh(struct heap_search *search)
{
    struct process *process = search->process;
    bool is_thorough = process->options->fibers == FIBERS_ALL;
    residency_free(&search->pages);
    search->pages = (struct residency){0};
    search->is_cut_short = !residency_list(process->target, process->maps, is_thorough,
                                           search->deadline, &search->pages) ||
                           search->pages.cut_short ||
                           (!is_thorough && search->pages.swapped.list.count);
}

void heap_search_sweep(struct heap_search *search, void (*visit)(void *argument, struct span pages),
                       void *argument)
{
    AUTO_FREE(char) doing = xasprintf("searching for %s", search->what);
    struct sweep sweep = {search->process->target,
                          search->process->progress,
                          search->deadline,
                          doing,
                          visit,
                          argument};
    search->is_cut_short |=
        sweep_run(&sweep, &search->pages.present) != ranges_size(&search->pages.present);
}

void heap_search_end(struct heap_search *search, struct warnings *warnings)
{
    if (search->is_cut_short)
        warnings_add(warnings, WARNING_INCOMPLETE, "fibers_incomplete",
                     "not all memory was searched for %s: %s", search->what,
                     search->process->options->fibers == FIBERS_ALL ? "raise --timeout"
                                                                    : "use --fibers all");
    residency_free(&search->pages);
}

void heap_search_words(struct heap_search *search, const struct hash_map *wanted,
                       struct found_words *found)
{
    struct word_search words = {wanted, UINT64_MAX, 0, found};
    for (const struct hash_slot *slot = wanted->slots; slot < wanted->slots + wanted->capacity;
         slot++) {
        words.lowest = slot->used ? MIN(words.lowest, slot->key) : words.lowest;
        words.highest = slot->used ? MAX(words.highest, slot->key) : words.highest;
    }
    heap_search_sweep(search, search_pages, &words);
    vector_sort_by(&found->addresses, ITSELF);
}

void heap_search(struct process *process, struct warnings *warnings, const struct hash_map *wanted,
                 const char *what, struct found_words *found)
{
    if (!wanted->count)
        return;
    struct heap_search search = heap_search_begin(process, what);
    heap_search_words(&search, wanted, found);
    heap_search_end(&search, warnings);
}

struct span stack_in_use(const struct process *process, const struct thread *thread,
                         struct arena *arena)
{
    struct target *target = process->target;
    uint64_t sp = align_down(thread->registers.value[target->arch->sp], sizeof(uint64_t));
    const struct mapping *mapping = target->core ? maps_find(process->maps, sp) : NULL;
    if (!mapping)
        return thread->stack;
    size_t size = MIN(mapping->end - sp, LONGEST_STACK);
    uint8_t *bytes = arena_alloc(arena, size);
    return (struct span){sp, target->memory.read(&target->memory, sp, bytes, size), bytes};
}
