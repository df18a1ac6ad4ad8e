#include "runtimes/go/layout.h"

#include "base/text.h"
#include "remote/page_cache.h"

#define MOST_GOROUTINES (64 * MIB)
#define LONGEST_WORD 64

static const struct field fields[GO_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/go/fields.def"
};

static bool refers_to(const struct go_references *references, uint64_t address)
{
    VECTOR_EACH (each, &references->addresses)
        if (*each == address)
            return true;
    return false;
}

bool go_read_list(const struct go_layout *layout, struct memory *memory, struct go_slice *list)
{
    return memory_read(memory, layout->all_goroutines, list, sizeof(*list)) &&
           list->count <= MOST_GOROUTINES;
}

/* allgadd appends to the list, and so refers to all three of its words. */
static bool find_list(struct memory *live, const struct go_image *image, struct go_layout *layout)
{
    AUTO_OWNER(struct go_references, addresses) references = {0};
    go_add_references(image, "runtime.allgadd", &references);
    VECTOR_EACH (address, &references.addresses) {
        struct go_slice list;
        uint64_t first;
        layout->all_goroutines = *address;
        if (refers_to(&references, *address + offsetof(struct go_slice, count)) &&
            refers_to(&references, *address + offsetof(struct go_slice, capacity)) &&
            go_read_list(layout, live, &list) && list.capacity <= 2 * MOST_GOROUTINES &&
            (!list.count || memory_read_u64(live, list.items, &first)))
            return true;
    }
    return false;
}

/* mcommoninit links an m into the list. Each has a g of its own, which points back to it. */
static bool find_machines(struct memory *live, const struct go_image *image,
                          struct go_layout *layout)
{
    AUTO_OWNER(struct go_references, addresses) references = {0};
    go_add_references(image, "runtime.mcommoninit", &references);
    struct remote remote = {&layout->fields, live};
    VECTOR_EACH (address, &references.addresses) {
        uint64_t machine = remote_word(&remote, *address);
        layout->all_machines = *address;
        // An m that is being linked in has no g yet.
        for (int i = 0; i < 2 && machine; i++, machine = remote_get(&remote, machine, M_NEXT))
            if (REMOTE_CHAIN(&remote, machine, M_SYSTEM, G_MACHINE) == machine)
                return true;
    }
    struct go_slice list;
    layout->all_machines = 0;
    return go_read_list(layout, live, &list) && !list.count;
}

static bool read_wait_reason(struct memory *live, uint64_t table, uint8_t reason,
                             char words[LONGEST_WORD])
{
    struct {
        uint64_t bytes, length;
    } string;
    if (!table || !memory_read(live, table + reason * sizeof(string), &string, sizeof(string)) ||
        !string.length || string.length >= LONGEST_WORD ||
        !memory_read(live, string.bytes, words, string.length))
        return false;
    words[string.length] = '\0';
    return true;
}

static uint64_t find_wait_reasons(struct memory *live, const struct go_image *image)
{
    AUTO_OWNER(struct go_references, addresses) references = {0};
    go_add_references(image, "runtime.goroutineheader", &references);
    for (int attempt = 0; attempt < 2; attempt++) {
        char words[LONGEST_WORD];
        VECTOR_EACH (address, &references.addresses)
            if (read_wait_reason(live, *address, 1, words) &&
                same_string(words, "GC assist marking"))
                return *address;
        /* Where it was not inlined. */
        if (!attempt)
            go_add_references(image, "runtime.waitReason.String", &references);
    }
    return 0;
}

void go_find_semaphores(const struct go_layout *layout, struct go_references *candidates)
{
    AUTO_OWNER(struct go_references, addresses) acquiring = {0}, releasing = {0};
    go_add_references(layout->image, "runtime.semrelease1", &releasing);
    go_add_references(layout->image, "runtime.semacquire1", &acquiring);
    VECTOR_EACH (address, &releasing.addresses)
        if (refers_to(&acquiring, *address) && !refers_to(candidates, *address))
            vector_push(&candidates->addresses, *address);
}

const char *go_layout_find(const struct process *process, const struct go_image *image,
                           struct go_layout *layout)
{
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &process->target->memory);
    struct memory *live = &cache.memory;
    *layout = (struct go_layout){.module = image->module, .image = image};
    // malg allocates a g.
    if (!go_layout_of_type(image, "runtime.malg", live, fields, ARRAY_SIZE(fields),
                           &layout->fields))
        return "the layout of a goroutine";
    layout->goroutine_size = layout_extent(&layout->fields, G_ID, G_START_PC);
    layout->machine_size = layout_extent(&layout->fields, M_TID, M_CURRENT);
    if (!find_list(live, image, layout))
        return "the list of goroutines";
    if (!find_machines(live, image, layout))
        return "the list of threads";
    layout->wait_reasons = find_wait_reasons(live, image);
    return NULL;
}

const char *go_wait_reason(const struct go_layout *layout, struct memory *live, uint8_t reason,
                           struct arena *arena)
{
    char words[LONGEST_WORD];
    bool known = read_wait_reason(live, layout->wait_reasons, reason, words);
    return known ? arena_strdup(arena, words) : NULL;
}
