/* The ELF file behind a mapping, and where it was loaded. Private to src/modules; needs a guard. */
#pragma once

#include "modules/elf_file.h"
#include "target/target.h"

struct loaded_file {
    struct elf_file *file; /* NULL if the mapping is no part of a loaded ELF file */
    uint64_t bias;
    uint64_t start;
    uint64_t end;
    bool not_elf;   /* so no other mapping of this file is worth a look */
    bool too_large; /* to be copied from memory */
    int open_errno; /* why the file could not be opened, in which case it is an image; or 0 */
};

/*
 * `code` is an executable mapping. `anchor` is that one or, where the code was moved onto other
 * pages, a neighbour that still maps the file.
 */
struct loaded_file loaded_file_open(struct target *target, const struct maps *maps,
                                    const struct mapping *anchor, const struct mapping *code);
/*
 * The same with a file that is open already, and seems to be that one. If it is not, the result has
 * no file. It is never closed.
 */
struct loaded_file loaded_file_reuse(struct target *target, const struct maps *maps,
                                     const struct mapping *anchor, const struct mapping *code,
                                     struct elf_file *file);
