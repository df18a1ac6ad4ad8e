#include "format/read/records.h"

#include "report/finding_types.h"
#include "report/intern.h"

/* Far more than a walk yields, and small enough that no sum of them overflows. */
#define MAX_STACK_DEPTH (1U << 26)

struct reader {
    const struct node *process;
    struct intern_table fiber_ids;
    VECTOR(int) fiber_with_id;
};

static void check_stack(const struct node *node, const struct report_stack *stack)
{
    struct node frames = field_array(node, "frames");
    size_t count = stack->frames.count, repeat_end = 0;
    uint64_t depth = 0;
    for (struct node element = {0}; !*node->error && array_next(&frames, &element);) {
        const struct report_frame *frame = &stack->frames.items[element.index];
        if (frame->omitted > MAX_STACK_DEPTH)
            field_fail(&element, "omitted", "makes the stack deeper than any can be");
        if (!field_present(&element, "repeat"))
            continue;
        if (frame->repeat_frames < 1 || frame->repeat_times < 2)
            field_fail(&element, "repeat", "repeats nothing");
        if (element.index < repeat_end || frame->repeat_frames > count - element.index)
            field_fail(&element, "repeat", "overlaps another, or the end of the stack");
        repeat_end = element.index + frame->repeat_frames;
        depth += (uint64_t)frame->repeat_frames * frame->repeat_times;
        if (depth > MAX_STACK_DEPTH)
            field_fail(&element, "repeat", "makes the stack deeper than any can be");
    }
}

/* The rules that a row of the table cannot state. */
static void finish_record(const struct node *node, const struct record_type *type, void *record)
{
    struct wait *wait = record;
    struct report_module *module = record;
    if (type == &stack_record)
        check_stack(node, record);
    else if (type == &frame_record && !field_present(node, "via"))
        ((struct report_frame *)record)->via = VIA_CFI;
    else if (type == &wait_record && wait->class == WAIT_CLASS_UNKNOWN)
        wait->class = wait_class_of_label(wait->kind);
    else if (type == &finding_record)
        ((struct finding *)record)->kind = finding_kind_named(((struct finding *)record)->name);
    else if (type == &counters_record)
        ((struct thread_counters *)record)->known =
            field_present(node, "cpu_ns") && field_present(node, "switches");
    // It becomes a part of paths and URLs.
    else if (type == &module_record && module->build_id &&
             module->build_id[strspn(module->build_id, "0123456789abcdef")])
        field_fail(node, "build_id", "is not in lower-case hex");
}

static void enter_process(struct reader *reader, const struct node *process)
{
    reader->process = process;
    intern_table_free(&reader->fiber_ids);
    reader->fiber_ids = (struct intern_table){0};
    reader->fiber_with_id.count = 0;
    struct node fibers = field_array(process, "fibers");
    for (struct node fiber = {0}; array_next(&fibers, &fiber);) {
        const char *id = field_borrow_string(&fiber, "id");
        if (id && intern(&reader->fiber_ids, id) == reader->fiber_with_id.count)
            vector_push(&reader->fiber_with_id, (int)fiber.index);
    }
}

/* The fiber may have been taken out with jq. */
static int find_fiber(struct reader *reader, const char *id)
{
    size_t number = id ? intern(&reader->fiber_ids, id) : SIZE_MAX;
    return number < reader->fiber_with_id.count ? reader->fiber_with_id.items[number] : NO_FIBER;
}

static const char *read_string(const struct node *node, const struct report_field *field)
{
    const char *string = field_borrow_string(node, field->key);
    string = !string && field->flags & REQUIRED ? "" : string;
    return string && field->flags & MALLOCED ? xstrdup(string) : arena_strdup(node->arena, string);
}

static const char *read_lines(const struct node *node, const char *key)
{
    struct node lines = field_array(node, key);
    AUTO_TEXT struct text joined = {0};
    for (size_t i = 0; i < array_length(&lines); i++)
        text_printf(&joined, "%s\n", array_string(&lines, i));
    return lines.value ? arena_strdup(node->arena, text_string(&joined)) : NULL;
}

static void read_record(struct reader *reader, const struct node *node,
                        const struct record_type *type, void *record);

static void *read_pointed_to(struct reader *reader, const struct node *node,
                             const struct report_field *field)
{
    struct node object = field_object(node, field->key);
    void *record = object.value ? arena_alloc(node->arena, field->record->size) : NULL;
    if (record)
        read_record(reader, &object, field->record, record);
    return record;
}

static uint64_t read_scalar(struct reader *reader, const struct node *node,
                            const struct report_field *field)
{
    const char *key = field->key;
    switch (field->type) {
    case VALUE_STRING:
        return (uintptr_t)read_string(node, field);
    case VALUE_BOOL:
        return field_bool(node, key, field->flags & TRUE_IF_ABSENT);
    case VALUE_SHARE:
        return field_percent(node, key);
    case VALUE_ADDRESS:
        return field_address(node, key);
    case VALUE_DURATION:
        return field_number(node, key, INT64_MAX / field->unit / 2) * field->unit;
    case VALUE_TIME:
        return field_time(node, key);
    case VALUE_CHOICE:
        return field_choice(node, key, field->names, field->unknown);
    case VALUE_INDEX: {
        struct node array = field_array(reader->process, field->into);
        return field_index(node, key, array_length(&array));
    }
    case VALUE_FIBER:
        return find_fiber(reader, field_borrow_string(node, key));
    case VALUE_LINES:
        return (uintptr_t)read_lines(node, key);
    case VALUE_POINTER:
        return (uintptr_t)read_pointed_to(reader, node, field);
    default:
        return field_number(node, key, field->size == sizeof(int64_t) ? INT64_MAX : INT32_MAX);
    }
}

static void read_list(struct reader *reader, const struct node *node,
                      const struct report_field *field, char *member)
{
    struct node array = field_array(node, field->key);
    size_t length = array_length(&array),
           size = field->record ? field->record->size : sizeof(char *);
    if (!length)
        return;
    struct record_list list = {field->type == VALUE_ARRAY ? arena_alloc(node->arena, length * size)
                                                          : xcalloc(length, size)};
    for (; !field->record && list.count < length; list.count++)
        ((const char **)list.items)[list.count] = array_string(&array, list.count);
    for (struct node element = {0}; field->record && array_next(&array, &element);)
        read_record(reader, &element, field->record, list.items + list.count++ * size);
    memcpy(member, &list, sizeof(list));
    if (field->type != VALUE_ARRAY)
        memcpy(member + sizeof(list), &length, sizeof(length)); // the vector's capacity
}

static void read_record(struct reader *reader, const struct node *node,
                        const struct record_type *type, void *record)
{
    if (type == &process_record)
        enter_process(reader, node);
    for (const struct report_field *field = type->fields; field->key; field++) {
        char *member = (char *)record + field->offset;
        if (field->flags & REQUIRED)
            field_require(node, field->key);
        if (field->known_at)
            ((bool *)record)[field->known_at - 1] = field_present(node, field->key);
        if (field->type == VALUE_OBJECT) {
            struct node object = field_object(node, field->key);
            if (object.value)
                read_record(reader, &object, field->record, member);
        } else if (value_is_list(field->type)) {
            read_list(reader, node, field, member);
        } else {
            member_set(field, record, read_scalar(reader, node, field));
        }
    }
    finish_record(node, type, record);
}

void read_records(const struct node *root, struct report *report)
{
    struct reader reader = {0};
    read_record(&reader, root, &report_record, report);
    intern_table_free(&reader.fiber_ids);
    vector_free(&reader.fiber_with_id);
}
