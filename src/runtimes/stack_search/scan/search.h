/*
 * Finds the pages that hold stacks and handles, while the target runs. It remembers pages and not
 * contexts, which will have moved by the time of the stop.
 */
#pragma once

#include "remote/resident.h"
#include "runtimes/stack_search/code_index.h"
#include "runtimes/stack_search/scan/activity.h"
#include "runtimes/stack_search/scan/free_chunks.h"

/* A context's fields and its runtime's lie within this of its slot or its handle. */
#define RECORD_MARGIN 384

struct search {
    int64_t started;
    struct activity before;
    bool target_ran; /* during the search */

    struct residency residency;
    uint64_t searched; /* bytes */
    bool out_of_time;

    bool found_slots;
    struct ranges pages; /* with stacks or handles; empty unless slots were found */
    struct ranges blank; /* the zeros in those pages that lie outside their stacks */
    struct free_chunks free_chunks;
};

/* Whether it gives up after about two seconds. */
bool search_has_budget(const struct process *process);
/* Fills all of search. False, with errno, if the process's pages cannot be listed. */
bool search_run(struct search *search, struct code_index *index);
/* The pages that are resident now, and were not at the search. */
struct ranges search_new_pages(const struct search *search, const struct process *process,
                               int64_t deadline);
void search_free(struct search *search);
