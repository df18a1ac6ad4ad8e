#include "format/text/vitals.h"

#include "report/describe.h"
#include "report/intern.h"

#define NOTABLE_CPU 10
#define NEAR_LIMIT 0.8
#define NOTABLE_SHARE 0.05 /* of its memory in swap, or of its periods throttled */
#define MOST_THREADS 3
#define MOST_PROCESSES 2

static void begin_sign(struct text *text)
{
    text_add(text, text->length ? "; " : "");
}

static bool is_share(uint64_t part, uint64_t whole, double share)
{
    return part && whole && (double)part >= share * (double)whole;
}

static void describe_cpu(struct text *text, const struct report_process *process)
{
    AUTO_VECTOR(const struct report_thread *) busy = {0};
    unsigned sum = 0;
    VECTOR_EACH (thread, &process->threads) {
        sum += thread->cpu;
        if (thread->state == THREAD_RUNNING && thread->cpu >= NOTABLE_CPU)
            vector_push(&busy, thread);
    }
    // One that has just started or woken has a high average, and may never run again.
    if (!busy.count)
        return;
    text_printf(text, "CPU %u%%", sum);
    for (size_t i = 0; process->threads.count > 1 && i < MIN(busy.count, MOST_THREADS); i++)
        text_printf(text, "%sthread %d %u%%%s", i ? ", " : " (", busy.items[i]->tid,
                    busy.items[i]->cpu,
                    i + 1 == busy.count     ? ")"
                    : i + 1 == MOST_THREADS ? ", …)"
                                            : "");
}

static void describe_memory(struct text *text, const struct vitals *vitals)
{
    if (is_share(vitals->group_memory, vitals->memory_limit, NEAR_LIMIT)) {
        begin_sign(text);
        text_add(text, "its cgroup uses ");
        describe_size(text, vitals->group_memory);
        text_add(text, " of ");
        describe_size(text, vitals->memory_limit);
    }
    if (vitals->swapped >= MIB &&
        is_share(vitals->swapped, vitals->swapped + vitals->resident, NOTABLE_SHARE)) {
        begin_sign(text);
        describe_size(text, vitals->swapped);
        text_add(text, " in swap");
    }
}

static void describe_collector(struct text *text, const struct heap_use *heap)
{
    if (is_share(heap->used, heap->limit, NEAR_LIMIT)) {
        begin_sign(text);
        describe_heap(text, heap);
    }
    if (heap->share >= NOTABLE_CPU) {
        begin_sign(text);
        text_printf(text, "%u%% of its time goes into collecting garbage", heap->share);
    }
}

static void describe_vitals(struct text *text, const struct report_process *process)
{
    const struct vitals *vitals = &process->vitals;
    describe_cpu(text, process);
    if (is_share(vitals->throttled_periods, vitals->periods, NOTABLE_SHARE)) {
        begin_sign(text);
        text_printf(text, "its cgroup has been throttled in %.0f%% of its periods",
                    100 * (double)vitals->throttled_periods / (double)vitals->periods);
    }
    describe_memory(text, vitals);
    describe_collector(text, &vitals->heap);
    if (is_share(vitals->descriptors, vitals->descriptor_limit, NEAR_LIMIT)) {
        begin_sign(text);
        text_add_count(text, vitals->descriptors);
        text_add(text, " of ");
        describe_count(text, vitals->descriptor_limit, "descriptor", "descriptors");
    }
    for (size_t i = 0, shown = 0; i < vitals->listener_count && shown < MOST_THREADS; i++) {
        const struct listener *listener = &vitals->listeners[i];
        if (!listener->queued)
            continue;
        begin_sign(text);
        describe_count(text, listener->queued, "connection", "connections");
        text_printf(text, " not accepted on %s%s", listener->address ?: "a socket",
                    listener->queued > listener->limit ? ", which is full" : "");
        shown++;
    }
}

void print_vitals(struct printer *printer, const struct report_process *process, bool with_name)
{
    AUTO_TEXT struct text signs = {0}, line = {0};
    describe_vitals(&signs, process);
    if (!signs.length)
        return;
    if (with_name)
        text_printf(&line, "%s (pid %d): ", process->name ?: "process", process->pid);
    text_add(&line, signs.bytes);
    print_line(printer, STYLE_PLAIN, line.bytes, 0);
}

void print_all_vitals(struct printer *printer, const struct process_list *processes)
{
    struct intern_table seen = {0};
    VECTOR_EACH (process, &processes->list) {
        AUTO_TEXT struct text signs = {0};
        describe_vitals(&signs, *process);
        size_t known = seen.strings.count;
        // Workers share their cgroup and their listeners.
        if (signs.length && known < MOST_PROCESSES && intern(&seen, signs.bytes) == known)
            print_vitals(printer, *process, true);
    }
    intern_table_free(&seen);
}
