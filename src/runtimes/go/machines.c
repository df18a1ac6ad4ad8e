#include "runtimes/go/machines.h"

#include "remote/batch.h"

#define MOST_MACHINES (1 << 20)
#define ADDRESS_BITS 56

struct go_machine go_machine_read(const struct go_layout *layout, struct copier *reader,
                                  uint64_t address)
{
    struct go_machine machine = {copy_whole(reader, address, layout->machine_size)};
    uint64_t current = record_get(&layout->fields, machine.record, M_CURRENT);
    if (current)
        machine.goroutine = copy_whole(reader, current, layout->goroutine_size);
    return machine;
}

struct found_task go_machine_as_found(const struct go_layout *layout, struct go_machine machine)
{
    return (struct found_task){
        .kind = FOUND_THREAD,
        .task.runtime = GO_LABEL,
        .key = machine.record.start | (uint64_t)layout->earlier_runtimes << ADDRESS_BITS,
        .thread.inner_tid = (pid_t)record_get(&layout->fields, machine.record, M_TID),
        .fingerprint = hash_mix(machine.goroutine.start, go_fingerprint(layout, machine.goroutine)),
    };
}

uint64_t go_machine_in_key(const struct go_layout *layout, uint64_t key)
{
    return key >> ADDRESS_BITS == layout->earlier_runtimes
               ? key & ((UINT64_C(1) << ADDRESS_BITS) - 1)
               : 0;
}

static void copy_machine(const struct go_layout *layout, struct task_walk *walk, uint64_t address)
{
    struct go_machine machine = go_machine_read(layout, walk->reader, address);
    struct found_task found = go_machine_as_found(layout, machine);
    const struct thread *thread = walk_thread(walk, &found.thread);
    struct goroutine goroutine;
    if (thread && thread->stands_still && machine.goroutine.size &&
        go_decode(layout, machine.goroutine, &goroutine)) {
        found.stack = goroutine.stack;
        found.copy_from = go_lowest_in_use(&goroutine, thread);
        if (goroutine.locked_machine)
            go_system_sp(layout, &walk->reader->memory, machine.record);
    }
    walk_add(walk, &found);
}

void go_copy_machines(const struct go_layout *layout, struct task_walk *walk)
{
    struct remote remote = {&layout->fields, &walk->reader->memory};
    AUTO_VECTOR struct thread_keys known = walk_thread_keys(walk, GO_LABEL);
    VECTOR_EACH (key, &known.list)
        if (go_machine_in_key(layout, *key))
            copy_machine(layout, walk, go_machine_in_key(layout, *key));
    if (walk_is_of_one_thread(walk) || !layout->all_machines)
        return;
    struct hash_map seen = {0};
    for (uint64_t address = remote_word(&remote, layout->all_machines);
         address && !hash_map_find(&seen, address) && seen.count < MOST_MACHINES;
         address = remote_get(&remote, address, M_NEXT)) {
        hash_map_put(&seen, address, 0);
        copy_machine(layout, walk, address);
    }
    hash_map_free(&seen);
}

uint64_t go_system_sp(const struct go_layout *layout, struct memory *memory, struct span machine)
{
    struct remote remote = {&layout->fields, memory};
    return remote_get(&remote, record_get(&layout->fields, machine, M_SYSTEM), G_SP);
}
