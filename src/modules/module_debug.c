#include "modules/module_debug.h"

#include "base/text.h"
#include "modules/dwarf_image.h"
#include "modules/inflate.h"

#include <dwarf.h>

static struct elf_file *find_separate_file(struct module *module)
{
    struct debug_request request = {
        .owner_path = module->path,
        .build_id = module->build_id,
        .local_only = same_string(module->path, "[vdso]"),
    };
    if (module->file) {
        struct span section = elf_file_section(module->file, ".gnu_debuglink");
        const char *link = string_table_at(section, 0);
        size_t crc_at = link ? align_up(strlen(link) + 1, 4) : 0;
        if (link && *link && crc_at + sizeof(request.link_crc) <= section.size) {
            request.link = link;
            memcpy(&request.link_crc, section.bytes + crc_at, sizeof(request.link_crc));
        }
    }
    if (!module->search || (!request.build_id && !request.link))
        return NULL;
    return debug_search_find(module->search, &request, &module->warnings);
}

struct elf_file *module_debug_file(struct module *module, struct module_debug *debug)
{
    if (!debug->file_sought) {
        debug->file_sought = true;
        if (!module->file || !elf_file_has_dwarf(module->file))
            debug->separate = find_separate_file(module);
    }
    return debug->separate ? debug->separate : module->file;
}

static void warn_unreadable(struct module *module, const char *what, const struct elf_file *file,
                            const struct error *error)
{
    warnings_add(&module->warnings, WARNING_NOTE, "debuginfo_unusable", "cannot read %s of %s: %s",
                 what, file->path, error->message);
}

struct elf_file *module_debug_embedded(struct module *module, struct module_debug *debug)
{
    struct span packed = elf_file_section(module->file, ".gnu_debugdata");
    if (!packed.size)
        return NULL;
    void *image;
    size_t size;
    AUTO_ERROR struct error *error = inflate_xz(packed, &image, &size);
    if (!error)
        error = elf_file_from_image(image, size, module->path, &debug->embedded);
    if (error)
        warn_unreadable(module, ".gnu_debugdata", module->file, error);
    return debug->embedded;
}

static Dwarf *open_dwarf(struct module *module, struct elf_file *file)
{
    Dwarf *dwarf;
    AUTO_ERROR struct error *error = elf_file_dwarf(file, &dwarf);
    if (error)
        warn_unreadable(module, "the DWARF", file, error);
    return dwarf;
}

static struct debug_request request_from(const struct elf_file *owner, const char *link)
{
    return (struct debug_request){
        .owner_path = owner->path, .link = link, .owner_in_our_root = owner->in_our_root};
}

static void warn_missing(struct module *module, const char *link, const char *remedy)
{
    warnings_add(&module->warnings, WARNING_NOTE, "debuginfo_missing",
                 "cannot find %s, which holds part of the DWARF of %s; %s", link, module->path,
                 remedy);
}

static void attach_supplement(struct module *module, struct module_debug *debug,
                              const struct elf_file *owner, Dwarf *dwarf)
{
    struct span section = elf_file_section(owner, ".gnu_debugaltlink");
    struct debug_request request = request_from(owner, string_table_at(section, 0));
    if (!request.link || !module->search)
        return;
    size_t id_at = strlen(request.link) + 1;
    AUTO_FREE char *id = build_id_text(section.bytes + id_at, section.size - id_at);
    request.build_id = id;
    if (id)
        debug->supplement = debug_search_find(module->search, &request, &module->warnings);
    if (debug->supplement)
        dwarf_setalt(dwarf, open_dwarf(module, debug->supplement));
    else
        warn_missing(module, request.link, "give its directory with --debuginfo-path");
}

Dwarf *module_debug_dwarf(struct module *module, struct module_debug *debug)
{
    if (debug->dwarf_sought)
        return debug->dwarf;
    debug->dwarf_sought = true;
    struct elf_file *file = module_debug_file(module, debug);
    if (!file || !elf_file_has_dwarf(file))
        return NULL;
    // libdw would look for the strings and entries of that file in this one, and find wrong ones.
    if (elf_file_section(file, ".debug_sup").size) {
        AUTO_ERROR struct error *error = error_new(ERROR_FAILED, ".debug_sup is not supported");
        warn_unreadable(module, "the DWARF", file, error);
        return NULL;
    }
    Dwarf *dwarf = open_dwarf(module, file);
    if (dwarf)
        attach_supplement(module, debug, file, dwarf);
    return debug->dwarf = dwarf;
}

struct join {
    struct dwarf_image *image;
    Dwarf_Die *skeleton, *unit;
};

static struct error *join_unit(struct elf_file *dwo, void *argument)
{
    struct join *join = argument;
    return dwarf_image_join(join->image, join->skeleton, dwo, join->unit);
}

bool module_debug_split_unit(struct module *module, struct module_debug *debug, Dwarf_Die *skeleton,
                             Dwarf_Die *unit)
{
    const struct elf_file *owner = module_debug_file(module, debug);
    struct debug_request request = request_from(owner, skeleton_dwo_name(skeleton));
    if (!request.link || !module->search)
        return false;
    Dwarf_Attribute attribute;
    const char *directory = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    struct join join = {owner->dwarf_image, skeleton, unit};
    if (debug_search_split(module->search, &request, directory, &module->warnings, join_unit,
                           &join))
        return true;
    warn_missing(module, request.link,
                 "give its directory with --debuginfo-path (.dwp packages are not read)");
    return false;
}

void module_debug_free(struct module_debug *debug)
{
    elf_file_close(debug->separate);
    elf_file_close(debug->supplement);
    elf_file_close(debug->embedded);
}
