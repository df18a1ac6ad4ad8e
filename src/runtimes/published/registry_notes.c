#include "runtimes/published/registry_notes.h"

#define STACKDUMP_REGISTRY_LAYOUT_ONLY
#include <stackdump/registry.h>

/* Every source file that includes the header adds a note, and all lead to the same root. */
static uint64_t root_in_notes(struct span notes, uint64_t alignment)
{
    uint64_t distance;
    for (struct elf_note note; elf_next_note(&notes, alignment, &note);)
        if (elf_note_is(&note, STACKDUMP_NOTE_NAME, STACKDUMP_NOTE_ROOT) &&
            span_copy(note.body, 0, &distance, sizeof(distance)))
            return note.body.start + distance;
    return 0;
}

/* A virtual address of the file, or 0. */
static uint64_t root_in_file(const struct elf_file *file)
{
    struct span image = {0, file->size, file->bytes};
    GElf_Phdr segment;
    uint64_t root = 0;
    for (int i = 0; !root && gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type != PT_NOTE)
            continue;
        struct span notes = span_slice(image, segment.p_offset, segment.p_filesz);
        notes.start = segment.p_vaddr;
        root = root_in_notes(notes, segment.p_align);
    }
    return root;
}

void registry_roots_find(const struct module_set *modules, struct registry_roots *roots)
{
    VECTOR_EACH (module, &modules->loaded) {
        uint64_t root = 0;
        IN_MODULE (*module, GUARD_FILE)
            root = (*module)->file ? root_in_file((*module)->file) : 0;
        if (root)
            vector_push(&roots->addresses, root + (*module)->bias);
    }
}
