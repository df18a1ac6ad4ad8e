/* Numbers distinct strings from 0, in the order in which they come. All zeros is an empty table. */
#pragma once

#include "base/arena.h"
#include "base/hash_map.h"
#include "base/text.h"
#include "base/vector.h"

struct intern_table {
    VECTOR(const char *) strings; /* copies */
    struct hash_map by_hash;
    struct arena arena;
};

/* The string's number. For a new string that is the count of those before it. */
size_t intern(struct intern_table *table, const char *string);
void intern_table_free(struct intern_table *table);

/* Appends a string, which may be NULL, so that no choice of strings makes two keys alike. */
void add_key_field(struct text *key, const char *string);
