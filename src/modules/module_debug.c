#include "modules/module_debug.h"

#include "base/text.h"
#include "modules/dwarf_image.h"
#include "modules/inflate.h"
#include "modules/split_dwarf.h"

#include <dwarf.h>
#include <errno.h>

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

void module_warn_of_memory(struct module *module)
{
    warnings_add(&module->warnings, WARNING_NOTE, "debuginfo_dropped",
                 "the debug information of %s is left out, since too little memory is left; run "
                 "stackdump outside the process's memory cgroup, or raise its limit",
                 module->path);
}

static void warn_unreadable(struct module *module, const char *what, const struct elf_file *file,
                            const struct error *error)
{
    if (error->os_code == ENOMEM)
        module_warn_of_memory(module);
    else
        warnings_add(&module->warnings, WARNING_NOTE, "debuginfo_unusable",
                     "cannot read %s of %s: %s", what, file->path, error->message);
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

static void warn_missing(struct module *module, const char *link)
{
    warnings_add(&module->warnings, WARNING_NOTE, "debuginfo_missing",
                 "cannot find %s, which holds part of the DWARF of %s; give its directory with "
                 "--debuginfo-path",
                 link, module->path);
}

static void attach_supplement(struct module *module, struct module_debug *debug,
                              const struct elf_file *owner, Dwarf *dwarf)
{
    struct span section = elf_file_section(owner, ".gnu_debugaltlink");
    struct debug_request request = request_from(owner, string_table_at(section, 0));
    if (!request.link || !module->search)
        return;
    size_t id_at = strlen(request.link) + 1;
    AUTO_FREE(char) id = build_id_text(section.bytes + id_at, section.size - id_at);
    request.build_id = id;
    if (id)
        debug->supplement = debug_search_find(module->search, &request, &module->warnings);
    if (debug->supplement)
        dwarf_setalt(dwarf, open_dwarf(module, debug->supplement));
    else
        warn_missing(module, request.link);
}

struct elf_file *module_debug_readable(struct module *module, struct module_debug *debug)
{
    if (debug->image_sought)
        return debug->readable;
    debug->image_sought = true;
    struct elf_file *file = module_debug_file(module, debug);
    if (!file || !elf_file_has_dwarf(file))
        return NULL;
    // libdw would look for the strings and entries of that file in this one, and find wrong ones.
    AUTO_ERROR struct error *error = elf_file_section(file, ".debug_sup").size
                                         ? error_new(ERROR_FAILED, ".debug_sup is not supported")
                                         : elf_file_open_dwarf_image(file);
    if (error)
        warn_unreadable(module, "the DWARF", file, error);
    return debug->readable = error ? NULL : file;
}

bool module_debug_unit(struct module *module, struct module_debug *debug, uint64_t offset,
                       struct dwarf_sections *sections)
{
    struct elf_file *file = module_debug_readable(module, debug);
    AUTO_ERROR struct error *error =
        file ? dwarf_image_unit(file->dwarf_image, offset, sections) : NULL;
    if (error) {
        warn_unreadable(module, "the DWARF", file, error);
        debug->readable = NULL;
    }
    return debug->readable;
}

Dwarf *module_debug_dwarf(struct module *module, struct module_debug *debug)
{
    if (debug->dwarf_sought)
        return debug->dwarf;
    debug->dwarf_sought = true;
    struct elf_file *file = module_debug_readable(module, debug);
    Dwarf *dwarf = file ? open_dwarf(module, file) : NULL;
    if (dwarf)
        attach_supplement(module, debug, file, dwarf);
    return debug->dwarf = dwarf;
}

struct join {
    const struct elf_file *owner;
    Dwarf_Die *skeleton, *unit;
};

static struct error *join_unit(struct elf_file *file, void *argument)
{
    struct join *join = argument;
    return split_dwarf_join(join->owner, join->skeleton, file, join->unit);
}

static bool join_from_package(struct module *module, struct module_debug *debug, struct join *join)
{
    if (debug->package) {
        AUTO_ERROR struct error *error = join_unit(debug->package, join);
        if (error)
            warn_unreadable(module, "a unit", debug->package, error);
        return !error;
    }
    if (debug->package_sought)
        return false;
    debug->package_sought = true;
    AUTO_FREE(char) name = xasprintf("%s.dwp", path_basename(module->path));
    struct debug_request request = {.owner_path = module->path, .link = name};
    debug->package =
        debug_search_split(module->search, &request, NULL, &module->warnings, join_unit, join);
    return debug->package;
}

bool module_debug_split_unit(struct module *module, struct module_debug *debug, Dwarf_Die *skeleton,
                             Dwarf_Die *unit)
{
    struct join join = {module_debug_file(module, debug), skeleton, unit};
    if (!join.owner)
        return false;
    struct debug_request request = request_from(join.owner, split_dwarf_name(skeleton));
    if (!request.link || !module->search)
        return false;
    if (join_from_package(module, debug, &join))
        return true;

    Dwarf_Attribute attribute;
    const char *directory = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    struct elf_file *file = debug_search_split(module->search, &request, directory,
                                               &module->warnings, join_unit, &join);
    bool found = file;
    elf_file_close(file);
    if (!found)
        warn_missing(module, request.link);
    return found;
}

void module_debug_free(struct module_debug *debug)
{
    elf_file_close(debug->separate);
    elf_file_close(debug->supplement);
    elf_file_close(debug->embedded);
    elf_file_close(debug->package);
}
