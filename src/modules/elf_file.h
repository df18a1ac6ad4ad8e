/* An untrusted ELF file or image, through libelf and libdw. Use it under a guard (module.h). */
#pragma once

#include "base/error.h"
#include "target/elf_image.h"

#include <elfutils/libdw.h>
#include <gelf.h>

struct elf_file {
    Elf *elf;
    const uint8_t *bytes;
    size_t size;
    char *path; /* for messages */

    Elf64_Ehdr header;
    Elf64_Phdr *segments;
    size_t segment_count;
    /* For an image read from memory: what the loader may have added to the dynamic section. */
    uint64_t dynamic_bias;
    bool in_our_root; /* a debug file that was found outside the target's root */

    void *owned_image; /* NULL for a mapped file */
    /* What elf_file_dwarf has made of it, and how to free that. */
    Dwarf *dwarf;
    struct dwarf_image *dwarf_image;
    void (*free_dwarf)(struct dwarf_image *image);
};

/* Takes fd, even on failure. Accepts little-endian ELF. */
MUST_CHECK struct error *elf_file_open(int fd, const char *path, struct elf_file **file);
/* The same for bytes from malloc, which it takes. */
MUST_CHECK struct error *elf_file_from_image(void *image, size_t size, const char *path,
                                             struct elf_file **file);
/* Accepts NULL. */
void elf_file_close(struct elf_file *file);

/* Lets these bytes, which are not wanted again soon, stop counting as our memory. Accepts NULL. */
void elf_file_forget(const struct elf_file *file, struct span bytes);

/* Whether the file ends before its section headers do. */
bool elf_file_is_truncated(const struct elf_file *file);
/* The first segment of a type, or NULL. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
/* False if there is no such section, or it has no bytes in this file. */
bool elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
/* Size 0 unless they all lie inside the file. */
struct span elf_file_section_bytes(const struct elf_file *file, const GElf_Shdr *header);
/* A section's bytes as stored, with its address as start. Size 0 if it is absent or empty. */
struct span elf_file_section(const struct elf_file *file, const char *name);
/* The file's bytes from a virtual address to the end of its segment. Size 0 if there are none. */
struct span elf_file_at(const struct elf_file *file, uint64_t virtual_address);
/* In lower-case hex, for the caller to free; or NULL. */
char *elf_file_build_id(const struct elf_file *file);
bool elf_file_has_dwarf(const struct elf_file *file);
/* An item of a table of 32-bit words. */
uint32_t word_or(struct span table, size_t index, uint32_t beyond_end);
/* The string at offset, or NULL unless it ends inside the table. */
const char *string_table_at(struct span table, uint64_t offset);
/* In lower-case hex, for the caller to free; NULL if it has no plausible length. */
char *build_id_text(const uint8_t *bytes, size_t size);
