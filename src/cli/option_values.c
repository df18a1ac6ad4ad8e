/* The values of options, as options.h declares them. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/options.h"

#include <errno.h>

#define DIGITS "0123456789"
#define ID_SEPARATORS ", \t\r\n"
/* Small enough that sums of a few durations and a time cannot overflow. */
#define LONGEST_DURATION (SECOND * 3600 * 24 * 365 * 10)

/* 0 if there is no such unit. */
static int64_t unit_named(const char *name)
{
    static const struct {
        const char *name;
        int64_t size;
    } units[] = {
        {"", SECOND}, {"ms", MILLISECOND}, {"s", SECOND}, {"m", 60 * SECOND}, {"h", 3600 * SECOND},
    };
    for (size_t i = 0; i < ARRAY_SIZE(units); i++)
        if (same_string(name, units[i].name))
            return units[i].size;
    return 0;
}

struct error *set_flag(void *flag, UNUSED const char *value)
{
    *(bool *)flag = true;
    return NULL;
}

struct error *set_duration(void *nanoseconds, const char *value)
{
    char *end;
    double number = strtod(value, &end);
    int64_t unit = unit_named(end);
    // strtod also takes signs, exponents, hexadecimal and "inf".
    if (end == value || end != value + strspn(value, DIGITS ".") || !unit)
        return error_new(ERROR_USAGE, "\"%s\" is not a duration; write 500ms, 30s, 5m or 1h",
                         value);
    double exact = number * (double)unit;
    if (exact < 1)
        return error_new(ERROR_USAGE, "\"%s\" is too short; it must be more than 0", value);
    if (exact > (double)LONGEST_DURATION)
        return error_new(ERROR_USAGE, "\"%s\" is too long; the limit is ten years", value);
    *(int64_t *)nanoseconds = (int64_t)(exact + 0.5);
    return NULL;
}

/* Whether the `length` bytes at `digits` are a decimal number that an int can hold. */
static bool read_number(const char *digits, size_t length, size_t *number)
{
    if (!length || strspn(digits, DIGITS) != length)
        return false;
    errno = 0;
    *number = strtoul(digits, NULL, 10);
    return !errno && *number <= INT_MAX;
}

struct error *parse_count(const char *value, size_t minimum, size_t *count)
{
    size_t number;
    if (!read_number(value, strlen(value), &number) || number < minimum)
        return error_new(ERROR_USAGE, "\"%s\" is not a whole number from %zu to %d", value, minimum,
                         INT_MAX);
    *count = number;
    return NULL;
}

struct error *set_count(void *count, const char *value)
{
    return parse_count(value, 1, count);
}

struct error *set_path(void *path, const char *value)
{
    *(const char **)path = value;
    return *value ? NULL : error_new(ERROR_USAGE, "the name is empty; give a path");
}

static void add_id(struct id_list *list, pid_t id)
{
    VECTOR_EACH (known, &list->ids)
        if (*known == id)
            return;
    vector_push(&list->ids, id);
}

struct error *add_ids(void *list, const char *value)
{
    const char *at = value + strspn(value, ID_SEPARATORS);
    if (!*at)
        return error_new(ERROR_USAGE, "the list of IDs is empty; give a number such as 4242");
    while (*at) {
        size_t length = strcspn(at, ID_SEPARATORS), id;
        if (!read_number(at, length, &id) || id == 0)
            return error_new(ERROR_USAGE,
                             "\"%.*s\" is not a process or thread ID; give a number such as 4242",
                             (int)length, at);
        add_id(list, (pid_t)id);
        at += length + strspn(at + length, ID_SEPARATORS);
    }
    return NULL;
}

struct error *parse_choice(const char *value, const char *const *choices, unsigned *index)
{
    AUTO_TEXT struct text listed = {0};
    for (unsigned i = 0; choices[i]; i++) {
        if (same_string(value, choices[i])) {
            *index = i;
            return NULL;
        }
        text_printf(&listed, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    return error_new(ERROR_USAGE, "\"%s\" is not known; choose %s", value, text_string(&listed));
}
