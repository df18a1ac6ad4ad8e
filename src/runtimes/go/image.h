/* Where a Go program or library keeps its tables. Stripping removes none of them. */
#pragma once

#include "runtimes/runtime.h"

/* The versions of the tables, by the first release that has them. */
#define PCLNTAB_1_18 0xfffffff0U
#define PCLNTAB_1_20 0xfffffff1U

/* All addresses are the target's. */
#define GO_DATA_CANDIDATES 16

struct go_image {
    struct module *module;
    uint32_t version;
    uint8_t pc_quantum;
    uint64_t function_count;
    uint64_t function_names;
    uint64_t unit_files;
    uint64_t file_names;
    uint64_t pc_values;
    uint64_t functions;
    uint64_t function_data;
    uint64_t text; /* what the functions' offsets count from */
    uint64_t first_pc;
    uint64_t last_pc;
    struct address_range globals[2];    /* that may have pointers */
    struct address_range plain_globals; /* that start as zeros, and have none */
    /* The words of moduledata among which function_data is, since releases move it. */
    uint64_t function_data_candidates[GO_DATA_CANDIDATES];
};

/* Whether Go's linker had a part in it. Cheap. */
bool go_built(struct module *module);
/* Whether it uses the program's runtime. Its own copy, which it exports, never runs. */
bool go_is_plugin(struct module *module);
/* False if the module has no tables of a version that is known. */
bool go_image_find(const struct process *process, struct module *module, struct go_image *image);
