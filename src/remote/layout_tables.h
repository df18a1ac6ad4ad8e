/*
 * Choosing the layout of a runtime's release. Each file in the runtime's layouts/ is one table,
 * which scripts/make-layout writes. A build's own DWARF and what it publishes correct the table,
 * and the result is used only if it fits the process.
 */
#pragma once

#include "modules/module.h"
#include "remote/layout.h"

#include <elf.h>

struct layout_table {
    const char *series; /* such as "3.12": the releases that encode things alike */
    unsigned patch;     /* the one of them that it was made from */
    uint16_t machine;
    const struct field_place *places;
};

/* What those files are made of. The includer defines TABLED_FIELDS as their number. */
#define LAYOUT(series, patch, machine, ...)                                                        \
    {series, patch, machine, (const struct field_place[TABLED_FIELDS]){__VA_ARGS__}},
/* In place of a machine, for a runtime that lays out its objects itself. */
#define ANY_64_BIT EM_NONE
#define NO_PLACE                                                                                   \
    {                                                                                              \
        0                                                                                          \
    }

struct layout_search {
    const struct field *fields;
    size_t count;
    const struct layout_table *tables; /* oldest first, ending with an empty one */
    struct module *module;
    char series[16];
    unsigned patch;
    /* Code whose unit of DWARF has the types; or 0. Reading all units would take too long. */
    uint64_t typed_code;
    /* Puts in what the runtime publishes, and checks the result against the process. */
    bool (*complete)(struct layout *layout, void *context);
    void *context;
};

/* Sets the series and the patch from text that starts as in "3.12.4". */
void layout_search_set_release(struct layout_search *search, const char *release);
/* If no layout can be trusted, says why, as in "it is 3.16, and ...". */
MUST_CHECK struct error *layout_find(struct layout *layout, const struct layout_search *search);
