/*
 * From a snapshot to its fibers, in three steps: gather the saved contexts, choose the current one
 * of each stack that is alive, and list those.
 */
#pragma once

#include "runtimes/stack_search/code_index.h"
#include "runtimes/stack_search/known/library.h"

/* What a stack's frames say about it. */
struct shape {
    bool plausible;  /* each frame can have called the one before it */
    bool complete;   /* it reaches a fiber's entry or a thread's */
    bool is_thread;  /* the latter */
    bool has_entry;  /* the former, by a marker that is known */
    unsigned doubts; /* calls that could not be checked */
    size_t length;   /* the frames before a return address that no call has pushed */
    uint64_t base;
    uint64_t root_pc; /* where it ends */
};

/* A slot and one of its handles. */
struct left_context {
    struct shape shape;
    uint64_t slot;   /* or the saved sp, where the slot is in the record */
    uint64_t handle; /* its address; 0 for a register */
    const struct switch_routine *routine;
    bool guessed; /* the slot follows an indirect call, which may have gone elsewhere */
    const struct loaded_library *library;
    struct verdict verdict;
};

struct stack {
    uint64_t base;
    uint64_t low; /* what is below is not in use */
    bool is_thread;
    int thread; /* that is on it, or NO_THREAD */
    const struct left_context *contexts;
    size_t context_count;
    const struct left_context *current; /* NULL if none is alive */
    bool ambiguous;                     /* another was as good */
};

struct selection {
    struct process *process;
    struct snapshot *snapshot;
    struct unwinder *unwinder;
    struct tasks *tasks;
    struct code_index *index;
    const struct loaded_libraries *libraries;
    struct ranges freed;
    bool out_of_time;
    bool stood_still; /* no thread ran during the copy */
    size_t moved;     /* fibers that are uncertain since one did */

    VECTOR(struct shape) threads;      /* in step with the snapshot's */
    VECTOR(uint64_t) return_addresses; /* where they are, ascending */
    VECTOR(struct left_context) contexts;
    VECTOR(struct stack) stacks; /* by base */
    struct key_map edges;        /* walk.c's caches */
    struct hash_map thread_roots;
    struct trace trace; /* scratch */

    /* Kept only if a thread ran during the copy. */
    VECTOR(uint64_t) possible_handles; /* where the words are that point near a slot */
    VECTOR(uint64_t) slots;            /* as in struct left_context, with or without a handle */
};

/* walk.c */
struct shape selection_measure(struct selection *selection, const struct trace *trace);
/* Cuts off the frames beyond an entry marker that no table knows. */
void selection_cut(const struct shape *shape, struct trace *trace);
/* Unwinds into selection->trace. The shape is not plausible if the record does not fit the slot. */
struct shape selection_walk(struct selection *selection, const struct left_context *context);
/* The stack that the kernel or libc gave to a thread, as far as that is known. */
struct address_range selection_own_stack(const struct selection *selection, size_t thread);

/* Looks at the part of the snapshot that is `within`, or given NULL at all of it. */
void selection_gather(struct selection *selection, const struct ranges *within);
void selection_choose(struct selection *selection);
void selection_list(struct selection *selection);
/* After the choice: whether the address is on a thread's or a listed fiber's stack. */
bool selection_has_in_use(const struct selection *selection, uint64_t address);
/* After the choice: whether the live process shows that a stack taken for dead has a fiber. */
bool selection_missed_a_stack(const struct selection *selection);

static inline uint64_t context_low(const struct left_context *context)
{
    return context->slot - MAX(context->routine->layout.slot_from_handle, 0);
}
