/* What the files of this folder share: the unwinder's caches, and one walk in progress. */
#pragma once

#include "base/key_map.h"
#include "unwind/code.h"

#define DEFAULT_MAX_FRAMES ((size_t)1 << 20)

struct unwinder {
    struct unwind_world world;
    uint64_t address_mask;     /* takes the signature off a return address */
    struct hash_map sites[2];  /* by whether the pc is exact, then by pc: struct site */
    struct hash_map calls;     /* by return address: struct call_site */
    struct hash_map exits;     /* by a call's target: its function, and where that jumps to */
    struct key_map leaf_calls; /* by function and leaf: see link_register.c */
    bool keeps_registers;
    VECTOR(struct registers) kept; /* trace_frame.registers - 1 indexes this */
    struct arena arena;
};

struct walk {
    struct unwinder *unwinder;
    const struct arch *arch;
    const struct unwind_request *request;
    unsigned missing_register; /* the one for want of which the last step failed, or NO_REGISTER */
    uint32_t never_known; /* the registers that a thread in place has lacked from its first frame */
    bool lacked_register; /* one of those has left this step or an earlier one to chance */
    bool by_rule;         /* the last step */
    bool knows_leafs_caller; /* the last search has made up for the link register */
    bool lost_frame;         /* a leaf's caller could not be told, and the walk went on beyond it */
    bool may_have_skipped;   /* a guess may have passed over frames */
    size_t scanned;          /* words, against a budget */
};

static inline int64_t word_size(const struct walk *walk)
{
    return walk->arch->word_size;
}

static inline bool walk_read_word(const struct walk *walk, uint64_t address, uint64_t *word)
{
    const struct span *window = &walk->request->window;
    uint64_t offset = address - window->start;
    size_t size = walk->arch->word_size;
    if (size == sizeof(*word) && offset < window->size && window->size - offset >= size) {
        memcpy(word, window->bytes + offset, sizeof(*word));
        return true;
    }
    *word = 0;
    if (offset < window->size && window->size - offset >= size)
        return memcpy(word, window->bytes + offset, size);
    return walk->request->stack && memory_read(walk->request->stack, address, word, size);
}

static inline uint64_t walk_return_address(const struct walk *walk, uint64_t word)
{
    return word & walk->unwinder->address_mask;
}

static inline uint64_t cursor_sp(const struct walk *walk, const struct cursor *cursor)
{
    return cursor->registers.value[walk->arch->sp];
}

/* A register's value in this frame. If it is not known, it becomes the missing register. */
static inline bool walk_register(struct walk *walk, const struct registers *registers,
                                 unsigned number, uint64_t *value)
{
    if (register_known(registers, number)) {
        *value = registers->value[number];
        return true;
    }
    *value = registers->pc;
    if (number == walk->arch->pc)
        return true;
    walk->missing_register = number < MAX_REGISTERS ? number : NO_REGISTER;
    return false;
}

/* The address that stands for a frame in lookups: inside the call, not after it. */
static inline uint64_t cursor_address(const struct cursor *cursor)
{
    return cursor->registers.pc - !cursor->exact_pc;
}
