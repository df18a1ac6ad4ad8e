/* Fetches a variable from wherever the compiler has put it. */
#pragma once

#include "values/variables.h"

#define MAX_VALUE_SIZE 64

/* The first bytes of a value. Parts of it may have been optimized out. */
struct value {
    uint8_t bytes[MAX_VALUE_SIZE];
    uint64_t known;   /* a bit for each of them */
    uint64_t address; /* if all of it is in memory; else 0 */
};

void variable_read(const struct frame_view *view, const struct frame_place *place,
                   const struct variable *variable, size_t size, struct value *value);
void value_at(const struct frame_view *view, uint64_t address, size_t size, struct value *value);
/* Zero-extended. False unless all of its bytes are known. */
bool value_number(const struct value *value, uint64_t offset, size_t size, uint64_t *number);
