/* A `struct memory` reader for the test's own memory. The first page is unreadable. */
#pragma once

#include "snapshot/memory.h"

#include <string.h>

static inline size_t read_own(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    (void)self;
    if (address < 4096)
        return 0;
    memcpy(buffer, (const void *)(uintptr_t)address, size);
    return size;
}
