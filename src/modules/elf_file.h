/* An untrusted ELF file or image, through libelf and libdw. Use it under a guard (module.h). */
#pragma once

#include "arch/arch.h"
#include "base/error.h"

#include <elfutils/libdw.h>
#include <gelf.h>

struct elf_file {
    Elf *elf;
    int fd; /* -1 for an image */
    const uint8_t *bytes;
    size_t size;
    char *path; /* for messages */

    void *owned_image;
    struct dwarf_image *dwarf_image;
    Dwarf *dwarf;
};

/* Takes fd, even on failure. Accepts 64-bit little-endian ELF. */
MUST_CHECK struct error *elf_file_open(int fd, const char *path, struct elf_file **file);
/* The same for bytes from malloc, which it takes. */
MUST_CHECK struct error *elf_file_from_image(void *image, size_t size, const char *path,
                                             struct elf_file **file);
/* Accepts NULL. */
void elf_file_close(struct elf_file *file);

/* A section's bytes as stored, with its address as start. Size 0 if it is absent or empty. */
struct span elf_file_section(const struct elf_file *file, const char *name);
/* The file's bytes from a virtual address to the end of its segment. Size 0 if there are none. */
struct span elf_file_at(const struct elf_file *file, uint64_t virtual_address);
/* In lower-case hex, for the caller to free; or NULL. */
char *elf_file_build_id(const struct elf_file *file);
bool elf_file_has_dwarf(const struct elf_file *file);

/*
 * Opens the DWARF, inflating compressed sections within a limit. The file owns the result. It
 * never follows .gnu_debugaltlink by itself.
 */
MUST_CHECK struct error *elf_file_dwarf(struct elf_file *file, Dwarf **dwarf);
