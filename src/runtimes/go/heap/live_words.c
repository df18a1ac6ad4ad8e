#include "runtimes/go/heap/live_words.h"

#include "base/text.h"

#define WORD sizeof(uint64_t)
#define MAP_INDEX_TABLE 1
#define LONGEST_STACK GIB
#define MOST_SLOTS MIB
#define MOST_DEFERS 100000

enum { ARGUMENTS_DATA, LOCALS_DATA, OBJECTS_DATA };

struct slots {
    const uint8_t *bits;
    uint32_t count;
};

/* A variable whose address is taken. It is in use only while a live pointer leads to it. */
struct stack_object {
    int32_t offset; /* below the locals' end if negative, and else among the arguments */
    int32_t size;
    int32_t unused[2];
};

struct frame_map {
    bool is_known, is_outermost;
    uint32_t size;
    struct slots arguments, locals;
    const struct stack_object *objects;
    uint64_t object_count;
};

static bool read_slots(struct go_stack_reader *reader, const struct go_function *function,
                       unsigned data, int32_t index, struct slots *slots)
{
    struct module *module = function->image->module;
    struct {
        int32_t maps, slots;
    } header;
    uint64_t address;
    if (!go_function_data(function, data, &address) ||
        module_read(module, address, &header, sizeof(header)) != sizeof(header) ||
        (uint32_t)header.slots > MOST_SLOTS || (header.slots && index >= header.maps))
        return false;
    size_t size = ((size_t)header.slots + 7) / 8;
    uint8_t *bits = arena_alloc(&reader->arena, size + 1);
    *slots = (struct slots){bits, (uint32_t)header.slots};
    return module_read(module, address + sizeof(header) + (size_t)index * size, bits, size) == size;
}

static bool read_objects(struct go_stack_reader *reader, const struct go_function *function,
                         struct frame_map *map)
{
    struct module *module = function->image->module;
    uint64_t address;
    if (!go_function_data(function, OBJECTS_DATA, &address))
        return true;
    if (module_read(module, address, &map->object_count, WORD) != WORD ||
        map->object_count > MOST_SLOTS)
        return false;
    size_t size = map->object_count * sizeof(*map->objects);
    void *objects = arena_alloc(&reader->arena, size + 1);
    map->objects = objects;
    return module_read(module, address + WORD, objects, size) == size;
}

static struct frame_map read_map(struct go_stack_reader *reader, uint64_t pc)
{
    struct go_function function;
    struct frame_map map = {0};
    char name[GO_NAME_SIZE];
    int32_t size, index;
    // What a signal has interrupted stands at no call, and so has no map.
    if (!go_code_function_at(reader->code, pc - 1, &function) || !function.image->function_data ||
        !go_frame_size(&function, pc - 1, &size) || !go_function_name(&function, name) ||
        string_matches(name,
                       LIST("runtime.asyncPreempt*", "runtime.sigpanic*", "runtime.debugCall*")))
        return map;
    index = go_table_value(&function, MAP_INDEX_TABLE, pc - 1, &index) ? index : 0;
    map.size = (uint32_t)size;
    map.is_outermost = function.flags & GO_TOP_FRAME;
    map.is_known =
        map.is_outermost ||
        (size + (int32_t)reader->code->arch->call_pushes > 0 && !(function.flags & GO_WRITES_SP) &&
         (!function.argument_size ||
          read_slots(reader, &function, ARGUMENTS_DATA, index, &map.arguments)) &&
         (map.size <= reader->code->abi->largest_bare_frame ||
          read_slots(reader, &function, LOCALS_DATA, index, &map.locals)) &&
         read_objects(reader, &function, &map));
    return map;
}

static const struct frame_map *map_at(struct go_stack_reader *reader, uint64_t pc)
{
    const struct frame_map *known = hash_map_pointer(&reader->maps, pc);
    if (!known) {
        struct frame_map map = read_map(reader, pc);
        known = arena_copy(&reader->arena, &map, sizeof(map));
        hash_map_put(&reader->maps, pc, (uintptr_t)known);
    }
    return known;
}

static void add_slots(struct go_stack_reader *reader, struct span stack, uint64_t first,
                      struct slots slots)
{
    for (uint64_t i = 0; i < slots.count; i++)
        if (slots.bits[i / 8] >> i % 8 & 1)
            vector_push(&reader->words, record_word(stack, first + i * WORD - stack.start));
}

static bool add_frames(struct go_stack_reader *reader, struct span stack, uint64_t pc)
{
    for (uint64_t sp = stack.start; sp < stack.start + stack.size;) {
        const struct frame_map *map = map_at(reader, pc);
        if (!map->is_known || map->is_outermost)
            return map->is_known;
        // Between the locals and the arguments lie a frame pointer and a return address.
        uint64_t locals_end = sp + map->size - (map->size ? WORD : 0);
        uint64_t arguments = sp + map->size + WORD;
        add_slots(reader, stack, locals_end - map->locals.count * WORD, map->locals);
        add_slots(reader, stack, arguments, map->arguments);
        for (const struct stack_object *object = map->objects;
             object && object < map->objects + map->object_count; object++) {
            uint64_t start =
                (object->offset < 0 ? locals_end : arguments) + (uint64_t)(int64_t)object->offset;
            vector_push(&reader->objects,
                        (struct address_range){start, start + (uint32_t)object->size});
        }
        pc = record_word(stack, sp + (uint64_t)go_return_address_at(reader->code, map->size) -
                                    stack.start);
        sp += map->size + reader->code->arch->call_pushes;
    }
    return false;
}

/* A deferred call's record may be on the stack, where only the goroutine's own record leads to it.
 */
static void add_record(struct go_stack_reader *reader, struct memory *memory, struct span record)
{
    const struct layout *fields = &reader->layout->fields;
    struct remote remote = {fields, memory};
    uint64_t defer = record_get(fields, record, G_DEFERS);
    vector_push(&reader->words, record_get(fields, record, G_PANIC));
    for (size_t count = 0; defer && count < MOST_DEFERS; count++) {
        vector_push(&reader->words, defer);
        vector_push(&reader->words, remote_get(&remote, defer, DEFER_FUNCTION));
        defer = remote_get(&remote, defer, DEFER_NEXT);
    }
}

static void add_objects_in_use(struct go_stack_reader *reader, struct span stack)
{
    vector_sort_by(&reader->objects, .start);
    for (size_t i = 0; i < reader->words.count; i++) {
        uint64_t pointer = reader->words.items[i];
        struct address_range *object = pointer - stack.start < stack.size
                                           ? vector_floor(&reader->objects, .start, pointer)
                                           : NULL;
        if (!object || pointer >= object->end)
            continue;
        for (uint64_t at = object->start; at < MIN(object->end, stack.start + stack.size);
             at += WORD)
            vector_push(&reader->words, record_word(stack, at - stack.start));
        object->end = object->start;
    }
}

bool go_read_live_words(struct go_stack_reader *reader, struct memory *memory,
                        const struct goroutine *goroutine, uint64_t lowest)
{
    bool is_at_call =
        goroutine->stack.sp && (goroutine->status == GO_WAITING || goroutine->status == GO_LEAKED ||
                                goroutine->status == GO_SYSCALL);
    uint64_t start = align_down(is_at_call ? goroutine->stack.sp : lowest, WORD);
    uint64_t size = goroutine->stack.extent.end - start;
    reader->words.count = reader->objects.count = 0;
    if (size > LONGEST_STACK)
        return false;
    vector_reserve(&reader->stack, size / WORD + 1);
    struct span stack = {start, size, (const uint8_t *)reader->stack.items};
    if (!memory_read(memory, start, reader->stack.items, size))
        return false;
    if (is_at_call && add_frames(reader, stack, goroutine->stack.pc)) {
        add_record(reader, memory, goroutine->record);
        add_objects_in_use(reader, stack);
        return true;
    }
    for (size_t i = 0; i < size / WORD; i++)
        vector_push(&reader->words, reader->stack.items[i]);
    return true;
}

void go_stack_reader_free(struct go_stack_reader *reader)
{
    hash_map_free(&reader->maps);
    arena_free(&reader->arena);
    vector_free(&reader->words);
    vector_free(&reader->stack);
    vector_free(&reader->objects);
}
