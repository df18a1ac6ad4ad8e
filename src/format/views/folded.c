/* For flame graphs: `outermost;...;innermost count`, one line for each distinct path. */
#include "base/escape.h"
#include "format/views/listing.h"
#include "format/views/views.h"
#include "report/describe.h"

/* A flame graph gets no clearer for being taller than this. */
#define MAX_REPEATED_FRAMES 1024

struct line {
    char *path;
    size_t count;
};

struct lines {
    VECTOR(struct line) list;
};

static void add_step(struct text *path, const char *name)
{
    if (path->length)
        text_add_char(path, ';');
    size_t start = path->length;
    text_add_inert(path, name);
    for (size_t at = start; at < path->length; at++)
        if (path->bytes[at] == ';')
            path->bytes[at] = ':';
}

static void add_stack(struct text *path, const struct report_process *process, int index)
{
    const struct report_stack *stack = report_stack_at(process, index);
    if (!stack || !stack->frames.count) {
        add_step(path, "[no stack]");
        return;
    }
    if (stack->end != END_OUTERMOST)
        add_step(path, "[incomplete]");
    struct unrolled_stack unrolled = {0};
    AUTO_TEXT struct text name = {0};
    unroll_stack(stack, MAX_REPEATED_FRAMES, &unrolled);
    for (size_t at = unrolled.frames.count; at-- > 0;) {
        if (unrolled.frames.items[at].left_out)
            add_step(path, "[frames left out]");
        text_truncate(&name, 0);
        describe_function(&name, process, unrolled.frames.items[at].frame);
        add_step(path, text_string(&name));
    }
    vector_free(&unrolled.frames);
}

static void add_line(struct lines *lines, const struct report_process *process, const char *root,
                     int stack, size_t count)
{
    struct text path = {0};
    if (root)
        add_step(&path, root);
    add_stack(&path, process, stack);
    vector_push(&lines->list, (struct line){text_take(&path), count});
}

/* Samples come at uneven times, and those of fibers seldom, so each counts for its share of time.
 */
static void add_profile(struct lines *lines, const struct report_process *process, bool group)
{
    const struct profile *profile = process->profile;
    double interval = (double)MAX(profile->duration, 1) / (double)MAX(profile->samples, 1);
    for (size_t i = 0; i < profile->place_count; i++) {
        const struct profile_place *place = &profile->places[i];
        // Its thread has the same stack.
        if (!place->of_fibers || !place->is_running)
            add_line(lines, process, group ? NULL : place->tasks, place->stack,
                     (size_t)MAX(MIN((double)place->time / interval + 0.5, UINT32_MAX), 1));
    }
}

static void add_process(struct lines *lines, const struct report_process *process, bool group)
{
    struct task_list list = {0};
    list_tasks(&list, process);
    AUTO_FREE(size_t) counts = xcalloc(process->stacks.count + 1, sizeof(*counts));
    AUTO_TEXT struct text root = {0};
    VECTOR_EACH (task, &list.tasks) {
        if (group) {
            counts[task->stack - NO_STACK]++;
            continue;
        }
        text_truncate(&root, 0);
        describe_task(&root, task);
        add_line(lines, process, text_string(&root), task->stack, 1);
    }
    for (size_t i = 0; i <= process->stacks.count; i++)
        if (counts[i])
            add_line(lines, process, NULL, (int)i + NO_STACK, counts[i]);
    vector_free(&list.tasks);
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(((const struct line *)left)->path, ((const struct line *)right)->path);
}

void format_folded(struct text *out, const struct report *report,
                   const struct format_options *options)
{
    struct lines lines = {0};
    VECTOR_EACH (process, &report->processes)
        (process->profile && !process->profile->is_of_dumps ? add_profile : add_process)(
            &lines, process, options->group);
    vector_sort(&lines.list, compare_lines);
    VECTOR_EACH (line, &lines.list) {
        if (line < vector_last(&lines.list) && compare_lines(line, line + 1) == 0)
            line[1].count += line->count;
        else
            text_printf(out, "%s %zu\n", line->path, line->count);
        free(line->path);
    }
    vector_free(&lines.list);
}
