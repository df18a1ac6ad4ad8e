/* Reads the target a page at a time, for records that lie close together or are read often. */
#pragma once

#include "snapshot/memory.h"

/* What it gives may be stale, so one cache serves one side of the stop. */
struct page_cache {
    struct memory memory;
    struct memory *source;
    struct cached_page *pages; /* allocated at the first read */
};

void page_cache_init(struct page_cache *cache, struct memory *source);
/* Later reads are fresh. */
void page_cache_forget(struct page_cache *cache);
/* Afterwards the cache is empty, and can be used again. */
void page_cache_free(struct page_cache *cache);

#define AUTO_CACHE __attribute__((cleanup(page_cache_free)))
