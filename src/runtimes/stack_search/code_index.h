/* What the target's machine code says about the words on a stack. Answers are cached. */
#pragma once

#include "runtimes/runtime.h"
#include "runtimes/stack_search/machine/machine.h"
#include "runtimes/stack_search/scan/word_filter.h"

/* How far a call that leaves a context may be from the one that saved it, failing bounds. */
#define SAVE_TO_JUMP 128

struct code_word {
    struct call_site call;              /* that it follows, resolved as far as it can be */
    const struct switch_routine *parks; /* if a slot can hold it: what it returns from. Or NULL. */
    const struct known_entry *entry;    /* or NULL */
};

struct code_index {
    const struct switch_machine *machine;
    struct process *process;
    struct ranges code;
    struct word_filter filter; /* passes what may point to code, signed or not */
    VECTOR(const struct switch_routine *) routines; /* those that were met so far */
    uint64_t pointer_guard;

    struct hash_map words;
    struct hash_map routine_at;
    struct hash_map exits_at;
    struct arena arena;
};

void code_index_init(struct code_index *index, const struct switch_machine *machine,
                     struct process *process);
void code_index_free(struct code_index *index);

/* As much as can be read of that code. */
struct span code_index_read(const struct code_index *index, uint64_t address, uint8_t *buffer,
                            size_t size);

/* NULL unless value is a return address or an entry marker. */
const struct code_word *code_index_word(struct code_index *index, uint64_t value);
/* Without reading any code, for use during the stop: true unless it is known to be neither. */
bool code_index_may_be_word(const struct code_index *index, uint64_t value);

/* The entry marker that pc is, or NULL. Needs no code_index_word. */
const struct known_entry *code_index_entry(struct code_index *index, uint64_t pc);
/* The trampoline's instruction that pc is, or NULL. */
const struct known_trampoline *code_index_trampoline(struct code_index *index, uint64_t pc);
/* Adds the function around address to `routines`, if it is one. */
void code_index_learn_routine(struct code_index *index, uint64_t address);
/* The one of `routines` that address is in, or NULL. */
const struct switch_routine *code_index_routine_around(struct code_index *index, uint64_t address);
/* Whether a stack whose last frame is at pc is one that the kernel started. */
bool code_index_is_thread_root(struct code_index *index, uint64_t pc);
/* The start of the function around address, or 0. */
uint64_t code_index_function(struct code_index *index, uint64_t address);

/* Whether the call before return_address goes straight to a switch routine. */
bool code_index_calls_switch(struct code_index *index, uint64_t return_address);

uint64_t code_index_demangle(const struct code_index *index, uint64_t stored);
/* Passes mangled pointers. */
struct word_filter code_index_mangled_filter(const struct code_index *index);
