#include "format/peers.h"

#include "report/describe.h"
#include "report/frame_roles.h"
#include "report/intern.h"

/* Processes by what their main threads are doing. */
struct works {
    struct intern_table names;
    VECTOR(struct process_list) members;
};

/* The MPI call that its main thread is in, or else its own place. */
static void describe_work(struct text *text, const struct report_process *process)
{
    const struct report_stack *stack =
        process->threads.count ? report_stack_at(process, process->threads.items->stack) : NULL;
    for (size_t i = stack ? stack->frames.count : 0; i-- > 0;) {
        const char *function = stack->frames.items[i].function;
        if (string_matches(function, LIST("MPI_*", "PMPI_*"))) {
            text_add(text, strchr(function, 'M'));
            return;
        }
    }
    describe_own_place(text, stack, NULL);
    text_add(text, text->length ? "" : "an unknown place");
}

static void add_process(struct works *works, const struct report_process *process)
{
    AUTO_TEXT struct text work = {0};
    describe_work(&work, process);
    size_t number = intern(&works->names, work.bytes);
    if (number >= works->members.count)
        vector_push(&works->members, (struct process_list){0});
    process_list_extend(&works->members.items[number], process);
}

static void works_free(struct works *works)
{
    VECTOR_EACH (members, &works->members)
        vector_free(&members->list);
    vector_free(&works->members);
    intern_table_free(&works->names);
}

static bool is_running(const struct report_process *process)
{
    return process->threads.count && process->threads.items->state == THREAD_RUNNING;
}

/* A running process is somewhere else at each dump, which says nothing. */
static void describe_odd_one(struct text *text, const struct works *works)
{
    if (works->members.count != 2)
        return;
    size_t odd = works->members.items[1].list.count == 1;
    const struct process_list *one = &works->members.items[odd],
                              *rest = &works->members.items[!odd];
    if (one->list.count != 1 || rest->list.count < 2 || is_running(one->list.items[0]) ||
        is_running(rest->list.items[0]))
        return;
    text_printf(text, "%sThe odd one out: process %d is in %s; its %zu equals are in %s",
                text->length ? ". " : "", one->list.items[0]->pid, works->names.strings.items[odd],
                rest->list.count, works->names.strings.items[!odd]);
}

/* Equals have one parent and one name. A helper with a single thread is no equal of threaded
 * workers. */
static void describe_odd_ones(struct text *text, const struct process_list *processes)
{
    struct key_map families = {0};
    AUTO_VECTOR(struct works) all = {0};
    VECTOR_EACH (each, &processes->list) {
        const struct report_process *process = *each;
        if (process->threads.count == 1 && process->threads.items->state == THREAD_ZOMBIE)
            continue;
        struct key family = {{(uint64_t)process->ppid, process->threads.count > 1},
                             {process->host, process->name}};
        const uint64_t *known = key_map_find(&families, family);
        size_t number = known ? *known : all.count;
        if (number >= all.count) {
            key_map_put(&families, family, number);
            vector_push(&all, (struct works){0});
        }
        add_process(&all.items[number], process);
    }
    VECTOR_EACH (works, &all) {
        describe_odd_one(text, works);
        works_free(works);
    }
    key_map_free(&families);
}

void describe_peers_at_work(struct text *text, const struct process_list *processes)
{
    struct works works = {0};
    VECTOR_EACH (process, &processes->list)
        if ((*process)->has_rank)
            add_process(&works, *process);
    for (size_t i = 0; i < works.members.count; i++) {
        text_add(text, i ? "; " : "");
        describe_ranks(text, &works.members.items[i]);
        text_printf(text, " in %s", works.names.strings.items[i]);
    }
    if (!works.members.count && processes->list.count > 2)
        describe_odd_ones(text, processes);
    works_free(&works);
}
