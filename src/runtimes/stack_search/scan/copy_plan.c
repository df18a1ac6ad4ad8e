#include "runtimes/stack_search/scan/copy_plan.h"

#include "runtimes/stack_search/scan/chase.h"

/* Up to this much memory without fibers in it is copied too, so that nothing can be missed. */
#define SMALL_REST (16 * MIB)
#define SMALL_REST_WHEN_ASKED (512 * MIB)
#define SMALL_MAPPING (128 * KIB)
#define MOST_SMALL_MAPPINGS (2 * MIB)
/* Beyond the size of the plan itself. */
#define MOST_FRESH (64 * MIB)
#define MOST_FOLLOWED (16 * MIB)
/* Less than this is copied along with the stacks. */
#define BLANK_WORTH_SKIPPING MIB

static void plan_around(struct ranges *wanted, const struct search *search, uint64_t margin)
{
    ranges_widen(wanted, margin);
    free_chunks_add_marks(&search->free_chunks, wanted);
    ranges_intersect(wanted, &search->residency.present);
}

/* A thread's own small heap may hold the only records of some fibers, and little points to it. */
static void add_small_mappings(struct copy_plan *plan, const struct maps *maps)
{
    AUTO_OWNER(struct ranges, list) small = {0};
    const struct address_range *range = plan->rest.list.items;
    const struct address_range *end = range ? range + plan->rest.list.count : NULL;
    uint64_t total = 0;
    VECTOR_EACH (mapping, &maps->list) {
        uint64_t size = 0;
        while (range < end && range->end <= mapping->start)
            range++;
        for (const struct address_range *part = range; part < end && part->start < mapping->end;
             part++)
            size += MIN(part->end, mapping->end) - MAX(part->start, mapping->start);
        if (!size || size > SMALL_MAPPING || mapping->inode || total + size > MOST_SMALL_MAPPINGS)
            continue;
        ranges_add(&small, mapping->start, mapping->end);
        total += size;
    }
    ranges_intersect(&small, &plan->rest);
    ranges_unite(&plan->if_moved, &small);
    ranges_subtract(&plan->rest, &small);
}

size_t copy_plan_make(struct copy_plan *plan, const struct search *search,
                      const struct process *process)
{
    if (!search->found_slots)
        return 0;
    if (ranges_size(&search->blank) >= BLANK_WORTH_SKIPPING)
        plan->blank_margins = ranges_copy(&search->blank);
    plan->if_still = ranges_copy(&search->pages);
    ranges_subtract(&plan->if_still, &plan->blank_margins);
    plan_around(&plan->if_still, search, RECORD_MARGIN);
    ranges_intersect(&plan->blank_margins, &plan->if_still);

    plan->if_moved = ranges_copy(&search->pages);
    plan_around(&plan->if_moved, search, SMALL_PAGE);
    plan->rest = ranges_copy(&search->residency.present);
    ranges_subtract(&plan->rest, &plan->if_moved);
    bool asked = process->options->fibers == FIBERS_ALL;
    if (ranges_size(&plan->rest) <= (asked ? SMALL_REST_WHEN_ASKED : SMALL_REST)) {
        ranges_unite(&plan->if_moved, &plan->rest);
        ranges_free(&plan->rest);
    }
    add_small_mappings(plan, process->maps);
    return ranges_size(search->target_ran ? &plan->if_moved : &plan->if_still);
}

static bool is_blank(const uint8_t *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* False if a stack has grown into its margin: the target did run, too briefly to tell by its time.
 */
static bool copy_still_target(const struct copy_plan *plan, struct copier *copier)
{
    AUTO_OWNER(struct copied_spans, list) copied = {0};
    copy_and_keep(copier, &plan->if_still, &copied);
    size_t at = 0;
    VECTOR_EACH (margin, &plan->blank_margins.list) {
        while (plan->if_still.list.items[at].end < margin->end)
            at++;
        const struct span *span = &copied.list.items[at];
        if (margin->end <= span->start + span->size &&
            !is_blank(span->bytes + (margin->start - span->start), margin->end - margin->start))
            return false;
    }
    return true;
}

/* Keeps the short ranges, which is what a new stack is, and the others while the limit allows. */
static void trim(struct ranges *fresh, uint64_t limit)
{
    uint64_t longest = UINT64_C(1) << 40;
    for (; ranges_size(fresh) > limit; longest /= 4) {
        size_t kept = 0;
        VECTOR_EACH (range, &fresh->list)
            if (range->end - range->start <= longest)
                fresh->list.items[kept++] = *range;
        fresh->list.count = kept;
    }
}

static void copy_moved_target(const struct copy_plan *plan, const struct search *search,
                              struct activity now, const struct code_index *index,
                              struct copier *copier)
{
    uint64_t planned = ranges_size(&plan->if_moved);
    AUTO_OWNER(struct copied_spans, list) copied = {0};
    copy_and_keep(copier, &plan->if_moved, &copied);
    if (now.cpu < 0 || now.faults != search->before.faults) {
        AUTO_OWNER(struct ranges, list)
        fresh = search_new_pages(search, index->process, copier->deadline);
        trim(&fresh, planned + MOST_FRESH);
        copy_and_keep(copier, &fresh, &copied);
    }
    if (plan->rest.list.count)
        chase_pointers(&copied, &plan->rest, planned + MOST_FOLLOWED, index, copier);
}

void copy_plan_run(const struct copy_plan *plan, const struct search *search,
                   const struct code_index *index, struct copier *copier)
{
    if (!search->found_slots)
        return;
    struct activity now = activity_read(index->process->target);
    if (search->target_ran ||
        activity_between(search->before, now, copier->threads, copier->thread_count) ||
        !copy_still_target(plan, copier))
        copy_moved_target(plan, search, now, index, copier);
}

void copy_plan_free(struct copy_plan *plan)
{
    ranges_free(&plan->if_still);
    ranges_free(&plan->blank_margins);
    ranges_free(&plan->if_moved);
    ranges_free(&plan->rest);
}
