/* Where separate debug files are sought. */
#pragma once

#include "base/warnings.h"
#include "modules/debug_places.h"
#include "modules/elf_file.h"

struct debug_request {
    const char *owner_path; /* the file that refers to the wanted one */
    const char *build_id;   /* or NULL */
    const char *link;       /* from .gnu_debuglink or .gnu_debugaltlink, or NULL */
    uint32_t link_crc;      /* checked where there is no build ID */
    bool owner_in_our_root; /* it is a debug file of ours, not a file of the target's */
    bool local_only;        /* do not ask debuginfod */
};

/* The matching file, or NULL. A candidate that exists but cannot serve gets a warning. */
struct elf_file *debug_search_find(const struct debug_search *search,
                                   const struct debug_request *request, struct warnings *warnings);

/*
 * The first file called request->link, in the places where split DWARF may be, for which `accept`
 * returns no error; or NULL. `directory` is the one that the compiler ran in, or NULL.
 */
struct elf_file *debug_search_split(const struct debug_search *search,
                                    const struct debug_request *request, const char *directory,
                                    struct warnings *warnings,
                                    struct error *(*accept)(struct elf_file *file, void *argument),
                                    void *argument);
