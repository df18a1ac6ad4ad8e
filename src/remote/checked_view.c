#include "remote/checked_view.h"

#include <libdeflate.h>

#define PAGES_AT_ONCE 16

static void check_page(struct checked_view *view, uint64_t page, uint8_t *bytes)
{
    if (view->stopped && ranges_contain(&view->hot, page) &&
        memory_read(view->stopped, page, bytes, SMALL_PAGE))
        return;
    uint64_t checksum = libdeflate_crc32(0, bytes, SMALL_PAGE);
    uint64_t *earlier = hash_map_find(&view->checksums, page);
    if (earlier && *earlier != checksum)
        ranges_add(&view->changed, page, page + SMALL_PAGE);
    view->has_new_pages |= !earlier;
    if (!earlier || *earlier != checksum)
        hash_map_put(&view->checksums, page, checksum);
}

static size_t read_checked(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct checked_view *view = CONTAINER_OF(self, struct checked_view, memory);
    uint8_t pages[PAGES_AT_ONCE * SMALL_PAGE];
    size_t done = 0;
    while (done < size) {
        uint64_t first = align_down(address + done, SMALL_PAGE), skipped = address + done - first;
        size_t wanted = MIN(align_up(skipped + size - done, SMALL_PAGE), sizeof(pages));
        size_t got = align_down(view->source->read(view->source, first, pages, wanted), SMALL_PAGE);
        for (size_t at = 0; at < got; at += SMALL_PAGE)
            check_page(view, first + at, pages + at);
        size_t useful = got > skipped ? MIN(got - skipped, size - done) : 0;
        memcpy((uint8_t *)buffer + done, pages + skipped, useful);
        done += useful;
        if (got < wanted) {
            // It may have been unmapped since the stop.
            view->has_new_pages |= hash_map_find(&view->checksums, first + got) != NULL;
            break;
        }
    }
    return done;
}

void checked_view_init(struct checked_view *view, struct memory *source)
{
    *view = (struct checked_view){{read_checked}, source};
}

bool checked_view_is_verified(const struct checked_view *view)
{
    return view->stopped && !view->has_new_pages && !view->changed.list.count;
}

void checked_view_advance(struct checked_view *view)
{
    ranges_tidy(&view->changed);
    ranges_unite(&view->hot, &view->changed);
    view->changed.list.count = 0;
    view->has_new_pages = false;
    view->stopped = NULL;
}

void checked_view_free(struct checked_view *view)
{
    hash_map_free(&view->checksums);
    ranges_free(&view->hot);
    ranges_free(&view->changed);
}
