#include "runtimes/go/layout.h"

#include "base/text.h"
#include "modules/layout.h"
#include "runtimes/go/pclntab.h"

#define LONGEST_FUNCTION (16 * KIB)
#define MOST_FIELDS 256
#define MOST_GOROUTINES (64 * MIB)
#define LONGEST_WORD 64
#define STATUS_BEING_SCANNED 0x1000U

/* In a type's reflection record. */
#define KIND_AT 23
#define KIND_MASK 31
#define KIND_STRUCT 25
#define ELEMENT_AT 48
#define FIELDS_AT 56

struct field {
    uint64_t name, type, offset;
};

struct struct_type {
    size_t count;
    struct field fields[MOST_FIELDS];
    char names[MOST_FIELDS][LONGEST_WORD];
};

struct references {
    VECTOR(uint64_t) addresses;
};

/* Adds the data that a function of the runtime refers to. Symbols may be stripped; this is not. */
static void add_references(const struct go_image *image, const char *name, struct references *to)
{
    struct go_function function;
    if (!go_function_named(image, name, &function))
        return;
    AUTO_FREE uint8_t *bytes = xmalloc(LONGEST_FUNCTION);
    size_t size = MIN(function.end - function.entry, LONGEST_FUNCTION);
    struct span code = {function.entry, module_read(image->module, function.entry, bytes, size),
                        bytes};
    struct instruction instruction;
    for (uint64_t at = code.start; image->module->arch->decode(code, at, &instruction);
         at += instruction.length)
        if (instruction.referenced)
            vector_push(&to->addresses, instruction.referenced);
}

static bool refers_to(const struct references *references, uint64_t address)
{
    VECTOR_EACH (each, &references->addresses)
        if (*each == address)
            return true;
    return false;
}

static bool read_struct_type(struct memory *live, uint64_t address, struct struct_type *type)
{
    uint8_t kind;
    struct go_slice fields;
    if (!memory_read(live, address + KIND_AT, &kind, 1) || (kind & KIND_MASK) != KIND_STRUCT ||
        !memory_read(live, address + FIELDS_AT, &fields, sizeof(fields)) ||
        fields.count > MOST_FIELDS ||
        !memory_read(live, fields.items, type->fields, fields.count * sizeof(struct field)))
        return false;
    type->count = fields.count;
    for (size_t i = 0; i < type->count; i++) {
        uint8_t name[2 + LONGEST_WORD] = {0}; /* flags, the length, and the characters */
        live->read(live, type->fields[i].name, name, sizeof(name));
        size_t length = name[1] < LONGEST_WORD ? name[1] : 0;
        memcpy(type->names[i], name + 2, length);
        type->names[i][length] = '\0';
    }
    /* Go 1.18 keeps a flag in an offset's low bit, so the second field seems twice as far out. */
    bool is_doubled = false;
    uint64_t first_size;
    if (type->count > 1 && memory_read_u64(live, type->fields[0].type, &first_size))
        is_doubled = type->fields[1].offset == 2 * first_size;
    for (size_t i = 0; is_doubled && i < type->count; i++)
        type->fields[i].offset /= 2;
    return true;
}

static const struct field *field_named(const struct struct_type *type, const char *name)
{
    for (size_t i = 0; i < type->count; i++)
        if (same_string(type->names[i], name))
            return &type->fields[i];
    return NULL;
}

/* Finds a field of a struct that lies at `base` in a record, and makes `size` cover it. */
static bool take_offset(const struct struct_type *type, const char *name, uint64_t base,
                        uint32_t *offset, uint32_t *size)
{
    const size_t widest_field = 16;
    const struct field *field = field_named(type, name);
    if (!field || base > GO_LARGEST_RECORD || field->offset > GO_LARGEST_RECORD ||
        base + field->offset + widest_field > GO_LARGEST_RECORD)
        return false;
    *offset = (uint32_t)(base + field->offset);
    *size = MAX(*size, *offset + widest_field);
    return true;
}

static bool read_offsets(struct memory *live, uint64_t g_type, struct go_layout *layout)
{
    AUTO_FREE struct struct_type *type = xmalloc(sizeof(*type));
    uint32_t *size = &layout->g.size, context_at;
    if (!read_struct_type(live, g_type, type) ||
        !take_offset(type, "goid", 0, &layout->g.id, size) ||
        !take_offset(type, "stack", 0, &layout->g.stack, size) ||
        !take_offset(type, "m", 0, &layout->g.machine, size) ||
        !take_offset(type, "sched", 0, &context_at, size) ||
        !take_offset(type, "syscallsp", 0, &layout->g.syscall_sp, size) ||
        !take_offset(type, "syscallpc", 0, &layout->g.syscall_pc, size) ||
        !take_offset(type, "atomicstatus", 0, &layout->g.status, size) ||
        !take_offset(type, "waitreason", 0, &layout->g.wait_reason, size) ||
        !take_offset(type, "lockedm", 0, &layout->g.locked_machine, size) ||
        !take_offset(type, "gopc", 0, &layout->g.created_at, size) ||
        !take_offset(type, "startpc", 0, &layout->g.start_pc, size))
        return false;

    uint64_t context_type = field_named(type, "sched")->type, machine_type;
    return memory_read_u64(live, field_named(type, "m")->type + ELEMENT_AT, &machine_type) &&
           read_struct_type(live, context_type, type) &&
           take_offset(type, "sp", context_at, &layout->g.sp, size) &&
           take_offset(type, "pc", context_at, &layout->g.pc, size) &&
           read_struct_type(live, machine_type, type) &&
           take_offset(type, "procid", 0, &layout->m.tid, &layout->m.size) &&
           take_offset(type, "curg", 0, &layout->m.current, &layout->m.size);
}

/* malg allocates a g, for which it needs the type. */
static bool find_offsets(struct memory *live, const struct go_image *image,
                         struct go_layout *layout)
{
    AUTO_VECTOR struct references references = {0};
    add_references(image, "runtime.malg", &references);
    VECTOR_EACH (address, &references.addresses)
        if (read_offsets(live, *address, layout))
            return true;
    return false;
}

bool go_read_list(const struct go_layout *layout, struct memory *memory, struct go_slice *list)
{
    return memory_read(memory, layout->all_goroutines, list, sizeof(*list)) &&
           list->count <= MOST_GOROUTINES;
}

/* allgadd appends to the list, and so refers to all three of its words. */
static bool find_list(struct memory *live, const struct go_image *image, struct go_layout *layout)
{
    AUTO_VECTOR struct references references = {0};
    add_references(image, "runtime.allgadd", &references);
    VECTOR_EACH (address, &references.addresses) {
        struct go_slice list;
        uint64_t first;
        layout->all_goroutines = *address;
        if (refers_to(&references, *address + offsetof(struct go_slice, count)) &&
            refers_to(&references, *address + offsetof(struct go_slice, capacity)) &&
            go_read_list(layout, live, &list) && list.capacity <= 2 * MOST_GOROUTINES &&
            (!list.count || memory_read_u64(live, list.items, &first)))
            return true;
    }
    return false;
}

static bool read_wait_reason(struct memory *live, uint64_t table, uint8_t reason,
                             char words[LONGEST_WORD])
{
    struct {
        uint64_t bytes, length;
    } string;
    if (!table || !memory_read(live, table + reason * sizeof(string), &string, sizeof(string)) ||
        !string.length || string.length >= LONGEST_WORD ||
        !memory_read(live, string.bytes, words, string.length))
        return false;
    words[string.length] = '\0';
    return true;
}

static uint64_t find_wait_reasons(struct memory *live, const struct go_image *image)
{
    AUTO_VECTOR struct references references = {0};
    add_references(image, "runtime.goroutineheader", &references);
    for (int attempt = 0; attempt < 2; attempt++) {
        char words[LONGEST_WORD];
        VECTOR_EACH (address, &references.addresses)
            if (read_wait_reason(live, *address, 1, words) &&
                same_string(words, "GC assist marking"))
                return *address;
        /* Where it was not inlined. */
        if (!attempt)
            add_references(image, "runtime.waitReason.String", &references);
    }
    return 0;
}

const char *go_layout_find(const struct runtime_context *context, const struct go_image *image,
                           struct go_layout *layout)
{
    struct memory *live = &context->target->memory;
    *layout = (struct go_layout){.module = image->module};
    if (!find_offsets(live, image, layout))
        return "the layout of a goroutine";
    if (!find_list(live, image, layout))
        return "the list of goroutines";
    layout->wait_reasons = find_wait_reasons(live, image);
    return NULL;
}

const char *go_wait_reason(const struct go_layout *layout, struct memory *live, uint8_t reason,
                           struct arena *arena)
{
    char words[LONGEST_WORD];
    bool known = read_wait_reason(live, layout->wait_reasons, reason, words);
    return known ? arena_strdup(arena, words) : NULL;
}

bool go_decode(const struct go_layout *layout, const uint8_t *bytes, struct goroutine *goroutine)
{
    struct span record = {.size = layout->g.size, .bytes = bytes};
    bool in_syscall = layout_word(record, layout->g.syscall_sp);
    *goroutine = (struct goroutine){
        .id = layout_word(record, layout->g.id),
        .status = (uint32_t)layout_word(record, layout->g.status) & ~STATUS_BEING_SCANNED,
        .wait_reason = bytes[layout->g.wait_reason],
        .stack_low = layout_word(record, layout->g.stack),
        .stack_high = layout_word(record, layout->g.stack + sizeof(uint64_t)),
        .sp = layout_word(record, in_syscall ? layout->g.syscall_sp : layout->g.sp),
        .pc = layout_word(record, in_syscall ? layout->g.syscall_pc : layout->g.pc),
        .machine = layout_word(record, layout->g.machine),
        .locked_machine = layout_word(record, layout->g.locked_machine),
        .created_at = layout_word(record, layout->g.created_at),
        .start_pc = layout_word(record, layout->g.start_pc),
    };
    if (!go_on_stack(goroutine, goroutine->sp))
        goroutine->sp = 0;
    enum go_status status = goroutine->status;
    return status != GO_IDLE && status != GO_DEAD && status != GO_DEAD_EXTRA;
}
