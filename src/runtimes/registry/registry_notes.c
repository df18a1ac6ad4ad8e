#include "runtimes/registry/registry_notes.h"

#define STACKDUMP_REGISTRY_LAYOUT_ONLY
#include <stackdump/registry.h>

struct note_search {
    struct module *module;
    uint64_t root; /* a virtual address of the file, or 0 */
};

/* Every source file that includes the header adds a note, and all lead to the same root. */
static uint64_t root_in_notes(struct span notes, size_t alignment)
{
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size;) {
        Elf64_Nhdr header;
        memcpy(&header, notes.bytes + at, sizeof(header));
        size_t name = at + sizeof(header);
        size_t description = align_up(name + header.n_namesz, alignment);
        if (description + header.n_descsz > notes.size)
            break;
        uint64_t distance;
        if (header.n_type == STACKDUMP_NOTE_ROOT && header.n_descsz >= sizeof(distance) &&
            header.n_namesz == sizeof(STACKDUMP_NOTE_NAME) &&
            memcmp(notes.bytes + name, STACKDUMP_NOTE_NAME, header.n_namesz) == 0) {
            memcpy(&distance, notes.bytes + description, sizeof(distance));
            return notes.start + description + distance;
        }
        at = align_up(description + header.n_descsz, alignment);
    }
    return 0;
}

static void search_module(void *argument)
{
    struct note_search *search = argument;
    const struct elf_file *file = search->module->file;
    GElf_Phdr segment;
    for (int i = 0; !search->root && gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type != PT_NOTE || segment.p_offset > file->size)
            continue;
        struct span notes = {
            .start = segment.p_vaddr,
            .size = MIN(segment.p_filesz, file->size - segment.p_offset),
            .bytes = file->bytes + segment.p_offset,
        };
        search->root = root_in_notes(notes, segment.p_align == 8 ? 8 : 4);
    }
}

void registry_roots_find(const struct module_set *modules, struct registry_roots *roots)
{
    VECTOR_EACH (module, &modules->loaded) {
        struct note_search search = {.module = *module};
        if ((*module)->file && module_guarded(*module, search_module, &search) && search.root)
            vector_push(&roots->addresses, search.root + (*module)->bias);
    }
}
