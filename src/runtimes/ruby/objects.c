#include "runtimes/ruby/objects.h"

#include "base/text.h"

#include <limits.h>

#define SMALLEST_OBJECT 4096
/* Operators are their own serial numbers. Other IDs have four bits of flags below it. */
#define FIRST_FLAGGED_ID 1000
#define ID_FLAG_BITS 4
#define IDS_IN_A_CHUNK 512
#define LARGEST_DATA_SECTION MIB

/* In an object's first word. A string has the flag if its bytes lie apart, an array if they do not.
 */
#define TYPE_MASK 0x1f
#define TYPED_FLAG (1U << 6)
#define STORAGE_FLAG (1U << 13)
#define SHORT_LENGTH(flags) ((flags) >> 14 & 0x1f)

unsigned ruby_type_of(const struct remote *remote, uint64_t value)
{
    return value >= SMALLEST_OBJECT && value % sizeof(value) == 0
               ? remote_word(remote, value) & TYPE_MASK
               : 0;
}

uint64_t ruby_follow(const struct remote *remote, uint64_t value)
{
    return ruby_type_of(remote, value) == RUBY_MOVED
               ? remote_word(remote, value + 2 * sizeof(value))
               : value;
}

const char *ruby_string(const struct remote *remote, uint64_t value, struct arena *arena)
{
    value = ruby_follow(remote, value);
    if (ruby_type_of(remote, value) != RUBY_STRING)
        return NULL;
    uint64_t flags = remote_word(remote, value), length;
    bool is_apart = flags & STORAGE_FLAG;
    if (!remote_read(remote, value, is_apart ? STRING_LENGTH : STRING_EMBEDDED_LENGTH, &length))
        length = SHORT_LENGTH(flags);
    char bytes[PATH_MAX];
    length = MIN(length, sizeof(bytes));
    uint64_t start = is_apart ? remote_get(remote, value, STRING_POINTER)
                              : remote_address(remote, value, STRING_EMBEDDED);
    return memory_read(remote->memory, start, bytes, length) ? arena_strndup(arena, bytes, length)
                                                             : NULL;
}

uint64_t ruby_item(const struct remote *remote, uint64_t array, uint64_t index)
{
    array = ruby_follow(remote, array);
    if (ruby_type_of(remote, array) != RUBY_ARRAY)
        return 0;
    uint64_t items = remote_word(remote, array) & STORAGE_FLAG
                         ? remote_address(remote, array, ARRAY_EMBEDDED)
                         : remote_get(remote, array, ARRAY_POINTER);
    return remote_word(remote, items + index * sizeof(items));
}

enum wrapping { UNTYPED, TYPED, TYPED_AND_EMBEDDED = 3 };

/* From 4.0 on, a flag says that it has a type, and the lowest bit of that pointer says the rest. */
static enum wrapping wrapping_of(const struct remote *remote, uint64_t value)
{
    uint64_t flag;
    if (ruby_type_of(remote, value) != RUBY_DATA)
        return UNTYPED;
    if (remote_read(remote, value, DATA_TYPED_FLAG, &flag))
        return flag == TYPED || flag == TYPED_AND_EMBEDDED ? flag : UNTYPED;
    return !(remote_word(remote, value) & TYPED_FLAG) ? UNTYPED
           : remote_get(remote, value, DATA_TYPE) & 1 ? TYPED_AND_EMBEDDED
                                                      : TYPED;
}

const char *ruby_wrapped_type(const struct remote *remote, uint64_t value,
                              char name[RUBY_TYPE_NAME_SIZE])
{
    uint64_t type =
        wrapping_of(remote, value) ? remote_get(remote, value, DATA_TYPE) & ~UINT64_C(1) : 0;
    return type && memory_read_string(remote->memory, remote_word(remote, type), name,
                                      RUBY_TYPE_NAME_SIZE)
               ? name
               : NULL;
}

uint64_t ruby_wrapped(const struct remote *remote, uint64_t value, const char *type)
{
    if (!same_string(ruby_wrapped_type(remote, value, (char[RUBY_TYPE_NAME_SIZE]){0}), type))
        return 0;
    return wrapping_of(remote, value) == TYPED ? remote_get(remote, value, DATA_POINTER)
                                               : remote_address(remote, value, DATA_POINTER);
}

uint64_t ruby_name_of_id(const struct remote *remote, uint64_t symbols, uint64_t id)
{
    uint64_t serial = id < FIRST_FLAGGED_ID ? id : id >> ID_FLAG_BITS;
    uint64_t chunk = ruby_item(remote, remote_word(remote, symbols), serial / IDS_IN_A_CHUNK);
    return ruby_item(remote, chunk, serial % IDS_IN_A_CHUNK * 2);
}

static struct address_range data_of(const struct module *module)
{
    struct address_range data = {0};
    for (size_t i = 0; i < module->file->segment_count; i++) {
        const Elf64_Phdr *segment = &module->file->segments[i];
        uint64_t end = module->bias + segment->p_vaddr + segment->p_filesz;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            data = (struct address_range){end - MIN(segment->p_filesz, LARGEST_DATA_SECTION), end};
    }
    return data;
}

/* No build exports it. It is {last ID, hash table, array}, among the last of the initialised data.
 */
uint64_t ruby_find_symbols(const struct remote *remote, struct module *module)
{
    struct address_range data = {0};
    IN_MODULE (module, GUARD_FILE)
        data = data_of(module);
    struct arena arena = {0};
    uint64_t found = 0, word = sizeof(found);
    for (uint64_t at = (data.end & -word) - word; !found && at - data.start < data.end - data.start;
         at -= word) {
        uint64_t last_id = remote_word(remote, at - 2 * word);
        if (last_id > FIRST_FLAGGED_ID && last_id <= UINT32_MAX &&
            !module_holds(module, remote_word(remote, at)) &&
            same_string(ruby_string(remote, ruby_name_of_id(remote, at, '+'), &arena), "+"))
            found = at;
    }
    arena_free(&arena);
    return found;
}
