#include "target/elf_image.h"

#include <string.h>

/* How far into the notes a build ID is sought. */
#define MAX_NOTE_BYTES (64 * KIB)

struct span span_slice(struct span whole, uint64_t offset, uint64_t size)
{
    if (offset >= whole.size)
        return (struct span){.bytes = whole.bytes};
    return (struct span){whole.start + offset, MIN(size, whole.size - offset),
                         whole.bytes + offset};
}

bool span_copy(struct span from, uint64_t offset, void *to, size_t size)
{
    struct span part = span_slice(from, offset, size);
    return part.size == size && memcpy(to, part.bytes, size);
}

uint64_t span_word(struct span from, uint64_t offset, size_t size)
{
    uint64_t word = 0;
    span_copy(from, offset, &word, size);
    return word;
}

bool elf_image_header(struct span image, Elf64_Ehdr *header)
{
    if (!span_copy(image, 0, header, sizeof(*header)) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_DATA] != ELFDATA2LSB)
        return false;
    if (header->e_ident[EI_CLASS] != ELFCLASS32)
        return header->e_ident[EI_CLASS] == ELFCLASS64;
    Elf32_Ehdr narrow;
    memcpy(&narrow, image.bytes, sizeof(narrow));
    header->e_entry = narrow.e_entry;
    header->e_phoff = narrow.e_phoff;
    header->e_shoff = narrow.e_shoff;
    memcpy((char *)header + offsetof(Elf64_Ehdr, e_flags),
           image.bytes + offsetof(Elf32_Ehdr, e_flags),
           sizeof(narrow) - offsetof(Elf32_Ehdr, e_flags));
    return true;
}

bool elf_image_segment(struct span image, const Elf64_Ehdr *header, size_t index,
                       Elf64_Phdr *segment)
{
    struct span table = span_slice(image, header->e_phoff, UINT64_MAX);
    if (elf_word_size(header) == 8)
        return span_copy(table, index * sizeof(*segment), segment, sizeof(*segment));
    Elf32_Phdr narrow;
    if (!span_copy(table, index * sizeof(narrow), &narrow, sizeof(narrow)))
        return false;
    *segment = (Elf64_Phdr){narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
                            narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align};
    return true;
}

bool elf_next_note(struct span *rest, uint64_t alignment, struct elf_note *note)
{
    Elf64_Nhdr header;
    if (!span_copy(*rest, 0, &header, sizeof(header)))
        return false;
    alignment = alignment == 8 ? 8 : 4;
    uint64_t body_at = align_up(sizeof(header) + header.n_namesz, alignment);
    *note = (struct elf_note){header.n_type, span_slice(*rest, sizeof(header), header.n_namesz),
                              span_slice(*rest, body_at, header.n_descsz)};
    *rest = span_slice(*rest, align_up(body_at + header.n_descsz, alignment), UINT64_MAX);
    return note->body.size == header.n_descsz;
}

bool elf_note_is(const struct elf_note *note, const char *owner, uint32_t type)
{
    return note->type == type && note->owner.size == strlen(owner) + 1 &&
           memcmp(note->owner.bytes, owner, note->owner.size) == 0;
}

struct span elf_notes_build_id(struct span notes, uint64_t alignment)
{
    struct span rest = span_slice(notes, 0, MAX_NOTE_BYTES);
    for (struct elf_note note; elf_next_note(&rest, alignment, &note);)
        if (elf_note_is(&note, ELF_NOTE_GNU, NT_GNU_BUILD_ID))
            return note.body;
    return (struct span){0};
}

struct span elf_image_build_id(struct span image)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    struct span id = {0};
    if (!elf_image_header(image, &header))
        return id;
    for (size_t i = 0;
         i < header.e_phnum && !id.size && elf_image_segment(image, &header, i, &segment); i++)
        if (segment.p_type == PT_NOTE)
            id = elf_notes_build_id(span_slice(image, segment.p_offset, segment.p_filesz),
                                    segment.p_align);
    return id;
}
