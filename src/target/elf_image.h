/* The headers and notes in the bytes of an ELF file, which may be cut short or be anything. */
#pragma once

#include "arch/arch.h"

#include <elf.h>
#include <string.h>

/* As much of [offset, offset + size) as the span has. */
struct span span_slice(struct span whole, uint64_t offset, uint64_t size);
/* Copies all of [offset, offset + size), or nothing. */
bool span_copy(struct span from, uint64_t offset, void *to, size_t size);

/* A little-endian number of up to 8 bytes; 0 if it is not within the span. */
uint64_t span_word(struct span from, uint64_t offset, size_t size);

/* Whether these bytes start like a little-endian ELF file. Records of 32 bits come out widened. */
bool elf_image_header(struct span image, Elf64_Ehdr *header);
/* False if that program header is not within the bytes. */
bool elf_image_segment(struct span image, const Elf64_Ehdr *header, size_t index,
                       Elf64_Phdr *segment);

/* The size of an address in the file. */
static inline size_t elf_word_size(const Elf64_Ehdr *header)
{
    return header->e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
}

static inline size_t elf_symbol_size(size_t word_size)
{
    return word_size == 4 ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
}

/* False if that entry is not within the table. */
static inline bool elf_table_symbol(struct span table, size_t word_size, size_t index,
                                    Elf64_Sym *symbol)
{
    if (word_size == 8 && index < table.size / sizeof(*symbol)) {
        memcpy(symbol, table.bytes + index * sizeof(*symbol), sizeof(*symbol));
        return true;
    }
    Elf32_Sym narrow;
    if (word_size == 8 || !span_copy(table, index * sizeof(narrow), &narrow, sizeof(narrow)))
        return false;
    *symbol = (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                          narrow.st_shndx, narrow.st_value, narrow.st_size};
    return true;
}

struct elf_note {
    uint32_t type;
    struct span owner;
    struct span body;
};

/* Takes the first note off `rest`, given the alignment of its segment. False at the end. */
bool elf_next_note(struct span *rest, uint64_t alignment, struct elf_note *note);
bool elf_note_is(const struct elf_note *note, const char *owner, uint32_t type);

/* The build ID among these notes. Size 0 if there is none. */
struct span elf_notes_build_id(struct span notes, uint64_t alignment);
/* The same from the segments of a file, or of its first bytes. */
struct span elf_image_build_id(struct span image);
