/* Schema 1, on one line, so that reports appended to one file are JSON Lines. */
#include "base/clock.h"
#include "base/escape.h"
#include "format/format.h"
#include "report/fields.h"

struct writer {
    struct text *out;
    const struct report_process *process;
};

/* Starts a member, or with a NULL key an element. What was written last says if a comma is due. */
static void put_key(struct text *out, const char *key)
{
    char last = out->bytes[out->length - 1];
    size_t length = key ? strlen(key) : 0;
    char *end = text_reserve(out, length + 4);
    if (last != '{' && last != '[')
        *end++ = ',';
    if (key) {
        *end++ = '"';
        end = mempcpy(end, key, length);
        *end++ = '"';
        *end++ = ':';
    }
    *end = '\0';
    out->length = end - out->bytes;
}

/* Several times faster than printf, which would be most of the cost of 100,000 fibers. */
static inline void add_digits(struct text *out, uint64_t value, unsigned base)
{
    char digits[20];
    size_t at = sizeof(digits);
    do
        digits[--at] = "0123456789abcdef"[value % base];
    while (value /= base);
    text_add_bytes(out, digits + at, sizeof(digits) - at);
}

static void add_time(struct text *out, int64_t time)
{
    time_t seconds = time / SECOND;
    struct tm parts;
    char date[40];
    strftime(date, sizeof(date), "%FT%T", gmtime_r(&seconds, &parts));
    text_printf(out, "\"%s.%03dZ\"", date, (int)(time % SECOND / MILLISECOND));
}

static void add_lines(struct text *out, const char *lines)
{
    AUTO_FREE(char) copy = xstrdup(lines);
    char *rest = NULL;
    text_add_char(out, '[');
    for (char *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        put_key(out, NULL);
        text_add_json(out, line);
    }
    text_add_char(out, ']');
}

static void add_record(struct writer *writer, const struct record_type *type, const void *record);

static void add_list(struct writer *writer, const struct report_field *field,
                     struct record_list list)
{
    text_add_char(writer->out, '[');
    for (size_t i = 0; i < list.count; i++) {
        put_key(writer->out, NULL);
        if (field->record)
            add_record(writer, field->record, list.items + i * field->record->size);
        else
            text_add_json(writer->out, ((const char **)list.items)[i]);
    }
    text_add_char(writer->out, ']');
}

static void add_scalar(struct writer *writer, const struct report_field *field, uint64_t value)
{
    struct text *out = writer->out;
    const void *pointer = (const void *)(uintptr_t)value;
    switch (field->type) {
    case VALUE_STRING:
        return text_add_json(out, pointer);
    case VALUE_BOOL:
        return text_add(out, value ? "true" : "false");
    case VALUE_SHARE:
        text_printf(out, "%g", (double)value / 100);
        break;
    case VALUE_ADDRESS:
        text_add(out, "\"0x");
        add_digits(out, value, 16);
        return text_add_char(out, '"');
    case VALUE_DURATION:
        value += field->flags & ROUND_UP ? field->unit - 1 : 0;
        return add_digits(out, value / field->unit, 10);
    case VALUE_TIME:
        return add_time(out, (int64_t)value);
    case VALUE_CHOICE:
        return text_add_json(out, field->names[value]);
    case VALUE_INDEX:
        return (int)value < 0 ? text_add(out, "null") : add_digits(out, value, 10);
    case VALUE_FIBER:
        return text_add_json(out, (int)value < 0 || !writer->process
                                      ? NULL
                                      : writer->process->fibers.items[value].id);
    case VALUE_LINES:
        return add_lines(out, pointer);
    case VALUE_POINTER:
        return pointer ? add_record(writer, field->record, pointer) : text_add(out, "null");
    default:
        return add_digits(out, value, 10);
    }
}

static void add_members(struct writer *writer, const struct record_type *type, const void *record)
{
    if (type == &process_record)
        writer->process = record;
    for (const struct report_field *field = type->fields; field->key; field++) {
        bool is_empty =
            field->flags & (OMIT_IF_EMPTY | NULL_IF_EMPTY) && member_is_empty(field, record);
        if (is_empty && field->flags & OMIT_IF_EMPTY)
            continue;
        put_key(writer->out, field->key);
        if (is_empty)
            text_add(writer->out, "null");
        else if (field->type == VALUE_OBJECT)
            add_record(writer, field->record, (const char *)record + field->offset);
        else if (value_is_list(field->type))
            add_list(writer, field, member_list(field, record));
        else
            add_scalar(writer, field, member_get(field, record));
    }
}

static void add_record(struct writer *writer, const struct record_type *type, const void *record)
{
    text_add_char(writer->out, '{');
    add_members(writer, type, record);
    text_add_char(writer->out, '}');
}

void format_json(struct text *out, const struct report *report,
                 UNUSED const struct format_options *options)
{
    struct report named = *report;
    named.tool = report_tool(report);
    text_printf(out, "{\"schema\":%d", REPORT_SCHEMA);
    add_members(&(struct writer){out}, &report_record, &named);
    text_add(out, "}\n");
}
