#include "runtimes/go/goroutines.h"

#include "base/clock.h"
#include "remote/batch.h"
#include "runtimes/go/join.h"
#include "runtimes/go/waits.h"

#include <inttypes.h>

#define MAIN_GOROUTINE 1
#define BATCH 512
#define SAMPLES 32
#define SMALL_STACK (64 * KIB)
#define USUAL_STACK_USE KIB

struct listing {
    const struct go_layout *layout;
    struct go_code *code;
    struct task_walk *walk;
    struct goroutine goroutine; /* at hand */
    struct hash_map places;     /* from an address to a struct source_place */
    struct hash_map entries;    /* from a start pc to a name */
    struct wait waits[UINT8_MAX + 1];
    struct go_listing listed;
    int64_t now;     /* on the target's monotonic clock; or 0 */
    uint64_t missed; /* records */
};

static const struct source_place *place_at(struct listing *listing, uint64_t address)
{
    struct source_place *place = hash_map_pointer(&listing->places, address);
    if (place)
        return place;
    struct code_names names = {listing->walk->tasks->arena};
    place = arena_alloc(names.arena, sizeof(*place));
    if (listing->code->source.name(&listing->code->source, address, &names)) {
        const struct code_name *name = &names.chain.items[0];
        *place = (struct source_place){name->function, name->file, name->line};
    }
    vector_free(&names.chain);
    hash_map_put(&listing->places, address, (uintptr_t)place);
    return place;
}

static const char *entry_name(struct listing *listing, uint64_t start_pc)
{
    if (!hash_map_find(&listing->entries, start_pc)) {
        struct go_function function;
        char name[GO_NAME_SIZE];
        bool known =
            go_code_function_at(listing->code, start_pc, &function) &&
            go_code_function_at(listing->code, go_wrapped_function(&function), &function) &&
            go_function_name(&function, name);
        hash_map_put(&listing->entries, start_pc,
                     known ? (uintptr_t)walk_keep(listing->walk, name) : 0);
    }
    return hash_map_pointer(&listing->entries, start_pc);
}

static struct wait wait_for_reason(struct listing *listing, uint8_t reason)
{
    struct wait *wait = &listing->waits[reason];
    if (wait->kind)
        return *wait;
    struct arena *arena = listing->walk->tasks->arena;
    wait->kind =
        go_wait_reason(listing->layout, &listing->code->process->target->memory, reason, arena)
            ?: "waiting";
    wait->timed = same_string(wait->kind, "sleep");
    wait->class = wait->timed                                         ? WAIT_TIME
                  : string_matches(wait->kind, LIST("sync.*Mutex.*")) ? WAIT_LOCK
                                                                      : WAIT_EVENT;
    wait->stalled = starts_with(wait->kind, "chan send") || ends_with(wait->kind, "(nil chan)");
    wait->is_idle = same_string(wait->kind, "IO wait");
    wait->description = wait_plain_description(arena, wait);
    return *wait;
}

static void describe(struct listing *listing, struct found_task *found)
{
    const struct goroutine *goroutine = &listing->goroutine;
    const struct layout *fields = &listing->layout->fields;
    struct task *task = &found->task;
    task->entry = entry_name(listing, record_get(fields, goroutine->record, G_START_PC));
    task->has_sticky = task->sticky = goroutine->locked_machine;
    if (found->key != MAIN_GOROUTINE)
        task->created_by =
            *place_at(listing, record_get(fields, goroutine->record, G_CREATED_AT) - 1);
    // The collector notes this, the first time that it finds the goroutine waiting.
    int64_t since = (int64_t)record_get(fields, goroutine->record, G_WAIT_START);
    if (since > 0 && since < listing->now &&
        (task->state == FIBER_PARKED || goroutine->status == GO_SYSCALL))
        task->waited = listing->now - since;
    if (goroutine->status == GO_SYSCALL)
        found->wait.kind = "syscall";
    else if (task->state == FIBER_PARKED)
        found->wait =
            wait_for_reason(listing, record_get(fields, goroutine->record, G_WAIT_REASON));
}

/* A thread that woke while it was read in place shows where it was before it took this one. */
static bool was_seen(const struct thread *thread)
{
    return thread && thread_has_registers(thread) && thread->consistent;
}

static bool join(struct found_task *found, const struct thread *thread, struct trace *trace)
{
    const struct listing *listing = found->detail;
    // Frames from another moment are still this goroutine's if they are on its stack.
    bool is_on_it =
        trace->frames.count && go_on_stack(&listing->goroutine, vector_last(&trace->frames)->sp);
    return found->is_current && (was_seen(thread) || is_on_it) &&
           go_join_thread(listing->code, listing->layout, &listing->goroutine, trace);
}

/* A running goroutine's sp is in its thread's registers, or in a signal frame. */
static uint64_t lowest_in_use(const struct goroutine *goroutine, const struct thread *thread)
{
    struct address_range extent = goroutine->stack.extent;
    if (extent.end - extent.start <= SMALL_STACK)
        return extent.start;
    if (thread && thread->stack.size && go_on_stack(goroutine, thread->stack.start))
        return thread->stack.start;
    return goroutine->status == GO_RUNNING ? extent.start : goroutine->stack.sp;
}

static bool add_goroutine(struct listing *listing, struct span machine)
{
    const struct goroutine *goroutine = &listing->goroutine;
    const struct layout *fields = &listing->layout->fields;
    struct found_task found = {
        .task = {.runtime = "go", .state = go_fiber_state(goroutine), .certain = true},
        .key = record_get(fields, goroutine->record, G_ID),
        .copy = listing->layout->earlier_runtimes,
        .is_current =
            goroutine->machine && record_get(fields, machine, M_CURRENT) == goroutine->record.start,
        .join = join,
        .detail = listing,
        .stack = goroutine->stack,
    };
    if (found.is_current || goroutine->locked_machine)
        found.thread.inner_tid = (pid_t)record_get(fields, machine, M_TID);
    const struct thread *thread = walk_thread(listing->walk, &found.thread);
    if (goroutine->machine)
        found.copy_from = lowest_in_use(goroutine, thread);
    if (goroutine->status == GO_RUNNING && !was_seen(thread)) {
        found.task.why = "it was running on a thread that was not stopped";
        found.stack.sp = 0;
    } else if (!found.stack.sp) {
        found.task.why = "the runtime was moving its stack";
    }
    // A callback from C binds the goroutine to its thread.
    struct remote memory = {fields, &listing->walk->reader->memory};
    uint64_t system_sp = goroutine->locked_machine
                             ? remote_get(&memory, record_get(fields, machine, M_SYSTEM), G_SP)
                             : 0;
    if (listing->walk->pass != PASS_FINAL)
        return walk_add(listing->walk, &found);
    describe(listing, &found);
    if (system_sp && thread)
        vector_push(&listing->code->bound,
                    (struct go_bound){thread->tid, goroutine->stack.extent, system_sp});
    struct go_listed listed = {goroutine->record.start, listing->walk->tasks->fibers.count,
                               record_get(fields, goroutine->record, G_WAITING),
                               record_get(fields, goroutine->record, G_DEFERS),
                               (uint8_t)record_get(fields, goroutine->record, G_TURNS)};
    if (!walk_add(listing->walk, &found))
        return false;
    vector_push(&listing->listed.list, listed);
    return true;
}

static uint64_t machine_of(const struct layout *fields, struct span record)
{
    return record_get(fields, record, G_MACHINE) ?: record_get(fields, record, G_LOCKED_MACHINE);
}

static bool add_batch(struct listing *listing, const uint64_t *addresses, size_t count)
{
    const struct go_layout *layout = listing->layout;
    AUTO_BATCH struct batch records = {0}, machines = {0};
    for (size_t i = 0; i < count; i++)
        batch_add(&records, addresses[i], layout->goroutine_size);
    batch_run(&records, listing->walk->reader);
    for (size_t i = 0; i < count; i++)
        if (machine_of(&layout->fields, records.spans[i]))
            batch_add(&machines, machine_of(&layout->fields, records.spans[i]),
                      layout->machine_size);
    batch_run(&machines, listing->walk->reader);

    const struct span *next_machine = machines.spans;
    for (size_t i = 0; i < count; i++) {
        struct span record = records.spans[i];
        struct span machine =
            machine_of(&layout->fields, record) ? *next_machine++ : (struct span){0};
        /* The last slot is empty while it is being appended. */
        listing->missed += !record.size && addresses[i];
        if (record.size && go_decode(layout, record, &listing->goroutine) &&
            !add_goroutine(listing, machine))
            return false;
    }
    return true;
}

void go_walk_goroutines(const struct go_layout *layout, struct go_code *code,
                        struct task_walk *walk)
{
    struct go_slice list;
    if (!go_read_list(layout, &walk->reader->memory, &list)) {
        walk_warn_of_loss(walk, "goroutines_unreadable",
                          "the list of goroutines is damaged, so none are shown");
        return;
    }
    struct listing listing = {layout, code, walk, .listed = {layout, code, walk}};
    if (walk->pass == PASS_FINAL && target_shares_our_clocks(code->process->target))
        listing.now = clock_now();
    for (uint64_t done = 0; done < list.count; done += BATCH, walk_forget(walk)) {
        uint64_t addresses[BATCH];
        size_t count = MIN(list.count - done, BATCH);
        if (!memory_read(&walk->reader->memory, list.items + done * sizeof(*addresses), addresses,
                         count * sizeof(*addresses))) {
            listing.missed += list.count - done;
            break;
        }
        if (!add_batch(&listing, addresses, count))
            break;
    }
    if (listing.missed)
        walk_warn_of_loss(walk, "goroutines_unreadable",
                          "%" PRIu64 " of %" PRIu64 " goroutine records were not read",
                          listing.missed, list.count);
    if (listing.listed.list.count)
        go_describe_waits(&listing.listed);
    vector_free(&listing.listed.list);
    hash_map_free(&listing.places);
    hash_map_free(&listing.entries);
}

size_t go_copy_size(const struct go_layout *layout, struct memory *live)
{
    struct go_slice list;
    if (!go_read_list(layout, live, &list))
        return 0;
    struct remote remote = {&layout->fields, live};
    size_t stack_bytes = 0;
    for (uint64_t i = 0; i < SAMPLES; i++) {
        uint64_t record =
            remote_word(&remote, list.items + i * list.count / SAMPLES * sizeof(record));
        uint64_t used =
            remote_get(&remote, record, G_STACK_HIGH) - remote_get(&remote, record, G_SP);
        stack_bytes += used <= SMALL_STACK ? used : USUAL_STACK_USE;
    }
    /* Twice the record allows for the gaps between neighbours. */
    return list.count * (2 * layout->goroutine_size + stack_bytes / SAMPLES);
}
