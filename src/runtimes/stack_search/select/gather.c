/* Pairs the slots in a snapshot with the words that point to them. */
#include "runtimes/stack_search/select/selection.h"

#include "base/clock.h"

#define CONTEXTS_BETWEEN_CLOCKS 256
/* Most pointers into a stack are on that stack, so this many slots around are looked at first. */
#define NEAR_SLOTS 8

struct slot {
    uint64_t address;
    const struct switch_routine *routine;
    bool guessed;
};

struct gathering {
    struct selection *selection;
    VECTOR(struct span) spans;
    struct ranges left_stacks; /* the own stacks of threads that are elsewhere */
    const struct switch_routine *likeliest;
    VECTOR(struct slot) slots; /* ascending */
    size_t near;               /* the slot next to the word that is being looked at */
    struct ranges around_slots;
    VECTOR(const struct context_layout *) layouts; /* one for each way of pointing to a slot */
    VECTOR(struct left_context) records;           /* those that hold their slots */
    size_t tried;
};

static bool point_alike(const struct context_layout *left, const struct context_layout *right)
{
    return left->slot_from_handle == right->slot_from_handle &&
           left->handle_mangled == right->handle_mangled;
}

static void add_slot(struct gathering *gathering, struct slot slot)
{
    const struct context_layout *layout = &slot.routine->layout;
    vector_push(&gathering->slots, slot);
    if (!slot.guessed && !gathering->selection->stood_still)
        vector_push(&gathering->selection->slots, slot.address);
    ranges_add(&gathering->around_slots, slot.address - SMALL_PAGE, slot.address + SMALL_PAGE);
    VECTOR_EACH (known, &gathering->layouts)
        if (point_alike(*known, layout))
            return;
    vector_push(&gathering->layouts, layout);
}

static void add_record(struct gathering *gathering, uint64_t slot,
                       const struct switch_routine *routine)
{
    struct selection *selection = gathering->selection;
    struct left_context context = {.handle = slot - routine->layout.slot_in_record,
                                   .routine = routine};
    if (!memory_read_u64(&selection->snapshot->bytes.memory, context.handle, &context.slot) ||
        ranges_contain(&selection->freed, context.slot - 2 * sizeof(uint64_t)))
        return;
    vector_push(&gathering->records, context);
    if (!selection->stood_still) {
        vector_push(&selection->slots, context.slot);
        vector_push(&selection->possible_handles, context.handle);
    }
}

static void find_slots(struct gathering *gathering, struct span span)
{
    struct selection *selection = gathering->selection;
    struct word_cursor words;
    for (word_cursor_start(&words, span, &selection->index->filter); word_cursor_next(&words);) {
        const struct code_word *word = code_index_word(selection->index, words.value);
        if (!word)
            continue;
        vector_push(&selection->return_addresses, words.address);
        if (word->parks && word->parks->layout.slot_in_record)
            add_record(gathering, words.address, word->parks);
        else if (word->parks && !ranges_contain(&selection->freed, words.address))
            add_slot(gathering, (struct slot){words.address, word->parks, .guessed = false});
        else if (word->call.kind == CALL_INDIRECT && gathering->likeliest &&
                 ranges_contain(&gathering->left_stacks, words.address))
            add_slot(gathering,
                     (struct slot){words.address, gathering->likeliest, .guessed = true});
    }
}

static void judge(struct selection *selection, struct left_context *context)
{
    const struct fiber_library *kind = context->library->kind;
    bool unstarted = context->routine->layout.kind == CONTEXT_UNSTARTED;
    context->verdict = (struct verdict){VERDICT_ALIVE, kind->certain && context->shape.complete,
                                        unstarted ? FIBER_NEW : FIBER_PARKED};
    // The runtimes' rules count frames from the entry.
    if (!kind->judge || context->shape.is_thread || !context->shape.complete)
        return;
    struct candidate candidate = {
        .modules = selection->process->modules,
        .memory = &selection->snapshot->bytes.memory,
        .routine = context->routine,
        .handle = context->handle,
        .trace = &selection->trace,
        .calls_verified = context->shape.doubts == 0,
        .landmark = context->library->landmark.address,
        .landmark_size = context->library->landmark.size,
        .arena = selection->tasks->arena,
    };
    kind->judge(&candidate, &context->verdict);
}

static void try_context(struct gathering *gathering, struct left_context context)
{
    struct selection *selection = gathering->selection;
    if (++gathering->tried % CONTEXTS_BETWEEN_CLOCKS == 0)
        selection->out_of_time = deadline_passed(selection->process->deadline);
    const struct switch_routine *routine = context.routine;
    context.library = loaded_library_for(selection->libraries, routine->family, routine->start);
    if (selection->out_of_time || (context.library->kind->ignored_families & routine->family) ||
        ranges_contain(&selection->freed, context.handle))
        return;
    context.shape = selection_walk(selection, &context);
    if (!context.shape.plausible || (context.guessed && !context.shape.is_thread))
        return;
    judge(selection, &context);
    if (context.verdict.is != VERDICT_NOT_BY_THIS_HANDLE)
        vector_push(&selection->contexts, context);
}

static const struct slot *slot_at(const struct gathering *gathering, uint64_t address)
{
    size_t first = gathering->near - MIN(gathering->near, NEAR_SLOTS);
    size_t count = MIN(gathering->slots.count - first, 2 * NEAR_SLOTS);
    const struct slot *slots = gathering->slots.items + first;
    if (address < slots[0].address || address > slots[count - 1].address) {
        slots = gathering->slots.items;
        count = gathering->slots.count;
    }
    size_t above = array_upper_bound(slots, count, .address, address);
    return above && slots[above - 1].address == address ? &slots[above - 1] : NULL;
}

static void try_handle(struct gathering *gathering, uint64_t handle, uint64_t pointer, bool mangled)
{
    VECTOR_EACH (layout, &gathering->layouts) {
        if ((*layout)->handle_mangled != mangled)
            continue;
        uint64_t address = pointer + (*layout)->slot_from_handle;
        const struct slot *slot = slot_at(gathering, address);
        if (slot && point_alike(&slot->routine->layout, *layout))
            try_context(gathering, (struct left_context){.slot = address,
                                                         .handle = handle,
                                                         .routine = slot->routine,
                                                         .guessed = slot->guessed});
    }
}

static void find_handles(struct gathering *gathering, struct word_filter filter, bool mangled)
{
    struct selection *selection = gathering->selection;
    gathering->near = 0;
    VECTOR_EACH (span, &gathering->spans) {
        struct word_cursor words;
        for (word_cursor_start(&words, *span, &filter); word_cursor_next(&words);) {
            while (gathering->near + 1 < gathering->slots.count &&
                   gathering->slots.items[gathering->near].address < words.address)
                gathering->near++;
            uint64_t pointer =
                mangled ? code_index_demangle(selection->index, words.value) : words.value;
            if (!selection->stood_still && ranges_contain(&gathering->around_slots, pointer))
                vector_push(&selection->possible_handles, words.address);
            try_handle(gathering, words.address, pointer, mangled);
        }
    }
}

/* Around a switch, the only handle to either side may be in a register. */
static void find_handles_in_registers(struct gathering *gathering)
{
    const struct snapshot *snapshot = gathering->selection->snapshot;
    VECTOR_EACH (thread, &snapshot->threads)
        for (unsigned number = 0; number < snapshot->arch->register_count; number++)
            if (thread_has_registers(thread) && register_known(&thread->registers, number))
                try_handle(gathering, 0, thread->registers.value[number], false);
}

/* A scheduler may reach the switch through a callback, so that no call shows where it waits. */
static void prepare_guesses(struct gathering *gathering)
{
    struct selection *selection = gathering->selection;
    for (size_t i = 0; i < selection->threads.count; i++) {
        struct address_range own = selection_own_stack(selection, i);
        if (!selection->threads.items[i].is_thread)
            ranges_add(&gathering->left_stacks, own.start, own.end);
    }
    ranges_tidy(&gathering->left_stacks);
    VECTOR_EACH (routine, &selection->index->routines)
        if ((*routine)->layout.kind == CONTEXT_SWITCHED && !(*routine)->layout.slot_in_record)
            gathering->likeliest = *routine;
}

static void choose_spans(struct gathering *gathering, const struct ranges *within)
{
    struct copied_bytes *bytes = &gathering->selection->snapshot->bytes;
    if (!within) {
        VECTOR_EACH (span, &bytes->spans)
            vector_push(&gathering->spans, *span);
        return;
    }
    VECTOR_EACH (range, &within->list) {
        const struct span *span;
        for (uint64_t at = range->start;
             at < range->end && (span = copied_bytes_find(bytes, at));) {
            uint64_t end = MIN(range->end, span->start + span->size);
            vector_push(&gathering->spans,
                        (struct span){at, end - at, span->bytes + (at - span->start)});
            at = end;
        }
    }
}

void selection_gather(struct selection *selection, const struct ranges *within)
{
    VECTOR_EACH (thread, &selection->tasks->threads)
        vector_push(&selection->threads, selection_measure(selection, &thread->trace));
    struct gathering gathering = {.selection = selection};
    choose_spans(&gathering, within);
    prepare_guesses(&gathering);
    VECTOR_EACH (span, &gathering.spans)
        find_slots(&gathering, *span);

    VECTOR_EACH (record, &gathering.records)
        try_context(&gathering, *record);
    if (gathering.slots.count) {
        find_handles(&gathering, word_filter_covering(&gathering.around_slots), false);
        find_handles_in_registers(&gathering);
    }
    bool some_mangled = false;
    VECTOR_EACH (layout, &gathering.layouts)
        some_mangled |= (*layout)->handle_mangled;
    if (some_mangled)
        find_handles(&gathering, code_index_mangled_filter(selection->index), true);

    ranges_free(&gathering.left_stacks);
    ranges_free(&gathering.around_slots);
    vector_free(&gathering.spans);
    vector_free(&gathering.slots);
    vector_free(&gathering.records);
    vector_free(&gathering.layouts);
}
