/* Parallel stacks as text. Callers come first, and only a fork adds to the indentation. */
#include "format/text/merged.h"
#include "format/views/call_tree.h"
#include "format/views/views.h"
#include "report/describe.h"
#include "report/group/gathered_warnings.h"
#include "report/group/ranges.h"
#include "report/short_name.h"

#define PLACE_COLUMN 56
#define HOME_COLUMN 82
#define LEAST_NAME_WIDTH 36
#define MAX_DRAWN_LEVELS 24
#define MAX_RANGES 4
#define MAX_ACTIVITIES 8

struct fork {
    const struct call_node *node;
    size_t next_child;
};

struct drawing {
    struct printer printer;
    const struct call_tree *tree;
    bool group, several_processes;
    size_t count_width;
    VECTOR(struct fork) forks; /* from the root to the chain at hand */
};

/* A count goes with the first line of a chain. Returns the column reached. */
static size_t print_margin(struct drawing *drawing, size_t count)
{
    AUTO_TEXT struct text margin = {0};
    if (count)
        text_add_count(&margin, count);
    print_spaces(&drawing->printer, drawing->count_width - margin.length);
    print_styled(&drawing->printer, STYLE_HEADING, text_string(&margin));

    text_truncate(&margin, 0);
    text_add(&margin, "  ");
    size_t levels = drawing->forks.count;
    for (size_t level = levels > MAX_DRAWN_LEVELS ? levels - MAX_DRAWN_LEVELS : 1; level < levels;
         level++) {
        const struct fork *fork = &drawing->forks.items[level];
        bool more = fork->next_child < fork->node->children.count;
        if (count && level + 1 == levels)
            text_add(&margin, more ? "├─ " : "└─ ");
        else
            text_add(&margin, more ? "│  " : "   ");
    }
    return drawing->count_width + print_styled(&drawing->printer, STYLE_FAINT, margin.bytes);
}

static size_t print_cell(struct printer *printer, size_t at, size_t column, enum style style,
                         const char *string)
{
    if (!*string)
        return at;
    column = MAX(column, at + 2);
    print_spaces(printer, column - at);
    return column + print_styled(printer, style, string);
}

static void print_node(struct drawing *drawing, const struct call_node *node, size_t count)
{
    struct printer *printer = &drawing->printer;
    AUTO_TEXT struct text text = {0};
    size_t at = print_margin(drawing, count);
    text_add(&text, node->function);
    if (!node->is_remark)
        shorten_name(&text, MAX(PLACE_COLUMN - MIN(at + 2, PLACE_COLUMN), LEAST_NAME_WIDTH));
    at += print_styled(printer, node->is_remark ? STYLE_ALERT : STYLE_FUNCTION, text_string(&text));
    text_truncate(&text, 0);
    describe_node_marks(&text, node);
    at += print_styled(printer, STYLE_FAINT, text_string(&text));
    text_truncate(&text, 0);
    describe_line(&text, node->file, node->line);
    at = print_cell(printer, at, PLACE_COLUMN, STYLE_PLACE, text_string(&text));
    print_cell(printer, at, HOME_COLUMN, STYLE_FAINT, node->home);
    text_add_char(printer->out, '\n');
}

struct member {
    const struct listed_task *task;
    const char *activity;
};

enum sort { SORT_THREAD, SORT_THREAD_ON_FIBER, SORT_FIBER };

static enum sort sort_of(const struct member *member)
{
    const struct listed_task *task = member->task;
    return !task->thread ? SORT_FIBER : task->fiber ? SORT_THREAD_ON_FIBER : SORT_THREAD;
}

static int compare_members(const void *left_item, const void *right_item)
{
    const struct member *left = left_item, *right = right_item;
    int order = compare_u64(sort_of(left), sort_of(right));
    order = order ? order : strverscmp(left->activity, right->activity);
    return order ? order : compare_u64((uintptr_t)left->task, (uintptr_t)right->task);
}

static void describe_set(struct text *text, const char *before, struct name_set *set,
                         const char *quote, const char *after)
{
    if (set->names.count) {
        text_add(text, before);
        name_set_describe(set, text, quote, MAX_RANGES);
        text_add(text, after);
    }
    name_set_free(set);
}

/* `64 threads "worker" (4245-4308)`. Across processes, their IDs stand for the tasks'. */
static void describe_members(struct text *text, const struct member *members, size_t count,
                             bool several_processes)
{
    struct arena arena = {0};
    struct name_set names = {0}, ids = {0}, hosts = {0};
    for (const struct member *member = members; member < members + count; member++) {
        const struct listed_task *task = member->task;
        name_set_add(&names, task->thread ? thread_name(task->thread) : task->fiber->name);
        if (several_processes) {
            name_set_add(&ids, arena_printf(&arena, "%d", task->process->pid));
            name_set_add(&hosts, task->process->host);
        } else if (task->thread) {
            name_set_add(&ids, arena_printf(&arena, "%d", task->thread->tid));
        }
    }
    const char *noun = process_fiber_noun(members->task->process);
    describe_fibers(text, count, members->task->thread ? "thread" : noun);
    describe_set(text, " ", &names, "\"", "");
    describe_set(text, several_processes ? " (pid " : " (", &ids, "", ")");
    describe_set(text, " on ", &hosts, "", "");
    if (sort_of(members) == SORT_THREAD_ON_FIBER)
        text_printf(text, ", each on a %s", noun);
    arena_free(&arena);
}

static void print_members(struct drawing *drawing, const struct member *members, size_t count,
                          const char *activity)
{
    AUTO_TEXT struct text line = {0};
    text_add(&line, "● ");
    if (count > 1) {
        describe_members(&line, members, count, drawing->several_processes);
    } else {
        describe_task(&line, members->task);
        if (drawing->several_processes) {
            text_add(&line, " of ");
            describe_process(&line, members->task->process);
        }
    }
    text_printf(&line, ": %s", activity);
    print_margin(drawing, 0);
    print_styled(&drawing->printer, STYLE_HEADING, line.bytes);
    text_add_char(drawing->printer.out, '\n');
}

static void print_tasks(struct drawing *drawing, const struct call_node *node)
{
    struct arena arena = {0};
    AUTO_VECTOR(struct member) members = {0};
    AUTO_TEXT struct text activity = {0};
    VECTOR_EACH (index, &node->tasks) {
        const struct listed_task *task = &drawing->tree->list.tasks.items[*index];
        text_truncate(&activity, 0);
        describe_activity(&activity, task);
        vector_push(&members, (struct member){task, arena_strdup(&arena, text_string(&activity))});
    }
    vector_sort(&members, compare_members);

    for (size_t at = 0, count, lines = 0; at < members.count; at += count, lines++) {
        const struct member *first = &members.items[at];
        bool lumped = false;
        for (count = 1; drawing->group && at + count < members.count; count++) {
            bool differs = !same_string(first->activity, first[count].activity);
            if (sort_of(first) != sort_of(first + count) || (differs && lines < MAX_ACTIVITIES))
                break;
            lumped |= differs;
        }
        print_members(drawing, first, count,
                      lumped ? "other waits (--no-group shows all)" : first->activity);
    }
    arena_free(&arena);
}

/* Prints calls until the tasks part ways, and returns the node at which they do. */
static const struct call_node *print_chain(struct drawing *drawing, const struct call_node *node)
{
    print_node(drawing, node, node->task_count);
    while (node->children.count == 1 && !node->tasks.count) {
        node = &drawing->tree->nodes.items[node->children.items[0]];
        print_node(drawing, node, 0);
    }
    print_tasks(drawing, node);
    return node;
}

static void print_tree(struct drawing *drawing)
{
    const struct call_node *nodes = drawing->tree->nodes.items;
    vector_push(&drawing->forks, (struct fork){nodes});
    while (drawing->forks.count) {
        struct fork *fork = vector_last(&drawing->forks);
        if (fork->next_child < fork->node->children.count) {
            const struct call_node *child = &nodes[fork->node->children.items[fork->next_child++]];
            vector_push(&drawing->forks, (struct fork){print_chain(drawing, child)});
        } else if (--drawing->forks.count == 1) {
            text_add_char(drawing->printer.out, '\n');
        }
    }
}

void format_tree(struct text *out, const struct report *report,
                 const struct format_options *options)
{
    AUTO_OWNER(struct process_list, list) latest = {0};
    latest_dumps(report, &latest);
    struct call_tree tree = call_tree_build(&latest);
    AUTO_TEXT struct text text = {0};
    text_add_count(&text, tree.nodes.items->task_count);
    struct drawing drawing = {
        .printer = {out, options->color},
        .tree = &tree,
        .group = options->group,
        .several_processes = latest.list.count > 1,
        .count_width = text.length,
    };
    text_truncate(&text, 0);
    describe_report(&text, report, &latest);
    print_line(&drawing.printer, STYLE_HEADING, text.bytes, 0);
    text_add_char(out, '\n');
    print_finding_classes(&drawing.printer, report, options->group);
    print_tree(&drawing);

    struct warnings warnings = {0};
    gather_warnings(report, &warnings);
    print_warnings(&drawing.printer, &warnings, true);
    print_warnings(&drawing.printer, &warnings, false);
    warnings_free(&warnings);
    vector_free(&drawing.forks);
    call_tree_free(&tree);
}
