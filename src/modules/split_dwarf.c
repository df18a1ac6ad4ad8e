#include "modules/split_dwarf.h"

#include "base/alloc.h"
#include "base/text.h"
#include "modules/dwarf_image.h"

#include <dwarf.h>
#include <errno.h>
#include <stdio.h>

#define MAX_UNIT_STRINGS (256 * MIB)

const char *split_dwarf_name(Dwarf_Die *skeleton)
{
    Dwarf_Attribute name;
    if (dwarf_attr(skeleton, DW_AT_dwo_name, &name) ||
        dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &name))
        return dwarf_formstring(&name);
    return NULL;
}

static bool has_unit(Dwarf *dwarf, uint64_t wanted_id)
{
    uint8_t type;
    uint64_t id;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, &type, NULL, NULL) == 0;)
        if (type == DW_UT_split_compile &&
            dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0 && id == wanted_id)
            return true;
    return false;
}

/* The words of .debug_cu_index: this header, the IDs, their rows, the columns, offsets, sizes. */
enum { INDEX_VERSION, INDEX_COLUMNS, INDEX_ROWS, INDEX_SLOTS, INDEX_IDS };

/* Counting from 1; 0 if the package lacks the unit. */
static size_t find_row(struct span index, uint64_t id)
{
    size_t slots = MIN(word_or(index, INDEX_SLOTS, 0), index.size);
    size_t slot = id, stride = id >> 32 | 1;
    for (size_t tries = 0; tries < slots; tries++, slot += stride) {
        slot &= slots - 1;
        size_t row = word_or(index, INDEX_IDS + 2 * slots + slot, 0);
        uint64_t low = word_or(index, INDEX_IDS + 2 * slot, 0);
        uint64_t high = word_or(index, INDEX_IDS + 2 * slot + 1, 0);
        if (!row || (high << 32 | low) == id)
            return row;
    }
    return 0;
}

/* DWARF 5's DW_SECT_*, which elfutils 0.186 lacks. */
enum {
    COLUMN_INFO = 1,
    COLUMN_ABBREV = 3,
    COLUMN_LOCLISTS = 5,
    COLUMN_STR_OFFSETS,
    COLUMN_RNGLISTS = 8
};

/* SECTION_COUNT for one that is not needed. */
static enum dwarf_section section_of_column(uint32_t column, uint32_t version)
{
    switch (column) {
    case COLUMN_INFO:
        return SECTION_INFO;
    case COLUMN_ABBREV:
        return SECTION_ABBREV;
    case COLUMN_STR_OFFSETS:
        return SECTION_STR_OFFSETS;
    case COLUMN_LOCLISTS:
        return version >= 5 ? SECTION_LOCLISTS : SECTION_LOC;
    default:
        return column == COLUMN_RNGLISTS && version >= 5 ? SECTION_RNGLISTS : SECTION_COUNT;
    }
}

/* Leaves only one unit's part of each section, and all the strings. */
static bool cut_out_unit(struct dwarf_sections *sections, struct span index, uint64_t id)
{
    size_t row = find_row(index, id), columns = MIN(word_or(index, INDEX_COLUMNS, 0), 16);
    size_t heading = INDEX_IDS + 3 * (size_t)word_or(index, INDEX_SLOTS, 0);
    size_t offsets = heading + row * columns;
    size_t sizes = offsets + word_or(index, INDEX_ROWS, 0) * columns;
    struct dwarf_sections unit = {.of[SECTION_STR] = sections->of[SECTION_STR]};
    for (size_t i = 0; row && i < columns; i++) {
        enum dwarf_section section =
            section_of_column(word_or(index, heading + i, 0), word_or(index, INDEX_VERSION, 0));
        size_t offset = word_or(index, offsets + i, 0), size = word_or(index, sizes + i, 0);
        if (section != SECTION_COUNT && size && offset + size <= sections->of[section].size)
            unit.of[section] = (struct span){0, size, sections->of[section].bytes + offset};
    }
    *sections = unit;
    return unit.of[SECTION_INFO].size;
}

/* A package's strings can be huge, and would be copied for each unit. It lists those it uses. */
static void keep_used_strings(struct dwarf_sections *unit, size_t header_words,
                              struct text *offsets, struct text *strings)
{
    struct span table = unit->of[SECTION_STR_OFFSETS];
    if (word_or(table, 0, UINT32_MAX) == UINT32_MAX) // None, or 64-bit DWARF.
        return;
    for (size_t i = 0; i < table.size / sizeof(uint32_t) && strings->length < MAX_UNIT_STRINGS;
         i++) {
        uint32_t word = word_or(table, i, 0);
        if (i >= header_words) {
            const char *string = string_table_at(unit->of[SECTION_STR], word) ?: "";
            word = (uint32_t)strings->length;
            text_add_bytes(strings, string, strlen(string) + 1);
        }
        text_add_bytes(offsets, (const char *)&word, sizeof(word));
    }
    unit->of[SECTION_STR_OFFSETS] = (struct span){0, offsets->length, (uint8_t *)offsets->bytes};
    unit->of[SECTION_STR] = (struct span){0, strings->length, (uint8_t *)strings->bytes};
}

/*
 * libdw has no call that supplies a split unit: it opens the path that the skeleton names. So for
 * that one call the string table is swapped for one in which the name is that of our descriptor.
 */
static struct error *join_through(struct dwarf_image *image, Dwarf_Die *skeleton, int fd,
                                  Dwarf_Die *unit)
{
    enum { PATH_SIZE = 48 };
    struct dwarf_sections sections = dwarf_image_sections(image);
    uintptr_t name = (uintptr_t)split_dwarf_name(skeleton);
    for (enum dwarf_section table = SECTION_STR; table <= SECTION_LINE_STR; table++) {
        struct span strings = sections.of[table];
        size_t offset = name - (uintptr_t)strings.bytes;
        if (offset >= strings.size)
            continue;
        AUTO_FREE(char) substitute = xcalloc(strings.size + PATH_SIZE, 1);
        snprintf(substitute + offset, PATH_SIZE, "/proc/self/fd/%d", fd);
        dwarf_image_substitute(image, table, substitute);
        int status = dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, unit, NULL, NULL, NULL);
        dwarf_image_substitute(image, table, strings.bytes);
        if (status != 0 || !unit->addr)
            return error_new(ERROR_FAILED, "its unit is malformed");
        dwarf_new_oom_handler(dwarf_cu_getdwarf(unit->cu), abort);
        return NULL;
    }
    return error_new(ERROR_FAILED, "its name is not in a string table");
}

struct error *split_dwarf_join(const struct elf_file *owner, Dwarf_Die *skeleton,
                               struct elf_file *split, Dwarf_Die *unit)
{
    Dwarf *dwarf;
    struct error *error = elf_file_dwarf(split, &dwarf);
    if (error)
        return error;
    uint64_t id = 0;
    Dwarf_Half version = 0;
    dwarf_cu_info(skeleton->cu, &version, NULL, NULL, NULL, &id, NULL, NULL);

    // libdw tries only once for each skeleton, so the file is checked first.
    struct dwarf_sections sections = dwarf_image_sections(split->dwarf_image);
    struct span index = elf_file_section(split, ".debug_cu_index");
    if (!(index.size ? cut_out_unit(&sections, index, id) : has_unit(dwarf, id)))
        return error_new(ERROR_FAILED, "it is from another build");
    AUTO_TEXT struct text offsets = {0};
    AUTO_TEXT struct text strings = {0};
    if (index.size)
        keep_used_strings(&sections, version >= 5 ? 2 : 0, &offsets, &strings);

    AUTO_CLOSE int fd = dwarf_sections_to_dwo(&sections, split->header.e_machine);
    return fd < 0 ? error_os(errno, "copy it")
                  : join_through(owner->dwarf_image, skeleton, fd, unit);
}
