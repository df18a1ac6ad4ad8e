#include "remote/page_cache.h"

#include "base/alloc.h"

#include <string.h>

#define PAGE 4096
#define SLOTS 1024
/* A longer read would push out much, and gains nothing. */
#define LONGEST_CACHED_READ (2 * PAGE)

struct cached_page {
    uint64_t start;
    size_t size;
    uint8_t *bytes;
};

static const struct cached_page *page_at(struct page_cache *cache, uint64_t start)
{
    if (!cache->pages)
        cache->pages = xcalloc(SLOTS, sizeof(*cache->pages));
    // Heaps and arenas start at round addresses, so the high bits take part.
    struct cached_page *page = &cache->pages[(start / PAGE + (start >> 22) * 131) % SLOTS];
    if (page->start != start) {
        page->bytes = page->bytes ? page->bytes : xmalloc(PAGE);
        page->start = start;
        page->size = cache->source->read(cache->source, start, page->bytes, PAGE);
    }
    return page;
}

static size_t read_cached(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct page_cache *cache = CONTAINER_OF(self, struct page_cache, memory);
    if (size > LONGEST_CACHED_READ)
        return cache->source->read(cache->source, address, buffer, size);
    size_t done = 0;
    while (done < size) {
        size_t offset = (address + done) % PAGE;
        const struct cached_page *page = page_at(cache, address + done - offset);
        if (offset >= page->size)
            break;
        size_t part = MIN(size - done, page->size - offset);
        memcpy((uint8_t *)buffer + done, page->bytes + offset, part);
        done += part;
    }
    return done;
}

void page_cache_init(struct page_cache *cache, struct memory *source)
{
    *cache = (struct page_cache){{read_cached}, source};
}

void page_cache_forget(struct page_cache *cache)
{
    for (size_t i = 0; cache->pages && i < SLOTS; i++)
        cache->pages[i].start = cache->pages[i].size = 0;
}

void page_cache_free(struct page_cache *cache)
{
    for (size_t i = 0; cache->pages && i < SLOTS; i++)
        free(cache->pages[i].bytes);
    free(cache->pages);
    cache->pages = NULL;
}
