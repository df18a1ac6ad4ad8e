/*
 * C++20 coroutines. A frame starts with the function that resumes it and the one that destroys it.
 * The first is cleared when it ends. The rest of the frame, and who awaits it, is the library's.
 */
#include "remote/page_cache.h"
#include "remote/record.h"
#include "runtimes/awaits.h"
#include "runtimes/cxx/kinds.h"
#include "runtimes/cxx/malloc_blocks.h"

#define WORD sizeof(uint64_t)
#define PROMISE (2 * WORD)
#define LONGEST_FRAME (4 * KIB)
#define USUAL_FRAME 256

static const struct wait_form suspended = AWAIT_FORM(NULL, WAIT_EVENT, "waiting to be resumed");

struct cxx {
    struct process *process;
    struct coroutine_kinds kinds;
    struct task_walk *walk;
    struct page_cache cache;
};

static bool load(struct binary *binary, struct process *process UNUSED)
{
    return module_may_have_coroutines(binary->module);
}

static void destroy(void *state)
{
    coroutine_kinds_free(&((struct cxx *)state)->kinds);
    free(state);
}

static void *detect(struct process *process, const struct binaries *binaries)
{
    if (process->options->fibers == FIBERS_NONE)
        return NULL;
    struct cxx *cxx = xcalloc(1, sizeof(*cxx));
    cxx->process = process;
    VECTOR_EACH (binary, &binaries->list)
        coroutine_kinds_add(&cxx->kinds, binary->module);
    if (cxx->kinds.by_resume.count)
        return cxx;
    destroy(cxx);
    return NULL;
}

struct activity {
    struct hash_map running; /* frames that a thread was in, and whether it sleeps there */
    struct hash_map stacks;  /* the starts of the threads' mappings */
};

/* A thread that is in one of a kind's functions has that frame among its words. */
static void note_thread(struct cxx *cxx, const struct thread *thread, const struct hash_map *kinds,
                        struct activity *activity)
{
    struct arena names = {0};
    struct span stack = stack_in_use(cxx->process, thread, &names);
    const struct mapping *mapping = maps_find(cxx->process->maps, stack.start);
    if (mapping && !same_string(mapping->path, "[heap]"))
        hash_map_put(&activity->stacks, mapping->start, 1);
    const struct trace *trace = walk_trace(cxx->walk, thread);
    size_t registers = ARRAY_SIZE(thread->registers.value);
    for (size_t i = 0; i < registers + stack.size / WORD; i++) {
        uint64_t word =
            i < registers ? thread->registers.value[i] : record_word(stack, (i - registers) * WORD);
        const struct coroutine_kind *kind = hash_map_pointer(kinds, word);
        for (size_t n = 0; kind && n < trace->frames.count; n++) {
            uint64_t pc = trace_frame_address(&trace->frames.items[n]);
            if (module_holds(kind->module, pc) &&
                coroutine_owns(kind, module_symbol_at(kind->module, pc, &names, NULL)))
                hash_map_put(&activity->running, word, thread->state != THREAD_RUNNING);
        }
    }
    arena_free(&names);
}

/* Notes where a frame first points to another, or to its promise. Returns a hash of it. */
static uint64_t note_pointers(struct cxx *cxx, uint64_t frame, uint64_t size,
                              const struct hash_map *kinds, struct key_map *offsets)
{
    uint64_t words[LONGEST_FRAME / WORD];
    size = cxx->cache.memory.read(&cxx->cache.memory, frame, words, MIN(size, sizeof(words)));
    for (size_t i = size / WORD; i-- > PROMISE / WORD;)
        for (uint64_t other = words[i]; words[i] - other <= PROMISE; other -= PROMISE)
            if (other != frame && hash_map_find(kinds, other))
                key_map_put(offsets, KEY(frame, other), i);
    uint64_t hash = 0;
    for (size_t i = 0; i < size / WORD; i++)
        hash = hash_mix(hash, words[i]);
    return hash;
}

/* The two point to each other: the callee in its promise, and the caller among its variables. */
static uint64_t caller_of(struct cxx *cxx, uint64_t frame, const struct hash_map *kinds,
                          const struct key_map *offsets)
{
    uint64_t words[USUAL_FRAME / WORD];
    size_t size = cxx->cache.memory.read(&cxx->cache.memory, frame, words, sizeof(words));
    for (size_t i = PROMISE / WORD; i < size / WORD; i++) {
        uint64_t other = hash_map_find(kinds, words[i]) ? words[i] : words[i] - PROMISE;
        const uint64_t *up = key_map_find(offsets, KEY(frame, other));
        const uint64_t *down = up ? key_map_find(offsets, KEY(other, frame)) : NULL;
        if (up && frame - other < LONGEST_FRAME && key_map_find(offsets, KEY(frame, frame)))
            return other;
        if (down)
            return *up < *down ? other : 0;
    }
    return 0;
}

static void find(void *context, struct heap_search *search, struct awaits *found)
{
    struct cxx *cxx = context;
    struct remote memory = {NULL, &cxx->cache.memory};
    AUTO_OWNER(struct found_words, addresses) words = {0};
    heap_search_words(search, &cxx->kinds.by_resume, &words);
    page_cache_forget(&cxx->cache);
    size_t count = words.addresses.count;
    AUTO_FREE(struct block_use) uses = xcalloc(count + 1, sizeof(*uses));
    malloc_blocks_find(memory.memory, cxx->process->maps, &search->pages.present,
                       words.addresses.items, count, uses, search->deadline);
    struct hash_map kinds = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t frame = words.addresses.items[i];
        const struct coroutine_kind *kind =
            hash_map_pointer(&cxx->kinds.by_resume, remote_word(&memory, frame));
        // A module has tables of these functions.
        if (kind && uses[i].use != USE_FREE && !module_set_find(cxx->process->modules, frame) &&
            coroutine_home(&cxx->kinds, kind, remote_word(&memory, frame + WORD)))
            hash_map_put(&kinds, frame, (uintptr_t)kind);
    }
    struct activity activity = {0};
    for (size_t i = 0; kinds.count && i < cxx->walk->reader->thread_count; i++)
        note_thread(cxx, &cxx->walk->reader->threads[i], &kinds, &activity);
    struct key_map offsets = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t frame = words.addresses.items[i];
        struct coroutine_kind *kind = hash_map_pointer(&kinds, frame);
        const uint64_t *is_on_thread = hash_map_find(&activity.running, frame);
        if (!kind || (is_on_thread && *is_on_thread))
            continue;
        enum frame_home home =
            coroutine_home(&cxx->kinds, kind, remote_word(&memory, frame + WORD));
        const struct mapping *mapping = maps_find(cxx->process->maps, frame);
        const struct logical_frame *place =
            coroutine_place(&cxx->kinds, kind, memory.memory, frame);
        if (!place ||
            (home == OWN_BLOCK && mapping && hash_map_find(&activity.stacks, mapping->start)))
            continue;
        // A compiler may put it inside its caller's frame, which then needs no pointer to it.
        if (home == IN_CALLER)
            key_map_put(&offsets, KEY(frame, frame), 1);
        uint64_t stamp =
            note_pointers(cxx, frame, uses[i].use ? uses[i].size : USUAL_FRAME, &kinds, &offsets);
        vector_push(&found->list,
                    (struct await){frame, .frame = place, .state = FIBER_PARKED, .form = &suspended,
                                   .stamp = stamp,
                                   .is_doubtful = is_on_thread ||
                                                  uses[i].use != (home == OWN_BLOCK ? USE_START
                                                                                    : USE_INSIDE)});
    }
    VECTOR_EACH (await, &found->list)
        await->caller = caller_of(cxx, await->key, &kinds, &offsets);
    key_map_free(&offsets);
    hash_map_free(&kinds);
    hash_map_free(&activity.running);
    hash_map_free(&activity.stacks);
}

static void describe(void *state, struct task_walk *walk)
{
    struct cxx *cxx = state;
    cxx->walk = walk;
    page_cache_init(&cxx->cache, &cxx->process->target->memory);
    add_awaits(cxx->process, walk, &(struct await_source){CXX_LABEL, "coroutines", find, cxx},
               NULL);
    page_cache_free(&cxx->cache);
}

const struct runtime cxx_runtime = {
    .info = {.labels = LIST(CXX_LABEL), .noun = "coroutine", .wait_labels = LIST(AWAIT_KIND)},
    .load = load,
    .detect = detect,
    .steps = {.describe = describe},
    .destroy = destroy,
};
