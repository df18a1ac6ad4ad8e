#include "runtimes/perf_map/map_index.h"

#define PAGE_BITS 12
#define PAGE_CHAINS (1U << 16)
/* An entry that is longer goes into the one chain that every search follows. */
#define MAX_PAGES 16
#define LONG_CHAIN PAGE_CHAINS
#define MAX_NAME 4096
#define SHORTEST_LINE 6
/* Past this many, every entry takes the long chain. With MAP_INDEX_MAX_LINES it bounds memory. */
#define MAX_LINKS (2 * MAP_INDEX_MAX_LINES)

struct map_entry {
    uint64_t start;
    uint32_t size;
    uint32_t name; /* an offset in the text */
};

/* Links and entries are numbered from 1 here, so that 0 is none. */
struct map_link {
    uint32_t entry;
    uint32_t next;
};

static int hex_digit(char character)
{
    if (character >= '0' && character <= '9')
        return character - '0';
    character |= 0x20;
    return character >= 'a' && character <= 'f' ? character - 'a' + 10 : -1;
}

/* A number and the blanks after it. The line's newline stops every loop. NULL if there is none. */
static const char *parse_field(const char *at, uint64_t *value)
{
    if (at[0] == '0' && (at[1] | 0x20) == 'x')
        at += 2;
    const char *first = at;
    uint64_t number = 0;
    for (int digit; (digit = hex_digit(*at)) >= 0; at++)
        number = number << 4 | digit;
    if (at == first || at - first > 16 || (*at != ' ' && *at != '\t'))
        return NULL;
    while (*at == ' ' || *at == '\t')
        at++;
    *value = number;
    return at;
}

static void link_last_entry(struct map_index *index, uint32_t chain)
{
    vector_push(&index->links, (struct map_link){index->entries.count, index->chains[chain]});
    index->chains[chain] = index->links.count;
}

static void add_line(struct map_index *index, const char *line)
{
    uint64_t start, size;
    const char *name = parse_field(line, &start);
    name = name ? parse_field(name, &size) : NULL;
    if (!name || *name == '\n' || *name == '\r' || !size || size > UINT32_MAX ||
        start + size < start)
        return;
    vector_push(&index->entries, (struct map_entry){start, size, name - index->text});
    uint64_t first = start >> PAGE_BITS, last = (start + size - 1) >> PAGE_BITS;
    if (last - first >= MAX_PAGES || index->links.count >= MAX_LINKS) {
        link_last_entry(index, LONG_CHAIN);
        return;
    }
    for (uint64_t page = first; page <= last; page++)
        link_last_entry(index, page % PAGE_CHAINS);
}

/* Later lines win, so leaving out the first ones loses names but gives no wrong one. */
static const char *first_line_to_keep(const char *text, size_t length)
{
    if (length <= MAP_INDEX_MAX_LINES * SHORTEST_LINE)
        return text;
    /* Not memrchr, at each call of which AddressSanitizer checks all the text. */
    size_t newlines = 0;
    for (const char *at = text + length; at > text; at--)
        if (at[-1] == '\n' && ++newlines > MAP_INDEX_MAX_LINES)
            return at;
    return text;
}

void map_index_build(struct map_index *index, const char *text, size_t length)
{
    index->text = text;
    index->chains = xcalloc(PAGE_CHAINS + 1, sizeof(*index->chains));
    const char *end = text + length;
    text = first_line_to_keep(text, length);
    for (const char *newline; (newline = memchr(text, '\n', end - text)); text = newline + 1)
        add_line(index, text);
}

/* The latest entry in a chain that covers address and is later than `found`, or else that one. */
static uint32_t search_chain(const struct map_index *index, uint32_t chain, uint64_t address,
                             uint32_t found)
{
    for (uint32_t at = index->chains[chain]; at; at = index->links.items[at - 1].next) {
        uint32_t number = index->links.items[at - 1].entry;
        if (number < found)
            break;
        const struct map_entry *entry = &index->entries.items[number - 1];
        if (address - entry->start < entry->size)
            return number;
    }
    return found;
}

const char *map_index_find(const struct map_index *index, uint64_t address, struct arena *arena)
{
    if (!index->entries.count)
        return NULL;
    uint32_t found = search_chain(index, (address >> PAGE_BITS) % PAGE_CHAINS, address, 0);
    found = search_chain(index, LONG_CHAIN, address, found);
    if (!found)
        return NULL;
    const char *name = index->text + index->entries.items[found - 1].name;
    size_t length = 0;
    while (length < MAX_NAME && name[length] != '\n' && name[length] != '\r')
        length++;
    return arena_strndup(arena, name, length);
}

void map_index_free(struct map_index *index)
{
    vector_free(&index->entries);
    vector_free(&index->links);
    free(index->chains);
}
