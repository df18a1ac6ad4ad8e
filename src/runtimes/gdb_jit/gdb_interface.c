/*
 * The list of objects that a JIT keeps for debuggers, at __jit_debug_descriptor. It is read before
 * the stop and after it, never during it: an object that is the same both times describes the code
 * that was there in between.
 */
#include "base/clock.h"
#include "runtimes/gdb_jit/objects.h"

#define DESCRIPTOR_SYMBOL "__jit_debug_descriptor"
#define INTERFACE_VERSION 1
#define MAX_ENTRIES 1000000
/* How much is read to tell objects by their contents. The rest go by their address and size. */
#define FINGERPRINT_BUDGET (8 * MIB)

struct descriptor {
    uint32_t version;
    uint32_t action;
    uint64_t relevant_entry;
    uint64_t first_entry;
};

struct stored_entry {
    uint64_t next;
    uint64_t previous;
    uint64_t image;
    uint64_t size;
};

struct entry {
    uint64_t address;
    uint64_t image;
    uint64_t size;
    uint64_t fingerprint; /* or 0 */
};

struct entries {
    VECTOR(struct entry) list;
    struct hash_map by_address; /* an index into the list */
};

struct entry_range {
    uint64_t start;
    uint64_t end;
    uint64_t entry;
    uint64_t earlier_end; /* the furthest that any range before it in the index reaches */
};

struct gdb_jit {
    struct jit_objects objects;
    VECTOR(uint64_t) descriptors;
    struct entries before;
    struct entries after;
    bool indexed;
    VECTOR(struct entry_range) ranges;
};

static struct memory *live_memory(const struct gdb_jit *jit)
{
    return &jit->objects.process->target->memory;
}

static struct entry *entry_at(const struct entries *entries, uint64_t address)
{
    const uint64_t *index = hash_map_find(&entries->by_address, address);
    return index ? &entries->list.items[*index] : NULL;
}

/* False if a list breaks off or runs in a circle. */
static bool read_entries(const struct gdb_jit *jit, struct entries *entries)
{
    bool whole = true;
    VECTOR_EACH (address, &jit->descriptors) {
        struct descriptor descriptor;
        if (!memory_read(live_memory(jit), *address, &descriptor, sizeof(descriptor)) ||
            descriptor.version != INTERFACE_VERSION)
            continue;
        uint64_t at = descriptor.first_entry;
        struct stored_entry stored;
        while (at && entries->list.count < MAX_ENTRIES && !entry_at(entries, at) &&
               memory_read(live_memory(jit), at, &stored, sizeof(stored))) {
            hash_map_put(&entries->by_address, at, entries->list.count);
            vector_push(&entries->list, (struct entry){at, stored.image, stored.size});
            at = stored.next;
        }
        whole &= at == 0;
    }
    return whole;
}

static uint64_t fingerprint(const uint8_t *image, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, image + at, MIN(sizeof(word), size - at));
        hash = hash_mix(hash, word);
    }
    return hash | 1;
}

static uint64_t read_fingerprint(const struct gdb_jit *jit, const struct entry *entry)
{
    AUTO_FREE(uint8_t) image = jit_object_read(live_memory(jit), entry->image, entry->size);
    return image ? fingerprint(image, entry->size) : 0;
}

static void take_fingerprints(struct gdb_jit *jit)
{
    size_t budget = FINGERPRINT_BUDGET;
    VECTOR_EACH (entry, &jit->before.list) {
        if (entry->size > budget)
            continue;
        budget -= entry->size;
        entry->fingerprint = read_fingerprint(jit, entry);
    }
}

static bool is_same_object(const struct entry *before, const struct entry *after)
{
    return before && after && before->image == after->image && before->size == after->size &&
           before->fingerprint == after->fingerprint;
}

/* Whether every object of before the stop is still there, so that none can have been replaced. */
static bool nothing_was_removed(struct gdb_jit *jit)
{
    bool all_there = true;
    VECTOR_EACH (before, &jit->before.list) {
        struct entry *after = entry_at(&jit->after, before->address);
        if (after && before->fingerprint)
            after->fingerprint = read_fingerprint(jit, after);
        all_there &= is_same_object(before, after);
    }
    return all_there;
}

static void warn(const struct gdb_jit *jit, const char *code, const char *what)
{
    warnings_add(jit->objects.process->warnings, WARNING_NOTE, code,
                 "some JIT frames may have no name: %s", what);
}

static void index_entries(struct gdb_jit *jit)
{
    jit->indexed = true;
    if (!read_entries(jit, &jit->after))
        warn(jit, "jit_list_damaged", "the list at " DESCRIPTOR_SYMBOL " breaks off or loops");
    bool trust_new = nothing_was_removed(jit);
    if (!trust_new)
        warn(jit, "jit_code_changed", "code was unloaded or replaced during the dump");

    AUTO_OWNER(struct code_ranges, list) code = {0};
    VECTOR_EACH (entry, &jit->after.list) {
        if (deadline_passed(jit->objects.process->deadline) || jit->ranges.count > MAX_ENTRIES)
            break;
        if (!trust_new && !is_same_object(entry_at(&jit->before, entry->address), entry))
            continue;
        code.list.count = 0;
        if (!jit_object_ranges(live_memory(jit), entry->image, entry->size, &code))
            warn(jit, "jit_object_unreadable", "a registered object is damaged or is not ELF");
        VECTOR_EACH (range, &code.list)
            vector_push(&jit->ranges,
                        (struct entry_range){range->start, range->end, entry->address});
    }
    vector_sort_by(&jit->ranges, .start);
    uint64_t end = 0;
    VECTOR_EACH (range, &jit->ranges) {
        range->earlier_end = end;
        end = MAX(end, range->end);
    }
}

static uint64_t find_object(struct jit_objects *objects, uint64_t address)
{
    struct gdb_jit *jit = CONTAINER_OF(objects, struct gdb_jit, objects);
    if (!jit->indexed)
        index_entries(jit);
    size_t count = vector_upper_bound(&jit->ranges, .start, address);
    const struct entry_range *range = count ? &jit->ranges.items[count - 1] : NULL;
    // Of two objects that claim the same code, one is stale, and nothing says which.
    return range && address < range->end && address >= range->earlier_end ? range->entry : 0;
}

static uint8_t *read_object(struct jit_objects *objects, uint64_t key, size_t *size)
{
    struct gdb_jit *jit = CONTAINER_OF(objects, struct gdb_jit, objects);
    const struct entry *entry = entry_at(&jit->after, key);
    uint8_t *image = jit_object_read(live_memory(jit), entry->image, entry->size);
    struct stored_entry now;
    if (image && memory_read(live_memory(jit), key, &now, sizeof(now)) &&
        now.image == entry->image && now.size == entry->size &&
        (!entry->fingerprint || entry->fingerprint == fingerprint(image, entry->size))) {
        *size = entry->size;
        return image;
    }
    free(image);
    return NULL;
}

static bool has_code_outside_modules(const struct process *process)
{
    VECTOR_EACH (mapping, &process->maps->list)
        if (mapping->executable && strcmp(mapping->path, "[vsyscall]") != 0 &&
            !module_set_find(process->modules, mapping->start))
            return true;
    return false;
}

static void destroy(void *state)
{
    struct gdb_jit *jit = state;
    jit_objects_free(&jit->objects);
    vector_free(&jit->descriptors);
    vector_free(&jit->ranges);
    vector_free(&jit->before.list);
    vector_free(&jit->after.list);
    hash_map_free(&jit->before.by_address);
    hash_map_free(&jit->after.by_address);
    free(jit);
}

static void *detect(struct process *process, const struct binaries *binaries UNUSED)
{
    if (!has_code_outside_modules(process))
        return NULL;
    struct gdb_jit *jit = xcalloc(1, sizeof(*jit));
    jit->objects = (struct jit_objects){
        .source = {.rule = jit_objects_rule, .name = jit_objects_name},
        .process = process,
        .origin = "jit",
        .find = find_object,
        .read = read_object,
    };

    // Each copy of LLVM has its own list, and a program need not export the one that it defines.
    VECTOR_EACH (module, &process->modules->loaded) {
        struct symbol_match match;
        if (module_find_export(*module, DESCRIPTOR_SYMBOL, &match) ||
            ((*module)->is_executable && module_find_symbol(*module, DESCRIPTOR_SYMBOL, &match)))
            vector_push(&jit->descriptors, match.address);
    }
    if (jit->descriptors.count == 0) {
        destroy(jit);
        return NULL;
    }
    read_entries(jit, &jit->before);
    take_fingerprints(jit);
    return jit;
}

static struct code_source *code(void *state, UNUSED const struct instant *instant)
{
    return &((struct gdb_jit *)state)->objects.source;
}

const struct runtime gdb_jit_runtime = {
    .info.labels = LIST("jit"),
    .detect = detect,
    .code = code,
    .destroy = destroy,
};
