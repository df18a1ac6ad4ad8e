/*
 * A fiber is lost if it runs between the copy of its handle and that of its stack. Whichever of the
 * two was copied first has then changed, and that tells its stack from a dead one.
 */
#include "remote/page_cache.h"
#include "runtimes/stack_search/select/selection.h"

#define COMPARED_CALLS 8
#define COMPARED_SIZE (4 * KIB)
/* From a saved sp, past the registers that a switch has pushed. */
#define FARTHEST_SLOT 128

struct comparison {
    const struct selection *selection;
    struct memory *live;
};

static bool has_changed(struct comparison *comparison, uint64_t address, uint64_t *now)
{
    uint64_t then;
    return memory_read_u64(&comparison->selection->snapshot->bytes.memory, address, &then) &&
           memory_read_u64(comparison->live, address, now) && then != *now;
}

/* Only return addresses tell, since the data next to an old slot may be anything by now. */
static bool has_other_calls(struct comparison *comparison, uint64_t slot)
{
    const struct selection *selection = comparison->selection;
    const uint64_t *calls = selection->return_addresses.items;
    size_t at = vector_upper_bound(&selection->return_addresses, ITSELF, slot - 1);
    size_t end = MIN(selection->return_addresses.count, at + COMPARED_CALLS);
    for (uint64_t now; at < end && calls[at] - slot <= COMPARED_SIZE; at++)
        if (has_changed(comparison, calls[at], &now))
            return true;
    return false;
}

static bool is_sp_on_unlisted_stack(const struct selection *selection, uint64_t sp)
{
    size_t at = vector_upper_bound(&selection->return_addresses, ITSELF, sp - 1);
    return at < selection->return_addresses.count &&
           selection->return_addresses.items[at] - sp <= FARTHEST_SLOT &&
           !selection_has_in_use(selection, selection->return_addresses.items[at]);
}

bool selection_missed_a_stack(const struct selection *selection)
{
    AUTO_CACHE struct page_cache live;
    page_cache_init(&live, &selection->process->target->memory);
    struct comparison comparison = {selection, &live.memory};
    VECTOR_EACH (slot, &selection->slots)
        if (!selection_has_in_use(selection, *slot) && has_other_calls(&comparison, *slot))
            return true;
    VECTOR_EACH (handle, &selection->possible_handles) {
        uint64_t sp;
        if (!selection_has_in_use(selection, *handle) && has_changed(&comparison, *handle, &sp) &&
            (is_sp_on_unlisted_stack(selection, sp) ||
             is_sp_on_unlisted_stack(selection, code_index_demangle(selection->index, sp))))
            return true;
    }
    return false;
}
