#include "runtimes/go/goroutines.h"

#include "base/clock.h"
#include "runtimes/go/heap/observe.h"
#include "runtimes/go/join.h"
#include "runtimes/go/waits.h"
#include "tasks/wait_forms.h"

#include <inttypes.h>

#define MAIN_GOROUTINE 1
#define SAMPLES 32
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
    int64_t now;      /* on the target's monotonic clock; or 0 */
    size_t unsettled; /* goroutines that have no stack for that reason alone */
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

/* By the runtime's own words, which become the kind. */
static const struct wait_form reasons[] = {
    {NULL, LIST("sleep"), .class = WAIT_TIME},
    {NULL, LIST("sync.*Mutex.*"), .class = WAIT_LOCK},
    {NULL, LIST("chan send*", "*(nil chan)"), .traits = WAIT_STALLED | WAIT_ASKS},
    {NULL, LIST("IO wait"), .traits = WAIT_IDLE},
    {NULL, LIST("*")},
    {0},
};

static struct wait wait_for_reason(struct listing *listing, uint8_t reason)
{
    struct wait *wait = &listing->waits[reason];
    if (wait->kind)
        return *wait;
    struct arena *arena = listing->walk->tasks->arena;
    const char *kind =
        go_wait_reason(listing->layout, &listing->code->process->target->memory, reason, arena)
            ?: "waiting";
    wait_take_form(wait, wait_form_find(reasons, NULL, kind));
    wait->kind = kind;
    wait_may_end(wait, BY_TIMEOUT, wait->class == WAIT_TIME);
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

static bool join(struct found_task *found, UNUSED const struct thread *thread, struct trace *trace)
{
    const struct listing *listing = found->detail;
    return found->is_current &&
           go_join_thread(listing->code, listing->layout, &listing->goroutine, trace);
}

/* Whether the thread's frames are of the time at which this reading has the goroutine on it. */
static bool was_seen(const struct listing *listing, const struct go_reading *reading,
                     const struct thread *thread)
{
    struct found_task machine = go_machine_as_found(
        listing->layout, (struct go_machine){reading->machine, reading->record});
    return thread && thread_has_registers(thread) && !reading->stack.size &&
           !reading->is_unsettled && !walk_saw_move(listing->walk, &machine);
}

static bool add_goroutine(struct listing *listing, const struct go_reading *reading)
{
    const struct goroutine *goroutine = &listing->goroutine;
    const struct layout *fields = &listing->layout->fields;
    struct span machine = reading->machine;
    struct found_task found = {
        .task = {.runtime = GO_LABEL, .state = go_fiber_state(goroutine), .certain = true},
        .key = record_get(fields, goroutine->record, G_ID),
        .copy = listing->layout->earlier_runtimes,
        .is_current =
            goroutine->machine && record_get(fields, machine, M_CURRENT) == goroutine->record.start,
        .join = join,
        .detail = listing,
        .stack = goroutine->stack,
        .is_checked = true,
    };
    if (found.is_current || goroutine->locked_machine)
        found.thread.inner_tid = (pid_t)record_get(fields, machine, M_TID);
    const struct thread *thread = walk_thread(listing->walk, &found.thread);

    found.is_current = found.is_current && was_seen(listing, reading, thread);
    found.stack.bytes = reading->is_unsettled ? (struct span){0} : reading->stack;
    if (reading->is_unsettled || (goroutine->status == GO_RUNNING && !found.is_current)) {
        found.task.why = "it was running on a thread that was not stopped";
        found.stack.sp = 0;
        listing->unsettled += !thread || thread_has_registers(thread);
    } else if (!found.stack.sp) {
        found.task.why = "the runtime was moving its stack";
    }

    describe(listing, &found);
    // A callback from C binds the goroutine to its thread.
    if (reading->system_sp && thread)
        vector_push(&listing->code->bound,
                    (struct go_bound){thread->tid, goroutine->stack.extent, reading->system_sp});
    struct go_listed listed = {goroutine->record.start, listing->walk->tasks->fibers.count,
                               record_get(fields, goroutine->record, G_WAITING),
                               record_get(fields, goroutine->record, G_DEFERS),
                               (uint8_t)record_get(fields, goroutine->record, G_TURNS)};
    if (!walk_add(listing->walk, &found))
        return false;
    vector_push(&listing->listed.list, listed);
    return true;
}

/* What was read of the goroutines, and behind that the snapshot. */
struct goroutine_bytes {
    struct memory memory;
    struct copied_bytes later;
    struct memory *snapshot;
};

static size_t read_goroutine_bytes(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct goroutine_bytes *bytes = CONTAINER_OF(self, struct goroutine_bytes, memory);
    return memory_read(&bytes->later.memory, address, buffer, size)
               ? size
               : bytes->snapshot->read(bytes->snapshot, address, buffer, size);
}

static void describe_waits(struct listing *listing, const struct go_readings *readings)
{
    struct goroutine_bytes bytes = {{read_goroutine_bytes},
                                    .snapshot = &listing->walk->reader->memory};
    copied_bytes_init(&bytes.later);
    VECTOR_EACH (reading, &readings->list) {
        if (!reading->stack.size)
            continue;
        copied_bytes_add(&bytes.later, reading->record);
        copied_bytes_add(&bytes.later, reading->stack);
    }
    copied_bytes_seal(&bytes.later);
    listing->listed.copy = &bytes.memory;
    go_describe_waits(&listing->listed);
    go_observe(&listing->listed);
    copied_bytes_free(&bytes.later);
}

static void warn_of_losses(const struct listing *listing, const struct go_readings *readings)
{
    struct task_walk *walk = listing->walk;
    if (readings->is_damaged)
        walk_warn_of_loss(walk, "goroutines_unreadable",
                          "the list of goroutines is damaged, so none are shown");
    if (readings->missed)
        walk_warn_of_loss(walk, "goroutines_unreadable",
                          "%" PRIu64 " of %" PRIu64 " goroutine records were not read",
                          readings->missed, readings->count);
    if (listing->unsettled) {
        warnings_add(walk->warnings, WARNING_INCOMPLETE, "goroutines_moved",
                     "%zu goroutines have no stack, since they were running at each look; dump "
                     "again, or use --stop all",
                     listing->unsettled);
        walk->is_torn = true;
    }
}

void go_copy_goroutines(const struct go_layout *layout, struct task_walk *walk)
{
    AUTO_OWNER(struct go_readings, list) readings = {0};
    go_read_at_rest(layout, walk->reader, &readings);
    struct goroutine goroutine;
    VECTOR_EACH (reading, &readings.list) {
        go_decode(layout, reading->record, &goroutine);
        struct found_task found = {.stack = goroutine.stack};
        found.thread.inner_tid = (pid_t)record_get(&layout->fields, reading->machine, M_TID);
        found.copy_from =
            goroutine.machine ? go_lowest_in_use(&goroutine, walk_thread(walk, &found.thread)) : 0;
        if (!walk_add(walk, &found))
            break;
    }
}

void go_describe_goroutines(const struct go_layout *layout, struct go_code *code,
                            const struct go_readings *readings, struct task_walk *walk)
{
    struct listing listing = {layout, code, walk, .listed = {layout, code, walk}};
    if (target_shares_our_clocks(code->process->target))
        listing.now = clock_now();
    VECTOR_EACH (reading, &readings->list)
        if (go_decode(layout, reading->record, &listing.goroutine) &&
            !add_goroutine(&listing, reading))
            break;
    warn_of_losses(&listing, readings);
    if (listing.listed.list.count)
        describe_waits(&listing, readings);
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
        stack_bytes += used <= GO_SMALL_STACK ? used : USUAL_STACK_USE;
    }
    /* Twice the record allows for the gaps between neighbours. */
    return list.count * (2 * layout->goroutine_size + stack_bytes / SAMPLES);
}
