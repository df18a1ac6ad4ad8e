/* Picks the few words of a page that deserve a closer look. This is the search's inner loop. */
#pragma once

#include "remote/ranges.h"

#define PAGE_WORDS (SMALL_PAGE / sizeof(uint64_t))
#define FILTER_RANGES 4

/* A word passes if (word & mask) - start < size for some range. All zeros passes nothing. */
struct word_filter {
    uint64_t mask;
    uint64_t start[FILTER_RANGES];
    uint64_t size[FILTER_RANGES];
};

/* `count` is at most PAGE_WORDS. The bytes need no alignment. */
struct word_scanner {
    /* Whether any word lies in the range. */
    bool (*any)(const uint8_t *bytes, size_t count, struct address_range range);
    /* Stores the indexes of the words that pass, ascending, and returns how many there are. */
    size_t (*select)(const uint8_t *bytes, size_t count, const struct word_filter *filter,
                     uint16_t *indexes);
};

extern const struct word_scanner portable_word_scanner;
/* The best that this CPU can run. meson.build picks the file that defines it. */
const struct word_scanner *fastest_word_scanner(void);

/* The tightest filter that passes every address of a tidy set. */
struct word_filter word_filter_covering(const struct ranges *set);

static inline uint64_t word_at(const uint8_t *bytes, size_t index)
{
    uint64_t word;
    memcpy(&word, bytes + index * sizeof(word), sizeof(word));
    return word;
}

/* Goes through the aligned words of a span that pass a filter. */
struct word_cursor {
    uint64_t address;
    uint64_t value;

    const struct word_filter *filter;
    struct span rest;
    struct span piece;
    size_t next;
    size_t count;
    uint16_t indexes[PAGE_WORDS];
};

void word_cursor_start(struct word_cursor *cursor, struct span span,
                       const struct word_filter *filter);
bool word_cursor_refill(struct word_cursor *cursor);

/* Sets address and value, or returns false at the end. */
static inline bool word_cursor_next(struct word_cursor *cursor)
{
    if (cursor->next == cursor->count && !word_cursor_refill(cursor))
        return false;
    size_t index = cursor->indexes[cursor->next++];
    cursor->address = cursor->piece.start + index * sizeof(uint64_t);
    cursor->value = word_at(cursor->piece.bytes, index);
    return true;
}
