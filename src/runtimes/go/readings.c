#include "runtimes/go/readings.h"

#include "base/clock.h"
#include "base/text.h"
#include "remote/batch.h"
#include "remote/settled.h"
#include "tasks/thread_marks.h"

#define BATCH 512
#define MAX_STACK_COPY (64 * MIB)
/* The scheduler takes a goroutine off its thread after 10 to 20 ms. */
#define PATIENCE (50 * MILLISECOND)

struct reader {
    const struct go_layout *layout;
    struct copier *copier;        /* keeps what it reads */
    struct memory_copier checker; /* does not */
    struct go_readings *readings;
    struct go_readings held;  /* on threads */
    struct hash_map held_ids; /* indices into that */
};

/* Adds a reading of each record, that has only its address yet. */
static void read_list(const struct go_layout *layout, struct copier *copier,
                      struct go_readings *readings)
{
    struct go_slice list = {0};
    readings->is_done = true;
    readings->is_damaged = !go_read_list(layout, &copier->memory, &list);
    if (readings->is_damaged)
        return;
    struct span items = copy_whole(copier, list.items, list.count * sizeof(uint64_t));
    readings->count = list.count;
    readings->missed = items.size ? 0 : list.count;
    vector_reserve(&readings->list, items.size / sizeof(uint64_t));
    // The last slot is empty while it is being appended.
    for (size_t at = 0; at < items.size; at += sizeof(uint64_t))
        if (record_word(items, at))
            vector_push(&readings->list,
                        (struct go_reading){{record_word(items, at)}, .is_unsettled = true});
}

static void read_records(const struct go_layout *layout, struct copier *copier,
                         struct go_reading *readings, const size_t *slots, size_t count)
{
    AUTO_BATCH struct batch records = {0}, machines = {0};
    for (size_t i = 0; i < count; i++)
        batch_add(&records, readings[slots[i]].record.start, layout->goroutine_size);
    batch_run(&records, copier);
    for (size_t i = 0; i < count; i++)
        if (go_machine_of(layout, records.spans[i]))
            batch_add(&machines, go_machine_of(layout, records.spans[i]), layout->machine_size);
    batch_run(&machines, copier);
    const struct span *next_machine = machines.spans;
    for (size_t i = 0; i < count; i++) {
        struct go_reading *reading = &readings[slots[i]];
        *reading = (struct go_reading){records.spans[i]};
        if (go_machine_of(layout, reading->record))
            reading->machine = *next_machine++;
        if (record_get(&layout->fields, reading->record, G_LOCKED_MACHINE))
            reading->system_sp = go_system_sp(layout, &copier->memory, reading->machine);
    }
}

static void drop_the_dead(const struct go_layout *layout, struct go_readings *readings)
{
    size_t kept = 0;
    struct goroutine goroutine;
    VECTOR_EACH (reading, &readings->list) {
        readings->missed += reading->record.start && !reading->record.size;
        if (reading->record.size && go_decode(layout, reading->record, &goroutine))
            readings->list.items[kept++] = *reading;
    }
    readings->list.count = kept;
}

void go_read_at_rest(const struct go_layout *layout, struct copier *reader,
                     struct go_readings *readings)
{
    read_list(layout, reader, readings);
    AUTO_VECTOR(size_t) slots = {0};
    for (size_t i = 0; i < readings->list.count; i++)
        vector_push(&slots, i);
    read_records(layout, reader, readings->list.items, slots.items, slots.count);
    drop_the_dead(layout, readings);
}

static struct span kept_by(struct snapshot *snapshot, struct span span)
{
    span.bytes = arena_copy(&snapshot->arena, span.bytes, span.size);
    return span;
}

/* The goroutine that the thread was on while it stood still. */
static void take_from_thread(struct reader *reader, struct copier *copy, struct snapshot *snapshot,
                             const struct thread *thread, const struct thread_mark *mark)
{
    const struct go_layout *layout = reader->layout;
    struct go_machine machine = go_machine_read(layout, copy, go_machine_in_key(layout, mark->key));
    struct found_task found = go_machine_as_found(layout, machine);
    struct goroutine goroutine;
    if (!machine.goroutine.size || thread_mark_fit(thread, &found) != FIT_WHOLE ||
        !go_decode(layout, machine.goroutine, &goroutine))
        return;
    uint64_t id = record_get(&layout->fields, machine.goroutine, G_ID);
    if (hash_map_find(&reader->held_ids, id))
        return;
    hash_map_put(&reader->held_ids, id, reader->held.list.count);
    struct go_reading reading = {kept_by(snapshot, machine.goroutine),
                                 kept_by(snapshot, machine.record)};
    if (goroutine.locked_machine)
        reading.system_sp = go_system_sp(layout, &copy->memory, machine.record);
    vector_push(&reader->held.list, reading);
}

/* Empty for one that has no stack worth a copy now. Sets is_unsettled if that is since it runs. */
static struct address_range stack_to_copy(struct reader *reader, struct go_reading *reading)
{
    struct goroutine goroutine;
    if (!reading->record.size || !go_decode(reader->layout, reading->record, &goroutine))
        return (struct address_range){0};
    const uint64_t *held = hash_map_find(
        &reader->held_ids, record_get(&reader->layout->fields, reading->record, G_ID));
    if (held) {
        *reading = reader->held.list.items[*held];
        reader->held.list.items[*held] = (struct go_reading){0};
        return (struct address_range){0};
    }
    uint64_t sp = goroutine.stack.sp;
    reading->is_unsettled = goroutine.status == GO_RUNNING ||
                            goroutine.status == GO_COPYING_STACK || (!sp && goroutine.machine);
    if (reading->is_unsettled || !sp)
        return (struct address_range){0};
    return (struct address_range){sp, MIN(goroutine.stack.extent.end, sp + MAX_STACK_COPY)};
}

/* Sets is_unsettled for each that has run since its record was read, and says if there is one. */
static bool check_records(struct reader *reader, const size_t *slots, size_t count)
{
    const struct go_layout *layout = reader->layout;
    struct go_reading *readings = reader->readings->list.items;
    AUTO_BATCH struct batch records = {0};
    for (size_t i = 0; i < count; i++)
        if (readings[slots[i]].stack.size)
            batch_add(&records, readings[slots[i]].record.start, layout->goroutine_size);
    batch_run(&records, &reader->checker.copier);
    const struct span *now = records.spans;
    bool any_ran = false;
    for (size_t i = 0; i < count; i++) {
        struct go_reading *reading = &readings[slots[i]];
        if (reading->stack.size) {
            reading->is_unsettled |=
                !now->size ||
                (memcmp(now->bytes, reading->record.bytes, now->size) != 0 &&
                 go_fingerprint(layout, *now) != go_fingerprint(layout, reading->record));
            now++;
        }
        any_ran |= reading->is_unsettled;
    }
    memory_copier_free(&reader->checker);
    return any_ran;
}

/* The record, the stack, and the record again. */
static uint64_t read_batch(void *context, size_t batch)
{
    struct reader *reader = context;
    struct go_reading *readings = reader->readings->list.items;
    size_t slots[BATCH] = {0}, count = 0;
    for (size_t slot = batch * BATCH; slot < MIN((batch + 1) * BATCH, reader->readings->list.count);
         slot++)
        if (readings[slot].is_unsettled)
            slots[count++] = slot;
    read_records(reader->layout, reader->copier, readings, slots, count);
    struct address_range ranges[BATCH] = {0};
    struct span stacks[BATCH];
    for (size_t i = 0; i < count; i++)
        ranges[i] = stack_to_copy(reader, &readings[slots[i]]);
    reader->copier->copy(reader->copier, ranges, count, stacks);
    for (size_t i = 0; i < count; i++)
        readings[slots[i]].stack = stacks[i];
    // A goroutine counts its turns in one byte, so one that is very busy may look the same once.
    bool any_ran = check_records(reader, slots, count);
    if (any_ran)
        check_records(reader, slots, count);
    return any_ran && !reader->copier->exhausted ? READING_TORN : READING_FINAL;
}

void go_read_running(const struct go_layout *layout, struct copier *copier, struct memory *live,
                     struct snapshot *snapshot, struct go_readings *readings)
{
    struct reader reader = {layout, copier, .readings = readings};
    memory_copier_init(&reader.checker, live, snapshot, NO_DEADLINE);
    AUTO_COPIER struct memory_copier copy;
    memory_copier_init_snapshot(&copy, snapshot);
    VECTOR_EACH (thread, &snapshot->threads)
        for (size_t i = 0; i < THREAD_MARKS && thread_has_registers(thread); i++)
            if (same_string(thread->marks[i].runtime, GO_LABEL) &&
                go_machine_in_key(layout, thread->marks[i].key))
                take_from_thread(&reader, &copy.copier, snapshot, thread, &thread->marks[i]);

    read_list(layout, copier, readings);
    read_settled((struct settling){read_batch, &reader, howmany(readings->list.count, BATCH),
                                   .patience = PATIENCE});
    // Those that are left have ended since.
    VECTOR_EACH (reading, &reader.held.list)
        vector_push(&readings->list, *reading);
    drop_the_dead(layout, readings);
    vector_free(&reader.held.list);
    hash_map_free(&reader.held_ids);
}
