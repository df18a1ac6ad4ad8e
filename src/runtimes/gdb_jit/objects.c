#include "runtimes/gdb_jit/objects.h"

#include "base/guard.h"
#include "runtimes/gdb_jit/relocate.h"
#include "symbolize/symbolize.h"

bool jit_object_ranges(struct memory *memory, uint64_t start, size_t size,
                       struct code_ranges *ranges)
{
    Elf64_Ehdr header;
    if (!memory_read(memory, start, &header, sizeof(header)) || !jit_header_valid(&header, size))
        return false;
    AUTO_FREE(Elf64_Shdr) sections = xcalloc(header.e_shnum, sizeof(*sections));
    if (!memory_read(memory, start + header.e_shoff, sections, header.e_shnum * sizeof(*sections)))
        return false;
    for (const Elf64_Shdr *section = sections; section < sections + header.e_shnum; section++) {
        struct address_range range = {section->sh_addr, section->sh_addr + section->sh_size};
        if (section->sh_flags & SHF_EXECINSTR && range.start && range.start < range.end)
            vector_push(&ranges->list, range);
    }
    return true;
}

uint8_t *jit_object_read(struct memory *memory, uint64_t start, size_t size)
{
    if (size == 0 || size > MAX_JIT_OBJECT_SIZE)
        return NULL;
    uint8_t *image = xmalloc(size);
    if (memory_read(memory, start, image, size))
        return image;
    free(image);
    return NULL;
}

static struct module *open_object(struct jit_objects *objects, uint64_t key)
{
    // An object names no file that we would want to open.
    static const struct debug_search nowhere = {.root_dir = -1, .deadline = INT64_MAX};

    size_t size = 0;
    uint8_t *image = guard_has_room(0) ? objects->read(objects, key, &size) : NULL;
    if (!image || !jit_relocate(image, size)) {
        free(image);
        return NULL;
    }
    struct elf_file *file = NULL;
    AUTO_ERROR struct error *error = elf_file_from_image(image, size, objects->origin, &file);
    if (error)
        return NULL;
    struct module *module = module_new(objects->process->target->arch, file, objects->origin,
                                       (uint64_t[]){UINT64_MAX, key}, &nowhere);
    module->end = UINT64_MAX;
    return module;
}

static struct module *object_at(struct jit_objects *objects, uint64_t address)
{
    if (module_set_find(objects->process->modules, address))
        return NULL;
    uint64_t key = objects->find(objects, address);
    if (!key)
        return NULL;
    if (!hash_map_find(&objects->opened, key))
        hash_map_put(&objects->opened, key, (uintptr_t)open_object(objects, key));
    struct module *module = hash_map_pointer(&objects->opened, key);
    if (!module || module->damaged)
        warnings_add(objects->process->warnings, WARNING_NOTE, "jit_object_unreadable",
                     "some frames have no name: the object that describes their code (%s) is "
                     "damaged, too large or gone",
                     objects->origin);
    return module;
}

bool jit_objects_rule(struct code_source *source, uint64_t address, UNUSED bool exact_pc,
                      struct arena *arena, struct unwind_rule *rule)
{
    struct module *module = object_at(CONTAINER_OF(source, struct jit_objects, source), address);
    return module && module_unwind_rule(module, address, arena, rule);
}

bool jit_objects_name(struct code_source *source, uint64_t address, struct code_names *names)
{
    struct jit_objects *objects = CONTAINER_OF(source, struct jit_objects, source);
    struct module *module = object_at(objects, address);
    if (!module)
        return false;
    bool named = symbolize_in_module(module, address, names);
    names->origin = objects->origin;
    return named;
}

void jit_objects_free(struct jit_objects *objects)
{
    for (size_t i = 0; i < objects->opened.capacity; i++) {
        const struct hash_slot *slot = &objects->opened.slots[i];
        if (slot->used && slot->value)
            module_free((struct module *)(uintptr_t)slot->value);
    }
    hash_map_free(&objects->opened);
}
