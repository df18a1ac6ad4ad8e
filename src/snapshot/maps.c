#include "snapshot/maps.h"

#include "base/text.h"

#include <sys/sysmacros.h>

#define DELETED_SUFFIX " (deleted)"

struct scanner {
    const char *at;
    const char *end;
};

/* A number and the separator after it. Several times faster than sscanf, which matters here. */
static bool scan_number(struct scanner *line, unsigned base, char separator, uint64_t *value)
{
    const char *first = line->at;
    for (*value = 0; line->at < line->end; line->at++) {
        unsigned digit = (unsigned)(*line->at >= 'a' ? *line->at - 'a' + 10 : *line->at - '0');
        if (digit >= base || (digit > 9 && *line->at < 'a'))
            break;
        *value = *value * base + digit;
    }
    return line->at > first && (line->at == line->end || *line->at++ == separator);
}

static bool scan_permissions(struct scanner *line, struct mapping *mapping)
{
    if (line->end - line->at < 5)
        return false;
    mapping->readable = line->at[0] == 'r';
    mapping->writable = line->at[1] == 'w';
    mapping->executable = line->at[2] == 'x';
    mapping->shared = line->at[3] == 's';
    line->at += 5;
    return true;
}

void mapping_set_path(struct mapping *mapping, char *path)
{
    mapping->deleted = ends_with(path, DELETED_SUFFIX);
    if (mapping->deleted)
        path[strlen(path) - strlen(DELETED_SUFFIX)] = '\0';
    mapping->path = path;
}

static void scan_path(struct scanner *line, struct arena *arena, struct mapping *mapping)
{
    while (line->at < line->end && *line->at == ' ')
        line->at++;
    mapping->path = "";
    if (line->at == line->end)
        return;

    char *path = arena_strndup(arena, line->at, (size_t)(line->end - line->at));
    // The one character that the kernel escapes.
    for (char *escape = path; (escape = strstr(escape, "\\012"));) {
        *escape++ = '\n';
        memmove(escape, escape + 3, strlen(escape + 3) + 1);
    }
    mapping_set_path(mapping, path);
}

static void add_line(struct maps *maps, struct scanner line)
{
    struct mapping mapping = {0};
    uint64_t major, minor;
    if (!scan_number(&line, 16, '-', &mapping.start) ||
        !scan_number(&line, 16, ' ', &mapping.end) || !scan_permissions(&line, &mapping) ||
        !scan_number(&line, 16, ' ', &mapping.offset) || !scan_number(&line, 16, ':', &major) ||
        !scan_number(&line, 16, ' ', &minor) || !scan_number(&line, 10, ' ', &mapping.inode) ||
        mapping.start >= mapping.end)
        return;
    mapping.device = makedev((unsigned)major, (unsigned)minor);
    scan_path(&line, &maps->paths, &mapping);

    // The file is read a page at a time while the process runs, so a line can repeat addresses.
    // The later line is the newer.
    while (maps->list.count && vector_last(&maps->list)->start >= mapping.start)
        maps->list.count--;
    if (maps->list.count && vector_last(&maps->list)->end > mapping.start)
        vector_last(&maps->list)->end = mapping.start;
    vector_push(&maps->list, mapping);
}

void maps_parse(struct maps *maps, const char *text, size_t length)
{
    maps_free(maps);
    for (const char *end = text + length; text < end;) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        add_line(maps, (struct scanner){text, newline ? newline : end});
        text = newline ? newline + 1 : end;
    }
}

const struct mapping *maps_find_from(const struct maps *maps, uint64_t address)
{
    size_t above = vector_upper_bound(&maps->list, .start, address);
    if (above && maps->list.items[above - 1].end > address)
        return &maps->list.items[above - 1];
    return above < maps->list.count ? &maps->list.items[above] : NULL;
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    const struct mapping *mapping = maps_find_from(maps, address);
    return mapping && mapping->start <= address ? mapping : NULL;
}

bool maps_is_code(const struct maps *maps, uint64_t address)
{
    const struct mapping *mapping = maps_find(maps, address);
    return mapping && mapping->executable;
}

void maps_free(struct maps *maps)
{
    vector_free(&maps->list);
    arena_free(&maps->paths);
}
