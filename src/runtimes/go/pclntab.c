#include "runtimes/go/pclntab.h"

#include "base/text.h"

#define INLINE_INDEX_TABLE 2
#define INLINE_TREE_DATA 3
#define WRAPPED_FUNCTION_DATA 7
#define ABSENT UINT32_MAX
#define DEEPEST_INLINING 256
#define LONGEST_TABLE (4 * MIB)
#define LONGEST_PATH 4096

struct index_entry {
    uint32_t entry;
    uint32_t record;
};

/* Then, from Go 1.20 on, its first line; then struct record_end. */
struct record_start {
    uint32_t entry, name, argument_size, defer_return;
    uint32_t sp_table, file_table, line_table, table_count, unit;
};

struct record_end {
    uint8_t id, flags, padding, data_count;
};

static bool read_bytes(const struct go_image *image, uint64_t address, void *buffer, size_t size)
{
    return module_read(image->module, address, buffer, size) == size;
}

static bool read_element(const struct go_image *image, uint64_t array, uint64_t index,
                         uint32_t *value)
{
    return read_bytes(image, array + index * sizeof(*value), value, sizeof(*value));
}

/* Cut to fit. False unless a string starts there, which a wrong offset rarely meets. */
static bool read_string(const struct go_image *image, uint64_t table, uint32_t offset, char *buffer,
                        size_t size)
{
    char before = '\0';
    if (offset && (!read_bytes(image, table + offset - 1, &before, 1) || before))
        return false;
    buffer[module_read(image->module, table + offset, buffer, size - 1)] = '\0';
    return buffer[0];
}

static bool read_function(const struct go_image *image, uint64_t index,
                          struct go_function *function)
{
    struct index_entry entry;
    uint32_t next_entry;
    struct record_start start;
    struct record_end end;
    if (!read_bytes(image, image->functions + index * sizeof(entry), &entry, sizeof(entry)) ||
        !read_element(image, image->functions, 2 * (index + 1), &next_entry))
        return false;
    uint64_t record = image->functions + entry.record;
    uint64_t end_at = record + sizeof(start) + (image->version == PCLNTAB_1_18 ? 0 : 4);
    if (!read_bytes(image, record, &start, sizeof(start)) || start.entry != entry.entry ||
        !read_bytes(image, end_at, &end, sizeof(end)))
        return false;
    *function = (struct go_function){
        .image = image,
        .entry = image->text + entry.entry,
        .end = image->text + next_entry,
        .flags = end.flags,
        .name = start.name,
        .argument_size = (int32_t)start.argument_size,
        .sp_table = start.sp_table,
        .file_table = start.file_table,
        .line_table = start.line_table,
        .unit = start.unit,
        .extras = end_at + sizeof(end),
        .table_count = start.table_count,
        .data_count = end.data_count,
    };
    return true;
}

bool go_function_at(const struct go_image *image, uint64_t address, struct go_function *function)
{
    if (address < image->first_pc || address >= image->last_pc)
        return false;
    uint64_t low = 0, high = image->function_count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        uint32_t entry;
        if (!read_element(image, image->functions, 2 * middle, &entry))
            return false;
        if (image->text + entry <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && read_function(image, low - 1, function) && address < function->end;
}

bool go_function_name(const struct go_function *function, char name[GO_NAME_SIZE])
{
    const struct go_image *image = function->image;
    return read_string(image, image->function_names, function->name, name, GO_NAME_SIZE);
}

struct window {
    uint64_t start;
    size_t size;
    uint8_t bytes[4096];
};

static const uint8_t *look_through(struct window *window, const struct go_image *image,
                                   uint64_t address, size_t size)
{
    if (address < window->start || address - window->start + size > window->size) {
        window->start = address;
        window->size = module_read(image->module, address, window->bytes, sizeof(window->bytes));
    }
    return address - window->start + size <= window->size
               ? window->bytes + (address - window->start)
               : NULL;
}

bool go_function_named(const struct go_image *image, const char *name, struct go_function *function)
{
    // Each read has a cost of its own, and the records of neighbours are close together.
    struct index_entry entries[64];
    struct window records = {0}, names = {0};
    size_t size = strlen(name) + 1;
    for (uint64_t i = 0; i < image->function_count; i++) {
        size_t at = i % ARRAY_SIZE(entries);
        if (!at &&
            !read_bytes(image, image->functions + i * sizeof(*entries), entries,
                        MIN(ARRAY_SIZE(entries), image->function_count - i) * sizeof(*entries)))
            break;
        struct record_start start;
        const uint8_t *bytes =
            look_through(&records, image, image->functions + entries[at].record, sizeof(start));
        if (!bytes)
            break;
        memcpy(&start, bytes, sizeof(start));
        bytes = look_through(&names, image, image->function_names + start.name, size);
        if (bytes && memcmp(bytes, name, size) == 0)
            return read_function(image, i, function);
    }
    return false;
}

struct table_reader {
    struct module *module;
    uint64_t next; /* the address after the buffer's bytes */
    uint64_t limit;
    size_t used, size;
    uint8_t buffer[256];
};

static bool read_varint(struct table_reader *reader, uint32_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 32; shift += 7) {
        if (reader->used == reader->size) {
            reader->used = 0;
            reader->size =
                module_read(reader->module, reader->next, reader->buffer, sizeof(reader->buffer));
            reader->next += reader->size;
            if (!reader->size || reader->next > reader->limit)
                return false;
        }
        uint8_t byte = reader->buffer[reader->used++];
        *value |= (uint32_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return true;
    }
    return false;
}

/* A table is pairs: a change of the value, with its sign in the low bit, and how far it holds. */
static bool value_at(const struct go_function *function, uint32_t table, uint64_t address,
                     int32_t *result)
{
    const struct go_image *image = function->image;
    uint64_t start = image->pc_values + table, pc = function->entry;
    struct table_reader reader = {image->module, start, start + LONGEST_TABLE};
    uint32_t value = UINT32_MAX, change, length;
    while (table && read_varint(&reader, &change) && (change || pc == function->entry) &&
           read_varint(&reader, &length)) {
        value += change & 1 ? ~(change >> 1) : change >> 1;
        pc += (uint64_t)length * image->pc_quantum;
        if (address < pc) {
            *result = (int32_t)value;
            return *result >= 0;
        }
    }
    return false;
}

bool go_frame_size(const struct go_function *function, uint64_t address, int32_t *size)
{
    return value_at(function, function->sp_table, address, size);
}

bool go_function_data(const struct go_function *function, unsigned number, uint64_t *address)
{
    uint32_t offset;
    if (number >= function->data_count ||
        !read_element(function->image, function->extras, (uint64_t)function->table_count + number,
                      &offset))
        return false;
    *address = function->image->function_data + offset;
    return offset != ABSENT && function->image->function_data;
}

uint64_t go_wrapped_function(const struct go_function *function)
{
    uint64_t data;
    uint32_t offset;
    bool is_wrapper = go_function_data(function, WRAPPED_FUNCTION_DATA, &data) &&
                      read_element(function->image, data, 0, &offset);
    return is_wrapper ? function->image->text + offset : function->entry;
}

static struct code_name place_at(const struct go_function *function, uint64_t address,
                                 struct arena *arena)
{
    const struct go_image *image = function->image;
    int32_t file, line;
    uint32_t offset;
    char path[LONGEST_PATH];
    if (!value_at(function, function->file_table, address, &file) ||
        !value_at(function, function->line_table, address, &line) ||
        !read_element(image, image->unit_files, (uint64_t)function->unit + file, &offset) ||
        offset == ABSENT || !read_string(image, image->file_names, offset, path, sizeof(path)))
        return (struct code_name){0};
    return (struct code_name){
        .file = arena_strdup(arena, path),
        .line = (unsigned)line,
        .plumbing = same_string(path, "<autogenerated>"),
    };
}

bool go_table_value(const struct go_function *function, unsigned number, uint64_t address,
                    int32_t *value)
{
    uint32_t table;
    return number < function->table_count &&
           read_element(function->image, function->extras, number, &table) &&
           value_at(function, table, address, value);
}

/* An inlined call's name, and an address that has the place of the call. */
static bool read_inlined_call(const struct go_function *function, int32_t index,
                              char name[GO_NAME_SIZE], uint64_t *call_address)
{
    const struct go_image *image = function->image;
    bool is_old = image->version == PCLNTAB_1_18;
    uint64_t tree, name_at = is_old ? 5 * (uint64_t)index + 3 : 4 * (uint64_t)index + 1;
    uint32_t name_offset, call_offset;
    if (!go_function_data(function, INLINE_TREE_DATA, &tree) ||
        !read_element(image, tree, name_at, &name_offset) ||
        !read_element(image, tree, name_at + 1, &call_offset))
        return false;
    *call_address = function->entry + call_offset;
    return *call_address < function->end &&
           read_string(image, image->function_names, name_offset, name, GO_NAME_SIZE);
}

bool go_names_at(const struct go_function *function, uint64_t address, struct code_names *names)
{
    char own_name[GO_NAME_SIZE], name[GO_NAME_SIZE];
    int32_t size, index;
    if (!go_frame_size(function, address, &size) || !go_function_name(function, own_name))
        return false;
    struct code_name place = place_at(function, address, names->arena);
    for (unsigned depth = 0; go_table_value(function, INLINE_INDEX_TABLE, address, &index);
         depth++) {
        if (depth == DEEPEST_INLINING || !read_inlined_call(function, index, name, &address)) {
            /* The place is in a function that has no name for us. */
            place = (struct code_name){0};
            break;
        }
        place.function = arena_strdup(names->arena, name);
        vector_push(&names->chain, place);
        place = place_at(function, address, names->arena);
    }
    place.function = arena_strdup(names->arena, own_name);
    vector_push(&names->chain, place);
    return true;
}

/* The runtime has wrappers of its own, and the data of each must lead to the start of a function.
 */
static bool leads_to_functions(const struct go_image *image, const struct go_function *wrappers,
                               size_t count)
{
    for (const struct go_function *wrapper = wrappers; wrapper < wrappers + count; wrapper++) {
        struct go_function wrapped;
        uint64_t entry = go_wrapped_function(wrapper);
        if (entry == wrapper->entry || entry == image->text ||
            !go_function_at(image, entry, &wrapped) || wrapped.entry != entry)
            return false;
    }
    return true;
}

bool go_settle_function_data(struct go_image *image)
{
    enum { ENOUGH = 3, MOST_SEARCHED = 4096 };
    struct go_function wrappers[ENOUGH], function = {.end = image->first_pc};
    size_t count = 0;
    uint64_t expected = image->function_data, data;
    image->function_data = 1;
    for (size_t i = 0;
         i < MOST_SEARCHED && count < ENOUGH && go_function_at(image, function.end, &function); i++)
        if (go_function_data(&function, WRAPPED_FUNCTION_DATA, &data))
            wrappers[count++] = function;
    image->function_data = expected;
    for (size_t i = 0; !leads_to_functions(image, wrappers, count); i++) {
        image->function_data = i < GO_DATA_CANDIDATES ? image->function_data_candidates[i] : 0;
        if (i == GO_DATA_CANDIDATES)
            return false;
    }
    return true;
}

struct span go_function_code(const struct go_function *function, uint8_t *buffer, size_t size)
{
    size = MIN(function->end - function->entry, size);
    return (struct span){function->entry,
                         module_read(function->image->module, function->entry, buffer, size),
                         buffer};
}
