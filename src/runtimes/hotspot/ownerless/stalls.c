#include "runtimes/hotspot/ownerless/stalls.h"

#define MOST_COUNTER_BYTES MIB
#define SYNCHRONIZING 1

/* The counters that jstat reads. Their times are in ticks, which on Linux are nanoseconds. */
static struct heap_use read_counters(const struct java_heap *heap)
{
    const struct remote *memory = &heap->memory;
    struct heap_use use = {.limit = heap->model->heap_limit};
    uint64_t start = remote_static(memory, COUNTERS);
    size_t size = MIN(remote_get(memory, start, COUNTERS_USED), MOST_COUNTER_BYTES);
    AUTO_FREE(uint8_t) bytes = xcalloc(size + 1, 1);
    size = size ? memory->memory->read(memory->memory, start, bytes, size) : 0;
    for (size_t at = remote_get(memory, start, COUNTERS_FIRST), length; at < size; at += length) {
        struct span entry = {start + at, size - at, bytes + at};
        length = record_get(memory->layout, entry, COUNTER_LENGTH) ?: size;
        const char *name = (const char *)entry.bytes +
                           MIN(record_get(memory->layout, entry, COUNTER_NAME), entry.size);
        uint64_t value = record_word(entry, record_get(memory->layout, entry, COUNTER_VALUE));
        if (starts_with(name, "sun.gc.generation.") && ends_with(name, ".used"))
            use.used += value;
        else if (starts_with(name, "sun.gc.collector.") && ends_with(name, ".invocations"))
            use.collections += value;
        else if (starts_with(name, "sun.gc.collector.") && ends_with(name, ".time"))
            use.collection_time += (int64_t)value;
    }
    return use;
}

/* One that is blocked, or in native code, is as good as stopped. */
static bool delays_safepoint(const struct java_survey *survey, const struct surveyed_thread *thread)
{
    const struct remote *memory = &survey->heap.memory;
    uint64_t mode = remote_get(memory, thread->java->address, THREAD_MODE);
    return mode && (mode == remote_constant(memory, MODE_IN_JAVA) ||
                    mode == remote_constant(memory, MODE_IN_VM));
}

static bool is_reaching_safepoint(const struct java_survey *survey)
{
    bool any_delays = false;
    VECTOR_EACH (thread, &survey->threads)
        any_delays = any_delays || delays_safepoint(survey, thread);
    struct symbol_match symbol;
    uint32_t state;
    return any_delays &&
           module_find_symbol(survey->jvm->module, "_ZN20SafepointSynchronize6_stateE", &symbol) &&
           memory_read_u32(survey->heap.memory.memory, symbol.address, &state) &&
           state == SYNCHRONIZING;
}

void java_observe_stalls(struct java_survey *survey, bool is_collecting)
{
    struct tasks *tasks = survey->walk->tasks;
    tasks->observed.heap = read_counters(&survey->heap);
    if (!is_collecting && !is_reaching_safepoint(survey))
        return;
    struct observation *seen = java_survey_observe(
        survey, is_collecting
                    ? (struct observation){RUNTIME_COLLECTS}
                    : (struct observation){RUNTIME_SUSPENDS,
                                           .evidence = "the JVM cannot reach a safepoint"});
    VECTOR_EACH (thread, &survey->threads) {
        if (!is_collecting && delays_safepoint(survey, thread))
            task_ids_add(tasks->arena, &seen->tasks, thread->id);
        else if (thread->runs_program && !(thread->wait && wait_has(thread->wait, WAIT_IDLE)))
            task_ids_add(tasks->arena, &seen->waiters, thread->id);
    }
}
