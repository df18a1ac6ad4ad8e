/* The headers and notes in the bytes of an ELF file, which may be cut short or be anything. */
#pragma once

#include "arch/arch.h"

#include <elf.h>

/* As much of [offset, offset + size) as the span has. */
struct span span_slice(struct span whole, uint64_t offset, uint64_t size);
/* Copies all of [offset, offset + size), or nothing. */
bool span_copy(struct span from, uint64_t offset, void *to, size_t size);

/* Whether this starts a 64-bit little-endian ELF file, the only kind that we read. */
bool elf_header_is_supported(const Elf64_Ehdr *header);
/* Whether these bytes start like such a file, and if so its header. */
bool elf_image_header(struct span image, Elf64_Ehdr *header);
/* False if that program header is not within the bytes. */
bool elf_image_segment(struct span image, const Elf64_Ehdr *header, size_t index,
                       Elf64_Phdr *segment);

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
