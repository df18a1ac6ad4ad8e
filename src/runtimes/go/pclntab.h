/* Functions, frame sizes, lines and inlined calls, from the tables that Go's own tracebacks use. */
#pragma once

#include "runtimes/go/image.h"

#define GO_NAME_SIZE 1024

enum go_function_flag {
    GO_TOP_FRAME = 1, /* it has no caller */
    GO_WRITES_SP = 2, /* in a way that the table of frame sizes cannot express */
};

struct go_function {
    const struct go_image *image;
    uint64_t entry;
    uint64_t end; /* the next one's entry */
    uint8_t flags;
    uint32_t name;
    int32_t argument_size;
    uint32_t sp_table, file_table, line_table;
    uint32_t unit;
    uint64_t extras; /* the offsets of its further tables, and then of its data */
    uint32_t table_count, data_count;
};

/* O(log n). */
bool go_function_at(const struct go_image *image, uint64_t address, struct go_function *function);
/* O(n). */
bool go_function_named(const struct go_image *image, const char *name,
                       struct go_function *function);
bool go_function_name(const struct go_function *function, char name[GO_NAME_SIZE]);
/* How far sp is below where it was at the function's entry. False outside its code. */
bool go_frame_size(const struct go_function *function, uint64_t address, int32_t *size);
/* Adds the calls inlined at address, innermost first, and then the function. */
bool go_names_at(const struct go_function *function, uint64_t address, struct code_names *names);
/* The value that one of its numbered tables has for an address. False if there is none. */
bool go_table_value(const struct go_function *function, unsigned number, uint64_t address,
                    int32_t *value);
#define GO_OPEN_DEFERS_DATA 4
/* Where one of its numbered pieces of data is. */
bool go_function_data(const struct go_function *function, unsigned number, uint64_t *address);
/* What a wrapper that the compiler made for a go statement calls; else the function's entry. */
uint64_t go_wrapped_function(const struct go_function *function);

/*
 * Checks image->function_data, and else takes the candidate that fits. False if none does: there
 * are then no inlined calls.
 */
bool go_settle_function_data(struct go_image *image);
/* Its machine code, or as much of the start as fits in the buffer. */
struct span go_function_code(const struct go_function *function, uint8_t *buffer, size_t size);
