/* The data that a function's code refers to. Symbols may be stripped, but this cannot be. */
#pragma once

#include "remote/layout.h"
#include "runtimes/go/image.h"

struct go_references {
    VECTOR(uint64_t) addresses;
};

/* Appends. O(n) in the number of functions. */
void go_add_references(const struct go_image *image, const char *name, struct go_references *to);
/* Finds the fields in the type of a struct that the function allocates: see reflection.h. */
bool go_layout_of_type(const struct go_image *image, const char *allocator, struct memory *live,
                       const struct field *fields, size_t count, struct layout *layout);
