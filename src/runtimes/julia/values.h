/*
 * Julia's values in the running target, by the field names that their own types give. Everything
 * accepts 0 for a value, and gives 0 or NULL where a field is absent or cannot be read.
 */
#pragma once

#include "base/key_map.h"
#include "remote/page_cache.h"
#include "runtimes/julia/build.h"

/* Pages are read once and kept, so one of these serves one side of the stop. */
struct julia_values {
    struct page_cache cache;
    const struct julia_build *build;
    struct memory *live;
    struct key_map fields;
    struct hash_map symbols;
    struct arena arena;
};

void julia_values_init(struct julia_values *values, const struct julia_build *build,
                       struct memory *live);
void julia_values_free(struct julia_values *values);

uint64_t julia_word(struct julia_values *values, uint64_t address);
/* Without module or parameters. Strings last as long as `values`. */
const char *julia_type_name(struct julia_values *values, uint64_t value);
bool julia_is(struct julia_values *values, uint64_t value, const char *type_name);
/* NULL unless it is a Symbol. */
const char *julia_symbol_text(struct julia_values *values, uint64_t symbol);

/* Where a value keeps a field. `name` is static. */
struct field_place julia_field_place(struct julia_values *values, uint64_t value, const char *name);
/* A reference or an integer; of a struct that is stored inline, its first word. */
uint64_t julia_field(struct julia_values *values, uint64_t value, const char *name);

/* Of a Vector. */
uint64_t julia_length(struct julia_values *values, uint64_t vector);
/* An element of `size` bytes, at most 8, counting from 0. */
uint64_t julia_element(struct julia_values *values, uint64_t vector, uint64_t index, size_t size);
/* The same for a SimpleVector. */
uint64_t julia_simple_element(struct julia_values *values, uint64_t vector, uint64_t index);

/* A module's global or constant. O(n). */
uint64_t julia_global(struct julia_values *values, uint64_t module, const char *name);
/* What a backtrace would call a function or other callable. */
const char *julia_function_name(struct julia_values *values, uint64_t function_type);
