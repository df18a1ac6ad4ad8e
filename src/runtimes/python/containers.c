#include "runtimes/python/containers.h"

#include "base/text.h"

#define TYPE_HAS_INLINE_VALUES (1U << 2)
#define TYPE_HAS_MANAGED_DICT (1U << 4)
#define TYPE_IS_LIST (1U << 25)
#define MAX_ENTRIES (UINT64_C(1) << 24)
#define DELETED_HASH UINT64_MAX
#define WORD sizeof(uint64_t)
#define MAX_SLOTS 256
#define DEQUE_BLOCK 64

/* The caller frees them. NULL if they cannot be read. */
static uint64_t *read_entries(struct py_heap *heap, uint64_t address, uint64_t count,
                              size_t words_each)
{
    uint64_t last;
    // A count that is rubbish must not cost much.
    if (count > MAX_ENTRIES ||
        (count &&
         !memory_read_u64(heap->remote.memory, address + (count * words_each - 1) * WORD, &last)))
        return NULL;
    uint64_t *words = xcalloc(count * words_each + 1, WORD);
    if (memory_read(heap->remote.memory, address, words, count * words_each * WORD))
        return words;
    free(words);
    return NULL;
}

static uint64_t index_bytes(struct py_heap *heap, uint64_t keys)
{
    if (py_has(heap, KEYS_INDEX_LOG))
        return UINT64_C(1) << py_get(heap, keys, KEYS_INDEX_LOG) % 64;
    uint64_t size = py_get(heap, keys, KEYS_SIZE);
    return size * (size <= UINT8_MAX ? 1 : size <= UINT16_MAX ? 2 : 4);
}

/* Instances of one class share their keys, and then have their values apart. */
static bool read_table(struct py_heap *heap, uint64_t keys, uint64_t values, struct py_items *items)
{
    uint64_t count;
    if (!remote_read(&heap->remote, keys, KEYS_COUNT, &count))
        return false;
    size_t words = py_get(heap, keys, KEYS_KIND) ? 2 : 3; // Strings have their hashes in them.
    AUTO_FREE(uint64_t)
    entries = read_entries(
        heap, remote_address(&heap->remote, keys, KEYS_INDEX) + index_bytes(heap, keys), count,
        words);
    for (size_t i = 0; entries && i < count; i++) {
        const uint64_t *pair = &entries[(i + 1) * words - 2];
        uint64_t value =
            values ? remote_word(&heap->remote,
                                 values + remote_constant(&heap->remote, VALUES_ITEMS) + i * WORD)
                   : pair[1];
        if (pair[0] && value)
            vector_push(&items->list, (struct py_item){pair[0], value});
    }
    return entries;
}

bool py_dict_items(struct py_heap *heap, uint64_t dict, struct py_items *items)
{
    items->list.count = 0;
    return py_type_of(heap, dict)->flags & PY_TYPE_IS_DICT &&
           read_table(heap, py_get(heap, dict, DICT_KEYS), py_get(heap, dict, DICT_VALUES), items);
}

bool py_members(struct py_heap *heap, uint64_t container, struct py_items *items)
{
    items->list.count = 0;
    bool is_list = py_type_of(heap, container)->flags & TYPE_IS_LIST;
    if (!is_list && !py_is(heap, container, "set"))
        return false;
    size_t words = is_list ? 1 : 2;
    uint64_t count =
        is_list ? py_get(heap, container, OBJECT_SIZE) : py_get(heap, container, SET_MASK) + 1;
    AUTO_FREE(uint64_t)
    entries =
        read_entries(heap, py_get(heap, container, is_list ? LIST_ITEMS : SET_TABLE), count, words);
    for (const uint64_t *entry = entries; entry && entry < entries + count * words; entry += words)
        if (entry[0] && (is_list || entry[1] != DELETED_HASH))
            vector_push(&items->list, (struct py_item){.value = entry[0]});
    return entries;
}

/* From 3.11 on, an instance has only an array of values until someone asks for its dict. */
static void read_managed(struct py_heap *heap, uint64_t object, const struct py_type *type,
                         struct py_items *items)
{
    const struct py_build *build = heap->build;
    uint64_t dict = remote_word(&heap->remote, object - (build->is_free_threaded ? 1 : 3) * WORD);
    uint64_t values = 0;
    if (build->minor == 11)
        values = remote_word(&heap->remote, object - 4 * WORD);
    else if (build->minor == 12)
        values = dict & 1 ? dict + 1 : 0;
    else if (type->flags & TYPE_HAS_INLINE_VALUES &&
             py_get(heap, object + type->size, VALUES_ARE_VALID))
        values = object + type->size;
    if (values)
        read_table(heap, py_get(heap, type->address, TYPE_SHARED_KEYS), values, items);
    else
        py_dict_items(heap, dict, items);
}

void py_attributes(struct py_heap *heap, uint64_t object, struct py_items *items)
{
    items->list.count = 0;
    const struct py_type *type = py_type_of(heap, object);
    int64_t offset = (int64_t)py_get(heap, type->address, TYPE_DICT_OFFSET);
    if (heap->build->minor >= 11 && type->flags & TYPE_HAS_MANAGED_DICT)
        read_managed(heap, object, type, items);
    else if (offset > 0)
        py_dict_items(heap, remote_word(&heap->remote, object + (uint64_t)offset), items);
}

uint64_t py_find(struct py_heap *heap, const struct py_items *items, const char *key)
{
    VECTOR_EACH (item, &items->list)
        if (same_string(py_string(heap, item->key), key))
            return item->value;
    return 0;
}

uint64_t py_lookup(struct py_heap *heap, uint64_t dict, const char *key)
{
    AUTO_OWNER(struct py_items, list) items = {0};
    py_dict_items(heap, dict, &items);
    return py_find(heap, &items, key);
}

uint64_t py_attribute(struct py_heap *heap, uint64_t object, const char *name)
{
    AUTO_OWNER(struct py_items, list) items = {0};
    py_attributes(heap, object, &items);
    return py_find(heap, &items, name);
}

uint64_t py_member(struct py_heap *heap, uint64_t object, const char *name)
{
    uint64_t type = py_type_of(heap, object)->address;
    for (size_t steps = 0; type && steps < MAX_SLOTS;
         type = py_get(heap, type, TYPE_BASE), steps++) {
        char own[64];
        for (uint64_t member = py_get(heap, type, TYPE_MEMBERS);
             member && steps++ < MAX_SLOTS &&
             memory_read_string(heap->remote.memory, remote_word(&heap->remote, member), own,
                                sizeof(own));
             member += remote_size(&heap->remote, MEMBER_WHOLE))
            if (same_string(own, name))
                return remote_word(&heap->remote, object + py_get(heap, member, MEMBER_OFFSET));
    }
    return py_attribute(heap, object, name);
}

bool py_contents(struct py_heap *heap, uint64_t object, struct py_items *items)
{
    if (py_dict_items(heap, object, items) || py_members(heap, object, items))
        return true;
    size_t length = py_length(heap, object);
    // A gap means that it is still being filled, or that its length is wrong.
    uint64_t element;
    for (size_t i = 0; i < MIN(length, MAX_ENTRIES) && (element = py_element(heap, object, i)); i++)
        vector_push(&items->list, (struct py_item){.value = element});
    const struct py_type *type = py_type_of(heap, object);
    bool is_instance =
        !length && type->flags & PY_TYPE_IS_CLASS && !(type->flags & PY_TYPE_IS_TYPE);
    if (is_instance)
        py_attributes(heap, object, items);
    return length || is_instance;
}

/* A deque is a list of blocks, each with a link before its items and one after them. */
static void read_deque(struct py_heap *heap, uint64_t deque, struct py_items *items)
{
    const struct remote *remote = &heap->remote;
    uint64_t fields = remote_address(remote, deque, OBJECT_SIZE) + WORD;
    uint64_t block = remote_word(remote, fields), at = remote_word(remote, fields + 2 * WORD);
    for (uint64_t left = MIN(py_get(heap, deque, OBJECT_SIZE), MAX_ENTRIES);
         left-- && block && at < DEQUE_BLOCK;) {
        vector_push(&items->list,
                    (struct py_item){.value = remote_word(remote, block + ++at * WORD)});
        block = at == DEQUE_BLOCK ? remote_word(remote, block + (DEQUE_BLOCK + 1) * WORD) : block;
        at %= DEQUE_BLOCK;
    }
}

/* From Modules/_queuemodule.c, which has no header: a list and a position, and from 3.13 a ring. */
static void read_simple_queue(struct py_heap *heap, uint64_t queue, struct py_items *items)
{
    enum { LIST_AT = 2, POSITION_AT, RING_FIRST = 2, RING_ITEMS, RING_SIZE, RING_COUNT, WORDS };
    uint64_t words[WORDS];
    if (!memory_read(heap->remote.memory, remote_address(&heap->remote, queue, OBJECT_FIRST), words,
                     sizeof(words)))
        return;
    bool is_ring = heap->build->minor >= 13;
    uint64_t array = is_ring ? words[RING_ITEMS] : py_get(heap, words[LIST_AT], LIST_ITEMS);
    uint64_t size = is_ring ? words[RING_SIZE] : py_get(heap, words[LIST_AT], OBJECT_SIZE);
    uint64_t first = words[is_ring ? RING_FIRST : POSITION_AT];
    uint64_t count = is_ring ? words[RING_COUNT] : size - first;
    for (uint64_t i = 0; count <= size && i < MIN(count, MAX_ENTRIES); i++)
        vector_push(&items->list,
                    (struct py_item){
                        .value = remote_word(&heap->remote, array + (first + i) % size * WORD)});
}

void py_queued(struct py_heap *heap, uint64_t queue, struct py_items *items)
{
    uint64_t deque = py_attribute(heap, queue, "queue");
    items->list.count = 0;
    if (py_is(heap, deque, "collections.deque"))
        read_deque(heap, deque, items);
    else if (py_is(heap, queue, "_queue.SimpleQueue"))
        read_simple_queue(heap, queue, items);
}
