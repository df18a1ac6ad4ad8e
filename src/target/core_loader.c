#include "target/core_loader.h"

#define MAX_LIBRARIES 65536
#define MAX_DYNAMIC_ENTRIES 1024

struct reader {
    struct core_notes *notes;
    struct copied_bytes *saved;
    uint64_t page;
};

/* The word so many words behind an address, or 0. */
static uint64_t word_at(const struct reader *reader, uint64_t address, size_t index)
{
    uint64_t word = 0, size = reader->notes->arch->word_size;
    return memory_read(&reader->saved->memory, address + index * size, &word, size) ? word : 0;
}

static uint64_t auxv_value(const struct core_notes *notes, uint64_t type)
{
    size_t size = notes->arch->word_size;
    for (size_t at = 0; at < notes->auxv.size; at += 2 * size)
        if (span_word(notes->auxv, at, size) == type)
            return span_word(notes->auxv, at + size, size);
    return 0;
}

/* Adds the file whose header is at `start`. Returns the address of its dynamic section, or 0. */
static uint64_t add_file(const struct reader *reader, uint64_t start, uint64_t name)
{
    const struct span *saved = copied_bytes_find(reader->saved, start);
    struct span image =
        saved ? span_slice(*saved, start - saved->start, UINT64_MAX) : (struct span){0};
    char path[PATH_MAX];
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    if (!elf_image_header(image, &header) ||
        !memory_read_string(&reader->saved->memory, name, path, sizeof(path)) || !path[0])
        return 0;
    uint64_t bias = 0, dynamic = 0;
    bool has_bias = false;
    for (size_t i = 0; i < header.e_phnum && elf_image_segment(image, &header, i, &segment); i++) {
        dynamic = segment.p_type == PT_DYNAMIC ? segment.p_vaddr : dynamic;
        if (segment.p_type != PT_LOAD)
            continue;
        bias = has_bias ? bias : start - align_down(segment.p_vaddr, reader->page);
        has_bias = true;
        core_notes_add_file(reader->notes, align_down(bias + segment.p_vaddr, reader->page),
                            align_up(bias + segment.p_vaddr + segment.p_filesz, reader->page),
                            align_down(segment.p_offset, reader->page), path);
    }
    return dynamic ? bias + dynamic : 0;
}

void core_list_loaded_files(struct core_notes *notes, struct copied_bytes *saved)
{
    enum { LOAD_BIAS, NAME, DYNAMIC, NEXT };
    struct reader reader = {notes, saved, MAX(auxv_value(notes, AT_PAGESZ), 4 * KIB)};
    if (reader.page & (reader.page - 1))
        return;
    uint64_t dynamic = add_file(&reader, align_down(auxv_value(notes, AT_PHDR), reader.page),
                                auxv_value(notes, AT_EXECFN));
    uint64_t library = 0;
    for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES && word_at(&reader, dynamic, 2 * i); i++)
        if (word_at(&reader, dynamic, 2 * i) == DT_DEBUG)
            library = word_at(&reader, word_at(&reader, dynamic, 2 * i + 1), 1);
    // The first is the program. A library's header is at its bias.
    for (size_t i = 0; i < MAX_LIBRARIES && (library = word_at(&reader, library, NEXT)); i++)
        if (word_at(&reader, library, LOAD_BIAS) != auxv_value(notes, AT_SYSINFO_EHDR))
            add_file(&reader, word_at(&reader, library, LOAD_BIAS),
                     word_at(&reader, library, NAME));
    core_notes_sort_files(notes);
}
