#include "runtimes/go/machines.h"

#include "remote/batch.h"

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

unsigned go_runtime_in_key(uint64_t key)
{
    return key >> ADDRESS_BITS;
}

uint64_t go_machine_in_key(const struct go_layout *layout, uint64_t key)
{
    return go_runtime_in_key(key) == layout->earlier_runtimes
               ? key & ((UINT64_C(1) << ADDRESS_BITS) - 1)
               : 0;
}

void go_list_machines(const struct go_layout *layout, struct memory *memory,
                      struct thread_keys *keys)
{
    struct remote remote = {&layout->fields, memory};
    uint64_t address = layout->all_machines ? remote_word(&remote, layout->all_machines) : 0;
    while (address && !(address >> ADDRESS_BITS) &&
           thread_keys_add(keys, address | (uint64_t)layout->earlier_runtimes << ADDRESS_BITS))
        address = remote_get(&remote, address, M_NEXT);
}

const struct thread *go_machine_thread(const struct go_layout *layout, struct task_walk *walk,
                                       uint64_t key)
{
    struct remote remote = {&layout->fields, &walk->reader->memory};
    return walk_thread(walk, &(struct thread_ref){(pid_t)remote_get(
                                 &remote, go_machine_in_key(layout, key), M_TID)});
}

void go_copy_machine(const struct go_layout *layout, struct copier *reader,
                     struct thread_record *record)
{
    struct go_machine machine =
        go_machine_read(layout, reader, go_machine_in_key(layout, record->found.key));
    record->found.fingerprint = go_machine_as_found(layout, machine).fingerprint;
    struct goroutine goroutine;
    if (!record->thread->stands_still || !machine.goroutine.size ||
        !go_decode(layout, machine.goroutine, &goroutine))
        return;
    record->found.stack = goroutine.stack;
    record->found.copy_from = go_lowest_in_use(&goroutine, record->thread);
    if (goroutine.locked_machine)
        go_system_sp(layout, &reader->memory, machine.record);
}

uint64_t go_system_sp(const struct go_layout *layout, struct memory *memory, struct span machine)
{
    struct remote remote = {&layout->fields, memory};
    return remote_get(&remote, record_get(&layout->fields, machine, M_SYSTEM), G_SP);
}
