/*
 * The report's fields as one table, in the order of the JSON. Writing, reading and redaction all
 * follow it, so a new field needs a member in report.h, a row here and an entry in the schema.
 */
#pragma once

#include "report/report.h"

enum value_type {
    VALUE_STRING,
    VALUE_BOOL,
    VALUE_NUMBER,
    VALUE_SHARE, /* hundredths, written as a fraction from 0 to 1 */
    VALUE_ADDRESS,
    VALUE_DURATION, /* nanoseconds, written in `unit` */
    VALUE_TIME,
    VALUE_CHOICE,  /* an enum, written as one of `names` */
    VALUE_INDEX,   /* into the process's array `into`, or -1 */
    VALUE_FIBER,   /* an index into the process's fibers, written as that fiber's id */
    VALUE_LINES,   /* one string, written as an array of its lines */
    VALUE_STRINGS, /* a VECTOR of strings */
    VALUE_OBJECT,  /* a record that is stored in place */
    VALUE_POINTER, /* to a record in the arena, or NULL */
    VALUE_VECTOR,  /* a VECTOR of records */
    VALUE_ARRAY,   /* a pointer to records in the arena, and then their count */
};

enum field_flag {
    NULL_IF_EMPTY = 1,
    OMIT_IF_EMPTY = 2,
    REQUIRED = 4,       /* a stored report without it is damaged */
    TRUE_IF_ABSENT = 8, /* in a stored report */
    ROUND_UP = 16,
    MALLOCED = 32,       /* a string that is not in the arena */
    KEPT_IF_PUBLIC = 64, /* redaction keeps it where the record as a whole is public */
};

/* What --redact does to a string. Each kind of secret has its own series of placeholders. */
enum secret {
    SECRET_DROPPED, /* so that a new field cannot leak by default */
    SECRET_NONE,
    SECRET_REWRITTEN, /* redact.c puts it in other words */
    SECRET_HOST,
    SECRET_BOOT,
    SECRET_PROGRAM,
    SECRET_THREAD,
    SECRET_FIBER_ID,
    SECRET_FIBER_NAME,
    SECRET_RUNTIME,
    SECRET_MODULE,
    SECRET_FUNCTION,
    SECRET_FILE,
    SECRET_OBJECT,
    SECRET_KIND,
    SECRET_COUNT,
};

struct report_field {
    const char *key;
    enum value_type type;
    uint16_t offset;
    uint16_t size;
    unsigned flags;
    enum secret secret;
    const struct record_type *record;
    const char *const *names;
    int unknown; /* the choice for a name that is not among them */
    const char *into;
    int64_t unit;
    /* Where 0 is a value too, one of these says whether there is any. */
    uint16_t known_at; /* the offset of a bool, plus 1 */
    bool (*is_known)(const void *record);
    /* For a VALUE_BOOL: the bit of the member that it is, or with `derive` that its denial is. */
    unsigned bit;
    bool (*derive)(const void *record);
};

struct record_type {
    size_t size;
    const struct report_field *fields; /* ends with a NULL key */
};

extern const struct record_type report_record, process_record, thread_record, fiber_record,
    wait_record, counters_record, place_record, stack_record, frame_record, module_record,
    finding_record, argument_record;

static inline bool value_is_list(enum value_type type)
{
    return type == VALUE_VECTOR || type == VALUE_ARRAY || type == VALUE_STRINGS;
}

/* The start of a VECTOR, and all of a VALUE_ARRAY. */
struct record_list {
    char *items;
    size_t count;
};

/* A member of any integer type, or a pointer. */
uint64_t member_get(const struct report_field *field, const void *record);
void member_set(const struct report_field *field, void *record, uint64_t value);
struct record_list member_list(const struct report_field *field, const void *record);
bool member_is_empty(const struct report_field *field, const void *record);
