/* A module's debug data, wherever it is kept. Private to src/modules; call under its guard. */
#pragma once

#include "modules/dwarf_image.h"
#include "modules/module_record.h"

/* All zeros until something is asked for. */
struct module_debug {
    bool file_sought, image_sought, dwarf_sought, package_sought;
    struct elf_file *separate;   /* by build ID or .gnu_debuglink */
    struct elf_file *supplement; /* what dwz moved out */
    struct elf_file *embedded;   /* .gnu_debugdata */
    struct elf_file *package;    /* the .dwp file with its split units */
    struct elf_file *readable;   /* the one with the DWARF, once its image is open */
    Dwarf *dwarf;
};

/* The file with the module's DWARF or full symbols: its own or a separate one. May be NULL. */
struct elf_file *module_debug_file(struct module *module, struct module_debug *debug);
/* The file inside .gnu_debugdata, or NULL. Ask once. */
struct elf_file *module_debug_embedded(struct module *module, struct module_debug *debug);
struct elf_file *module_debug_readable(struct module *module, struct module_debug *debug);
bool module_debug_unit(struct module *module, struct module_debug *debug, uint64_t offset,
                       struct dwarf_sections *sections);
Dwarf *module_debug_dwarf(struct module *module, struct module_debug *debug);
bool module_debug_split_unit(struct module *module, struct module_debug *debug, Dwarf_Die *skeleton,
                             Dwarf_Die *unit);
void module_debug_free(struct module_debug *debug);
/* Says that its debug information is left out for want of memory. */
void module_warn_of_memory(struct module *module);
