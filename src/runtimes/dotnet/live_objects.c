#include "runtimes/dotnet/live_objects.h"

#include "remote/marking.h"

#define WORD sizeof(uint64_t)
#define HAS_REFERENCES (1U << 24)
#define HAS_ITEMS (1U << 31)
#define RECENT_TYPES 256

/* From src/coreclr/gc/handletablepriv.h. The handles follow a page of tables. */
#define SEGMENT_SIZE (64 * KIB)
#define BLOCKS 120
#define HANDLES_IN_BLOCK 64
enum { WEAK_SHORT, WEAK_LONG, STRONG, PINNED, DEPENDENT = 6, ASYNC_PINNED, SIZED };

struct segment_header {
    uint8_t ages[4 * BLOCKS];
    uint8_t next_block[BLOCKS];
    uint8_t free_masks[8 * BLOCKS];
    uint8_t kind[BLOCKS];
};

struct type {
    uint64_t address;
    uint32_t size, item_size; /* both 0 if it has no references, or is no type */
    const void *wanted;
};

struct visiting {
    const struct remote *clr;
    const struct clr_census *census;
    struct hash_map types;
    const struct type *recent[RECENT_TYPES];
    struct arena arena;
};

/* A type and its class point to each other. */
static const struct type *read_type(struct visiting *visiting, uint64_t address)
{
    const struct remote *clr = visiting->clr;
    struct type *type = hash_map_pointer(&visiting->types, address);
    if (type)
        return type;
    type = arena_copy(&visiting->arena, &(struct type){address}, sizeof(*type));
    hash_map_put(&visiting->types, address, (uintptr_t)type);
    uint64_t flags = remote_get(clr, address, TYPE_FLAGS);
    uint64_t canonical = flags & HAS_REFERENCES ? clr_canonical_type(clr, address) : 0;
    if (!canonical || REMOTE_CHAIN(clr, canonical, TYPE_CLASS, CLASS_TYPE) != canonical)
        return type;
    type->size = remote_get(clr, address, TYPE_SIZE);
    type->item_size = flags & HAS_ITEMS ? (uint16_t)flags : 0;
    type->wanted = type->item_size || !visiting->census
                       ? NULL
                       : visiting->census->wants(visiting->census->context, address);
    return type;
}

/* An object's size counts the word before it. */
static struct object_part visit(void *context, uint64_t object,
                                const uint8_t head[OBJECT_HEAD_SIZE])
{
    struct visiting *visiting = context;
    struct {
        uint64_t type;
        uint32_t length;
    } fields;
    memcpy(&fields, head, sizeof(fields));
    fields.type &= ~(WORD - 1);
    const struct type **type = &visiting->recent[fields.type / WORD % RECENT_TYPES];
    if (!*type || (*type)->address != fields.type)
        *type = read_type(visiting, fields.type);
    if ((*type)->wanted)
        visiting->census->visit(visiting->census->context, object, (*type)->wanted);
    uint64_t size = (*type)->size + (uint64_t)(*type)->item_size * fields.length;
    return (struct object_part){WORD, size ? size - WORD : 0};
}

/* Ages are small or unset, and the blocks are linked in a few long lists. */
static bool is_segment(const struct segment_header *header)
{
    for (size_t i = 0; i < sizeof(header->ages); i++)
        if (header->ages[i] > 0x3f && header->ages[i] != UINT8_MAX)
            return false;
    bool is_linked[UINT8_MAX + 1] = {0};
    size_t linked = 0;
    for (size_t i = 0; i < BLOCKS; i++) {
        linked += header->next_block[i] < BLOCKS && !is_linked[header->next_block[i]];
        is_linked[header->next_block[i]] = true;
    }
    return linked >= BLOCKS - 2;
}

/* Statics are in arrays that handles hold. Nothing lists the segments, but they are aligned. */
static void add_handles(struct marking *marking, struct memory *memory,
                        const struct ranges *present)
{
    VECTOR_EACH (range, &present->list) {
        for (uint64_t at = align_up(range->start, SEGMENT_SIZE); at < range->end;
             at += SEGMENT_SIZE) {
            struct segment_header header;
            uint8_t handles[HANDLES_IN_BLOCK * WORD];
            if (!memory_read(memory, at, &header, sizeof(header)) || !is_segment(&header))
                continue;
            for (size_t i = 0; i < BLOCKS; i++)
                if (header.kind[i] >= STRONG && header.kind[i] <= SIZED &&
                    header.kind[i] != DEPENDENT &&
                    memory_read(memory, at + SMALL_PAGE + i * sizeof(handles), handles,
                                sizeof(handles)))
                    marking_add_roots(marking, (struct span){.size = sizeof(handles), handles});
        }
    }
}

static struct marking *begin_marking(struct visiting *visiting, const struct heap_search *search)
{
    return marking_new(&(struct object_graph){&search->process->target->memory,
                                              &search->pages.present, search->deadline, WORD,
                                              .visit = visit, visiting});
}

static void end_marking(struct visiting *visiting, struct marking *marking)
{
    marking_free(marking);
    hash_map_free(&visiting->types);
    arena_free(&visiting->arena);
}

bool clr_leads_to(const struct remote *clr, struct heap_search *search, uint64_t from, uint64_t to)
{
    struct visiting visiting = {clr};
    struct marking *marking = begin_marking(&visiting, search);
    uint64_t reached = 0;
    marking_watch(marking, to);
    marking_add_root(marking, from);
    marking_run_to_watched(marking, &reached);
    end_marking(&visiting, marking);
    return reached;
}

void clr_visit_live_objects(const struct remote *clr, struct heap_search *search,
                            const struct copier *snapshot, const struct thread_keys *threads,
                            const struct clr_census *census)
{
    struct target *target = search->process->target;
    struct visiting visiting = {clr, census};
    struct marking *marking = begin_marking(&visiting, search);
    add_handles(marking, &target->memory, &search->pages.present);
    VECTOR_EACH (thread, &threads->list)
        marking_add_root(marking, REMOTE_CHAIN(clr, *thread, THREAD_LOCALS, LOCALS_STATICS));
    for (size_t i = 0; i < snapshot->thread_count; i++)
        marking_add_stack(marking, &snapshot->threads[i],
                          stack_in_use(search->process, &snapshot->threads[i], &visiting.arena));
    search->is_cut_short |= !marking_run(marking);
    end_marking(&visiting, marking);
}
