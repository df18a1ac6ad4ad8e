#include "snapshot/memory.h"

#include <string.h>

bool memory_read_string(struct memory *memory, uint64_t address, char *buffer, size_t size)
{
    size_t got = memory->read(memory, address, buffer, size - 1);
    buffer[got] = '\0';
    return got == size - 1 || memchr(buffer, '\0', got);
}
