#include "format/read/node.h"

#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>

#define MAX_ADDRESS_DIGITS 16

static void add_path(struct text *path, const struct node *node)
{
    if (!node->parent)
        return;
    add_path(path, node->parent);
    if (node->key)
        text_printf(path, "%s%s", path->length ? "." : "", node->key);
    else
        text_printf(path, "[%zu]", node->index);
}

static void fail_at(const struct node *node, const char *what)
{
    if (*node->error)
        return;
    AUTO_TEXT struct text path = {0};
    add_path(&path, node);
    *node->error =
        error_new(ERROR_FAILED, "the report is damaged: %s %s", text_string(&path), what);
}

void field_fail(const struct node *node, const char *key, const char *what)
{
    fail_at(&(struct node){.parent = node, .key = key, .error = node->error}, what);
}

bool field_present(const struct node *node, const char *key)
{
    return json_object_object_get(node->value, key) != NULL;
}

void field_require(const struct node *node, const char *key)
{
    if (!field_present(node, key))
        field_fail(node, key, "is missing");
}

static struct json_object *typed(const struct node *node, const char *key, enum json_type type,
                                 const char *otherwise)
{
    struct json_object *value = json_object_object_get(node->value, key);
    if (!value || json_object_is_type(value, type))
        return value;
    field_fail(node, key, otherwise);
    return NULL;
}

const char *field_borrow_string(const struct node *node, const char *key)
{
    return json_object_get_string(typed(node, key, json_type_string, "is not a string"));
}

bool field_bool(const struct node *node, const char *key, bool unknown)
{
    struct json_object *value = typed(node, key, json_type_boolean, "is neither true nor false");
    return value ? json_object_get_boolean(value) : unknown;
}

uint64_t field_number(const struct node *node, const char *key, uint64_t largest)
{
    struct json_object *value = json_object_object_get(node->value, key);
    if (!value)
        return 0;
    if (json_object_is_type(value, json_type_int) && json_object_get_int64(value) >= 0 &&
        json_object_get_uint64(value) <= largest)
        return json_object_get_uint64(value);
    /* Tools that keep every number as a double write 1e+17, or 5.0. */
    double real = json_object_is_type(value, json_type_double) ? json_object_get_double(value) : -1;
    if (real >= 0 && real < 0x1p63 && (double)(uint64_t)real == real && (uint64_t)real <= largest)
        return (uint64_t)real;
    field_fail(node, key, "is not a whole number, or is out of range");
    return 0;
}

uint64_t field_percent(const struct node *node, const char *key)
{
    struct json_object *value = json_object_object_get(node->value, key);
    bool is_number =
        json_object_is_type(value, json_type_double) || json_object_is_type(value, json_type_int);
    double share = is_number ? json_object_get_double(value) : -1;
    if (share >= 0 && share <= 1)
        return (uint64_t)lround(100 * share);
    if (value)
        field_fail(node, key, "is not a number from 0 to 1");
    return 0;
}

uint64_t field_address(const struct node *node, const char *key)
{
    const char *string = field_borrow_string(node, key);
    if (!string)
        return 0;
    size_t digits = starts_with(string, "0x") ? strspn(string + 2, "0123456789abcdefABCDEF") : 0;
    if (digits && digits <= MAX_ADDRESS_DIGITS && !string[2 + digits])
        return strtoull(string, NULL, 16);
    field_fail(node, key, "is not an address such as 0x11c9");
    return 0;
}

int64_t field_time(const struct node *node, const char *key)
{
    const char *at = field_borrow_string(node, key);
    if (!at)
        return 0;
    struct tm parts = {0};
    int64_t fraction = 0;
    at = strptime(at, "%Y-%m-%d", &parts);
    at = at && (*at == 'T' || *at == ' ') ? strptime(at + 1, "%H:%M:%S", &parts) : NULL;
    if (at && *at == '.')
        for (int64_t unit = SECOND / 10; isdigit((unsigned char)*++at); unit /= 10)
            fraction += (*at - '0') * unit;
    at = at ? strptime(at, "%z", &parts) : NULL;
    int64_t seconds = -parts.tm_gmtoff;
    seconds += timegm(&parts);
    if (at && !*at && seconds >= 0 && seconds < INT64_MAX / SECOND)
        return seconds * SECOND + fraction;
    field_fail(node, key, "is not a time such as 2026-12-25T11:15:35.120Z");
    return 0;
}

int field_index(const struct node *node, const char *key, size_t count)
{
    if (!field_present(node, key))
        return -1;
    uint64_t index = field_number(node, key, INT32_MAX);
    if (index < count)
        return (int)index;
    field_fail(node, key, "refers to an entry that is not there");
    return -1;
}

int field_choice(const struct node *node, const char *key, const char *const *names, int unknown)
{
    const char *string = field_borrow_string(node, key);
    for (int i = 0; names[i]; i++)
        if (same_string(string, names[i]))
            return i;
    return unknown;
}

struct node field_object(const struct node *node, const char *key)
{
    struct json_object *value = typed(node, key, json_type_object, "is not an object");
    return (struct node){value, node, key, 0, node->arena, node->error};
}

struct node field_array(const struct node *node, const char *key)
{
    struct json_object *value = typed(node, key, json_type_array, "is not an array");
    return (struct node){value, node, key, 0, node->arena, node->error};
}

size_t array_length(const struct node *array)
{
    return array->value ? json_object_array_length(array->value) : 0;
}

static struct node element_of(const struct node *array, size_t index)
{
    struct json_object *value = json_object_array_get_idx(array->value, index);
    return (struct node){value, array, NULL, index, array->arena, array->error};
}

bool array_next(const struct node *array, struct node *element)
{
    size_t index = element->parent ? element->index + 1 : 0;
    if (index >= array_length(array))
        return false;
    *element = element_of(array, index);
    if (!json_object_is_type(element->value, json_type_object))
        fail_at(element, "is not an object");
    return !*array->error;
}

const char *array_string(const struct node *array, size_t index)
{
    struct node element = element_of(array, index);
    if (json_object_is_type(element.value, json_type_string))
        return arena_strdup(array->arena, json_object_get_string(element.value));
    fail_at(&element, "is not a string");
    return "";
}
