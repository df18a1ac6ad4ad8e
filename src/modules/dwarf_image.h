/*
 * What libdw gets to see of a file: a made-up ELF file with only the sections that we need, already
 * inflated. So libdw inflates nothing without a limit, and learns no path that it would open.
 */
#pragma once

#include "modules/elf_file.h"

/*
 * Opens file->dwarf_image, which the file owns. Compressed sections are inflated within a limit,
 * and large ones only when they are asked for. It never follows .gnu_debugaltlink by itself.
 */
MUST_CHECK struct error *elf_file_open_dwarf_image(struct elf_file *file);
/* The same, and all of it for libdw. */
MUST_CHECK struct error *elf_file_dwarf(struct elf_file *file, Dwarf **dwarf);
/* From now on, also inflate the locations of variables. They are large, and names need none. */
void dwarf_image_want_locations(void);
/* Accepts NULL. */
void dwarf_image_free(struct dwarf_image *image);

enum dwarf_section {
    SECTION_INFO,
    SECTION_ABBREV,
    SECTION_LINE,
    SECTION_STR,
    SECTION_LINE_STR,
    SECTION_STR_OFFSETS,
    SECTION_RNGLISTS,
    SECTION_RANGES,
    SECTION_ARANGES,
    SECTION_ADDR,
    SECTION_TYPES,
    SECTION_FRAME,
    SECTION_LOCLISTS,
    SECTION_LOC,
    SECTION_COUNT,
};

struct dwarf_sections {
    struct span of[SECTION_COUNT];
};

/* Borrowed from the image. Before elf_file_dwarf, only SECTION_ARANGES is sure to be there. */
struct dwarf_sections dwarf_image_sections(const struct dwarf_image *image);
/* All sections, with SECTION_INFO beginning at the unit at `offset`, and perhaps ending with it. */
MUST_CHECK struct error *dwarf_image_unit(struct dwarf_image *image, uint64_t offset,
                                          struct dwarf_sections *sections);
/* Another image, which borrows these sections and owns *dwarf; or NULL. */
struct dwarf_image *dwarf_image_of_sections(const struct dwarf_sections *sections, uint16_t machine,
                                            Dwarf **dwarf);
/* Shows libdw other bytes, at least as many, for a section that the image has. */
void dwarf_image_substitute(struct dwarf_image *image, enum dwarf_section section,
                            const void *bytes);
/* A .dwo file in memory with these sections; or -1, with errno. */
int dwarf_sections_to_dwo(const struct dwarf_sections *sections, uint16_t machine);
