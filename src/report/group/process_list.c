#include "report/group/process_list.h"

#include "report/describe.h"
#include "report/group/ranges.h"
#include "report/intern.h"

#include <inttypes.h>

#define MAX_HOST_RANGES 32
#define MAX_PID_RANGES 8

void add_process_identity(struct text *key, const struct report_process *process)
{
    add_key_field(key, process->host);
    add_key_field(key, process->boot_id);
    text_printf(key, "%d %" PRIu64 " ", process->pid, process->start_ticks);
}

void latest_dumps(const struct report *report, struct process_list *latest)
{
    struct intern_table identities = {0};
    AUTO_TEXT struct text key = {0};
    VECTOR_EACH (process, &report->processes) {
        text_truncate(&key, 0);
        add_process_identity(&key, process);
        size_t number = intern(&identities, key.bytes);
        if (number >= latest->list.count)
            vector_push(&latest->list, process);
        else if (process->time >= latest->list.items[number]->time)
            latest->list.items[number] = process;
    }
    intern_table_free(&identities);
}

void process_list_extend(struct process_list *processes, const struct report_process *process)
{
    if (!processes->list.count || *vector_last(&processes->list) != process)
        vector_push(&processes->list, process);
}

static void describe_pids(struct text *text, const struct process_list *processes)
{
    struct arena arena = {0};
    struct name_set pids = {0};
    VECTOR_EACH (process, &processes->list)
        name_set_add(&pids, arena_printf(&arena, "%d", (*process)->pid));
    text_add(text, name_set_count(&pids) == 1 ? " (pid " : " (pids ");
    name_set_describe(&pids, text, "", MAX_PID_RANGES);
    text_add_char(text, ')');
    name_set_free(&pids);
    arena_free(&arena);
}

static int compare_ranks(const void *left, const void *right)
{
    return compare_u64(*(const unsigned *)left, *(const unsigned *)right);
}

bool describe_ranks(struct text *text, const struct process_list *processes)
{
    AUTO_VECTOR(unsigned) ranks = {0};
    VECTOR_EACH (process, &processes->list) {
        if (!(*process)->has_rank)
            return false;
        vector_push(&ranks, (*process)->rank);
    }
    if (!ranks.items)
        return false;
    vector_sort(&ranks, compare_ranks);
    text_add(text, ranks.items[0] == *vector_last(&ranks) ? "rank " : "ranks ");
    for (size_t first = 0, last, runs = 0; first < ranks.count && runs <= MAX_HOST_RANGES;
         first = last + 1) {
        for (last = first;
             last + 1 < ranks.count && ranks.items[last + 1] - ranks.items[last] <= 1;)
            last++;
        text_add(text, first ? "," : "");
        if (runs++ == MAX_HOST_RANGES)
            text_add(text, "…");
        else if (ranks.items[first] == ranks.items[last])
            text_printf(text, "%u", ranks.items[first]);
        else
            text_printf(text, "%u-%u", ranks.items[first], ranks.items[last]);
    }
    return true;
}

void describe_processes(struct text *text, const struct process_list *processes)
{
    if (describe_ranks(text, processes))
        text_add(text, ", ");
    if (processes->list.count == 1) {
        describe_process(text, processes->list.items[0]);
        return;
    }
    struct name_set hosts = {0};
    VECTOR_EACH (process, &processes->list)
        name_set_add(&hosts, (*process)->host);
    describe_count(text, processes->list.count, "process", "processes");
    if (name_set_count(&hosts) <= 1)
        describe_pids(text, processes);
    if (hosts.names.count)
        text_add(text, " on ");
    name_set_describe(&hosts, text, "", MAX_HOST_RANGES);
    name_set_free(&hosts);
}

void describe_task_totals(struct text *text, const struct process_list *processes)
{
    size_t threads = 0, fibers = 0, threads_filtered_out = 0, fibers_filtered_out = 0;
    const char *noun = NULL;
    VECTOR_EACH (process, &processes->list) {
        threads += (*process)->threads.count;
        fibers += (*process)->fibers.count;
        if ((*process)->fibers.count)
            noun = !noun || same_string(noun, process_fiber_noun(*process))
                       ? process_fiber_noun(*process)
                       : "fiber";
        threads_filtered_out += (*process)->threads_filtered_out;
        fibers_filtered_out += (*process)->fibers_filtered_out;
    }
    describe_shown(text, threads, threads_filtered_out, "thread");
    if (fibers || fibers_filtered_out) {
        text_add(text, ", ");
        describe_shown(text, fibers, fibers_filtered_out, noun ?: "fiber");
    }
}
