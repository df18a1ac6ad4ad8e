#include "report/group/ranges.h"

#include <ctype.h>

#define MAX_DIGITS 18

void name_set_add_whole(struct name_set *set, const char *name)
{
    if (name)
        vector_push(&set->names, (struct numbered_name){.name = name, .prefix = strlen(name)});
}

void name_set_add(struct name_set *set, const char *name)
{
    if (!name)
        return;
    /* The last number counts, but not one in a host's domain. An IP address has no domain. */
    size_t end = isdigit((unsigned char)name[0]) ? strlen(name) : strcspn(name, ".");
    while (end && !isdigit((unsigned char)name[end - 1]))
        end--;
    size_t start = end;
    while (start && isdigit((unsigned char)name[start - 1]))
        start--;
    if (start == end || end - start > MAX_DIGITS)
        name_set_add_whole(set, name);
    else
        vector_push(&set->names, (struct numbered_name){name, start, end - start,
                                                        strtoull(name + start, NULL, 10)});
}

static const char *suffix_of(const struct numbered_name *name)
{
    return name->name + name->prefix + name->digits;
}

/* 0 for names that differ in their number alone. */
static int compare_families(const struct numbered_name *left, const struct numbered_name *right)
{
    int order = strncmp(left->name, right->name, MIN(left->prefix, right->prefix));
    order = order ? order : compare_u64(left->prefix, right->prefix);
    order = order ? order : compare_u64(left->digits > 0, right->digits > 0);
    return order ? order : strcmp(suffix_of(left), suffix_of(right));
}

static int compare_names(const void *left_item, const void *right_item)
{
    const struct numbered_name *left = left_item, *right = right_item;
    int order = compare_families(left, right);
    order = order ? order : compare_u64(left->digits, right->digits);
    return order ? order : compare_u64(left->number, right->number);
}

size_t name_set_count(struct name_set *set)
{
    vector_sort(&set->names, compare_names);
    size_t kept = 0;
    VECTOR_EACH (name, &set->names)
        if (!kept || compare_names(&set->names.items[kept - 1], name) != 0)
            set->names.items[kept++] = *name;
    return set->names.count = kept;
}

static bool is_padded(const struct numbered_name *name)
{
    return name->digits > 1 && name->name[name->prefix] == '0';
}

static bool follows(const struct numbered_name *name, const struct numbered_name *before)
{
    return name->number == before->number + 1 &&
           (name->digits == before->digits || (!is_padded(name) && !is_padded(before)));
}

static void add_number(struct text *text, const struct numbered_name *name)
{
    text_add_bytes(text, name->name + name->prefix, name->digits);
}

/* Lists names of one family while the budget of ranges lasts. Returns how many it listed. */
static size_t add_family(struct text *text, const struct numbered_name *names, size_t count,
                         size_t *budget)
{
    bool bare = !names->prefix && !*suffix_of(names);
    bool brackets = count > 1 && !bare;
    text_add_bytes(text, names->name, names->prefix);
    text_add(text, brackets ? "[" : "");
    size_t at = 0;
    for (; at < count && *budget; at++, --*budget) {
        text_add(text, !at ? "" : bare ? ", " : ",");
        add_number(text, &names[at]);
        size_t first = at;
        while (at + 1 < count && follows(&names[at + 1], &names[at]))
            at++;
        if (at > first) {
            text_add_char(text, '-');
            add_number(text, &names[at]);
        }
    }
    text_add(text, brackets ? "]" : "");
    text_add(text, suffix_of(names));
    return at;
}

void name_set_describe(struct name_set *set, struct text *text, const char *quote,
                       size_t max_ranges)
{
    size_t count = name_set_count(set), at = 0;
    const struct numbered_name *names = set->names.items;
    while (at < count && max_ranges) {
        size_t end = at + 1;
        while (end < count && compare_families(&names[at], &names[end]) == 0)
            end++;
        text_add(text, at ? ", " : "");
        text_add(text, quote);
        at += add_family(text, &names[at], end - at, &max_ranges);
        text_add(text, quote);
    }
    if (at < count) {
        text_add(text, " and ");
        text_add_count(text, count - at);
        text_add(text, " more");
    }
}

void name_set_free(struct name_set *set)
{
    vector_free(&set->names);
}
