#include "snapshot/copied_bytes.h"

/* A span, and when it was added. */
struct layer {
    struct span span;
    size_t order;
};

struct layers {
    VECTOR(struct layer) list;
};

static uint64_t span_end(const struct span *span)
{
    return span->start + span->size;
}

static bool span_holds(const struct span *span, uint64_t address)
{
    return address - span->start < span->size;
}

const struct span *copied_bytes_find(struct copied_bytes *copied, uint64_t address)
{
    if (!copied->spans.count)
        return NULL;
    if (!span_holds(&copied->spans.items[copied->recent], address)) {
        size_t above = vector_upper_bound(&copied->spans, .start, address);
        if (!above || !span_holds(&copied->spans.items[above - 1], address))
            return NULL;
        copied->recent = above - 1;
    }
    return &copied->spans.items[copied->recent];
}

static size_t read_copied(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct copied_bytes *copied = CONTAINER_OF(self, struct copied_bytes, memory);
    size_t done = 0;
    for (const struct span *span; done < size && (span = copied_bytes_find(copied, address));) {
        size_t part = MIN(size - done, span_end(span) - address);
        memcpy((char *)buffer + done, span->bytes + (address - span->start), part);
        done += part;
        address += part;
    }
    return done;
}

void copied_bytes_init(struct copied_bytes *copied)
{
    *copied = (struct copied_bytes){.memory.read = read_copied};
}

void copied_bytes_add(struct copied_bytes *copied, struct span span)
{
    if (span.size && span_end(&span) > span.start)
        vector_push(&copied->spans, span);
}

/* `open` is kept in the order of addition, so its last layer is the one on top. */
static void open_layer(struct layers *open, struct layer layer)
{
    vector_push(&open->list, layer);
    struct layer *at = vector_last(&open->list);
    for (; at > open->list.items && at[-1].order > layer.order; at--)
        at[0] = at[-1];
    *at = layer;
}

/* Emits what shows of the open layers in [from, to). */
static void emit_visible(struct copied_bytes *copied, struct layers *open, uint64_t from,
                         uint64_t to)
{
    while (open->list.count && from < to) {
        const struct span *top = &vector_last(&open->list)->span;
        if (span_end(top) > from) {
            struct span part = {from, MIN(span_end(top), to) - from,
                                top->bytes + (from - top->start)};
            struct span *last = copied->spans.count ? vector_last(&copied->spans) : NULL;
            if (last && span_end(last) == from && last->bytes + last->size == part.bytes)
                last->size += part.size;
            else
                vector_push(&copied->spans, part);
            from += part.size;
        }
        if (span_end(top) <= from)
            open->list.count--;
    }
}

void copied_bytes_seal(struct copied_bytes *copied)
{
    AUTO_OWNER(struct layers, list) all = {0}, open = {0};
    vector_reserve(&all.list, copied->spans.count);
    for (size_t i = 0; i < copied->spans.count; i++)
        all.list.items[all.list.count++] = (struct layer){copied->spans.items[i], i};
    vector_sort_by(&all.list, .span.start);

    copied->spans.count = 0;
    for (size_t i = 0; i < all.list.count; i++) {
        open_layer(&open, all.list.items[i]);
        uint64_t next = i + 1 < all.list.count ? all.list.items[i + 1].span.start : UINT64_MAX;
        emit_visible(copied, &open, all.list.items[i].span.start, next);
    }
}

void copied_bytes_free(struct copied_bytes *copied)
{
    vector_free(&copied->spans);
    copied->recent = 0;
}
