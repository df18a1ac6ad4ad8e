/* The runtime's threads, and the goroutines on them: all of Go that is copied while one is held. */
#pragma once

#include "runtimes/go/goroutine.h"

struct go_machine {
    struct span record;    /* an m */
    struct span goroutine; /* the g that it runs; empty if it has none */
};

struct go_machine go_machine_read(const struct go_layout *layout, struct copier *reader,
                                  uint64_t address);
struct found_task go_machine_as_found(const struct go_layout *layout, struct go_machine machine);
/* The address of the m, or 0 if the key is that of another runtime's in the same process. */
uint64_t go_machine_in_key(const struct go_layout *layout, uint64_t key);
/* How many runtimes come before the key's. */
unsigned go_runtime_in_key(uint64_t key);
/* The parts of a struct thread_reader. */
void go_list_machines(const struct go_layout *layout, struct memory *memory,
                      struct thread_keys *keys);
const struct thread *go_machine_thread(const struct go_layout *layout, struct task_walk *walk,
                                       uint64_t key);
void go_copy_machine(const struct go_layout *layout, struct copier *reader,
                     struct thread_record *record);
/* Where the thread left its own stack, which has the callers in C of a callback. */
uint64_t go_system_sp(const struct go_layout *layout, struct memory *memory, struct span machine);
