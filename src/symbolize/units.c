#include "symbolize/units.h"

#include <dwarf.h>

void warn_malformed_dwarf(struct module *module)
{
    warnings_add(&module->warnings, WARNING_NOTE, "debuginfo_unusable",
                 "part of the DWARF of %s is malformed: %s", module->path, dwarf_errmsg(-1));
}

/* 0 beyond the end. */
static uint64_t take_number(struct span bytes, size_t *at, size_t size)
{
    uint64_t number = 0;
    span_copy(bytes, *at, &number, size);
    *at += size;
    return number;
}

/* dwarf_getaranges would set up all the units. Those of a set that is skipped count as unlisted. */
static void read_aranges(struct span section, struct code_ranges *ranges)
{
    enum { VERSION = 2, ADDRESS_SIZE = 8, PAIR_SIZE = 2 * ADDRESS_SIZE };
    for (size_t at = 0; at < section.size;) {
        size_t start = at, word_size = 4, length = take_number(section, &at, word_size);
        if (length == UINT32_MAX)
            length = take_number(section, &at, word_size = 8);
        if (at > section.size || length > section.size - at)
            return;
        size_t end = at + length;
        uint64_t version = take_number(section, &at, 2);
        uint64_t unit = take_number(section, &at, word_size);
        // The second byte is the size of a segment selector.
        bool usable = take_number(section, &at, 2) == ADDRESS_SIZE && version == VERSION;
        for (at = start + align_up(at - start, PAIR_SIZE); usable && at + PAIR_SIZE <= end;) {
            uint64_t address = take_number(section, &at, ADDRESS_SIZE);
            code_ranges_add(ranges, address, address + take_number(section, &at, ADDRESS_SIZE),
                            unit);
        }
        at = end;
    }
}

void units_init(struct units *units, struct module *module)
{
    *units = (struct units){.module = module, .file = module_dwarf_file(module)};
    read_aranges(dwarf_image_sections(units->file->dwarf_image).of[SECTION_ARANGES],
                 &units->listed);
    code_ranges_sort(&units->listed);
}

static void index_unlisted(struct units *units)
{
    struct hash_map listed = {0};
    VECTOR_EACH (range, &units->listed.list)
        hash_map_put(&listed, range->owner, true);
    Dwarf *dwarf = module_dwarf(units->module);
    Dwarf_CU *unit = NULL;
    Dwarf_Die root;
    uint8_t type;
    int status;
    while ((status = dwarf_get_units(dwarf, unit, &unit, NULL, &type, &root, NULL)) == 0) {
        uint64_t offset = dwarf_dieoffset(&root) - dwarf_cuoffset(&root);
        if ((type == DW_UT_compile || type == DW_UT_skeleton) && !hash_map_find(&listed, offset))
            code_ranges_add_entry(&units->unlisted, &root, offset);
    }
    if (dwarf && status < 0)
        warn_malformed_dwarf(units->module);
    hash_map_free(&listed);
    code_ranges_sort(&units->unlisted);
    units->has_unlisted = true;
}

static bool may_refer_to_other_units(Dwarf_Die *root)
{
    for (size_t at = 0, length;; at += length) {
        Dwarf_Abbrev *abbreviation = dwarf_getabbrev(root, at, &length);
        if (!abbreviation || abbreviation == DWARF_END_ABBREV)
            return !abbreviation;
        unsigned form;
        for (size_t i = 0; dwarf_getabbrevattr(abbreviation, i, NULL, &form, NULL) == 0; i++)
            if (form == DW_FORM_ref_addr || form == DW_FORM_ref_sig8 || form == DW_FORM_indirect)
                return true;
    }
}

static bool open_alone(struct units *units, uint64_t offset, Dwarf_Die *root)
{
    struct dwarf_sections sections;
    if (!module_dwarf_unit(units->module, offset, &sections) || !sections.of[SECTION_INFO].size)
        return false;

    Dwarf *dwarf;
    struct dwarf_image *image =
        dwarf_image_of_sections(&sections, units->file->header.e_machine, &dwarf);
    Dwarf_CU *unit;
    uint8_t type;
    if (image && elf_file_section(units->file, ".gnu_debugaltlink").size)
        dwarf_setalt(dwarf, dwarf_getalt(module_dwarf(units->module)));
    if (!image || dwarf_get_units(dwarf, NULL, &unit, NULL, &type, root, NULL) != 0 ||
        type != DW_UT_compile || may_refer_to_other_units(root)) {
        dwarf_image_free(image);
        return false;
    }
    vector_push(&units->lone, image);
    return true;
}

static bool open_among_all(struct units *units, uint64_t offset, Dwarf_Die *root)
{
    Dwarf_Off next;
    size_t header_size;
    Dwarf *dwarf = module_dwarf(units->module);
    return dwarf_nextcu(dwarf, offset, &next, &header_size, NULL, NULL, NULL) == 0 &&
           dwarf_offdie(dwarf, offset + header_size, root);
}

/* libc brings it without DWARF. It is in every program's stack, and must not cost a search. */
static bool is_entry_code(struct units *units, uint64_t address)
{
    struct module *module = units->module;
    struct symbol_match function;
    return units->listed.list.count &&
           module_function_at(module, address + module->bias, &function) &&
           function.address - module->bias == units->file->header.e_entry;
}

bool units_find(struct units *units, uint64_t address, Dwarf_Die *root)
{
    const struct code_range *range = code_ranges_find(&units->listed, address);
    if (!range && is_entry_code(units, address))
        return false;
    if (!range && !units->has_unlisted)
        index_unlisted(units);
    if (!range && !(range = code_ranges_find(&units->unlisted, address)))
        return false;

    Dwarf_CU *unit = hash_map_pointer(&units->opened, range->owner);
    if (unit)
        return dwarf_cu_info(unit, NULL, NULL, root, NULL, NULL, NULL, NULL) == 0;
    if (((units->has_unlisted && units->file->dwarf) || !open_alone(units, range->owner, root)) &&
        !open_among_all(units, range->owner, root)) {
        if (module_dwarf(units->module))
            warn_malformed_dwarf(units->module);
        return false;
    }
    hash_map_put(&units->opened, range->owner, (uintptr_t)root->cu);
    return true;
}

void units_free(struct units *units)
{
    VECTOR_EACH (image, &units->lone)
        dwarf_image_free(*image);
    vector_free(&units->lone);
    vector_free(&units->listed.list);
    vector_free(&units->unlisted.list);
    hash_map_free(&units->opened);
}
