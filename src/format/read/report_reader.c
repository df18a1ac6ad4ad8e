#include "format/read/report_reader.h"

#include "format/read/records.h"

/* The process of `read` that a task is in, or -1. Processes may have been taken out with jq. */
static int locate_process(const struct task_ref *task, const struct report *read)
{
    if ((size_t)task->process < read->processes.count &&
        read->processes.items[task->process].pid == task->pid)
        return task->process;
    int found = -1;
    VECTOR_EACH (process, &read->processes) {
        if (process->pid == task->pid && found >= 0)
            return -1;
        if (process->pid == task->pid)
            found = (int)(process - read->processes.items);
    }
    return found;
}

/* Leaves out the tasks of processes that are not there. `first` is where read's will stand. */
static size_t relocate_tasks(struct task_ref *tasks, size_t count, const struct report *read,
                             size_t first)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        int process = locate_process(&tasks[i], read);
        if (process < 0)
            continue;
        tasks[kept] = tasks[i];
        tasks[kept++].process = process + (int)first;
    }
    return kept;
}

static struct error *check_schema(struct json_object *document)
{
    struct json_object *schema = json_object_object_get(document, "schema");
    const char *tool = json_object_get_string(json_object_object_get(document, "tool"));
    bool ours =
        json_object_object_get(document, "processes") || (tool && starts_with(tool, "stackdump"));
    if (!schema || !ours)
        return error_new(ERROR_FAILED, "this is JSON, but not a stackdump report: it lacks "
                                       "\"schema\" or \"processes\"");
    bool numbered =
        json_object_is_type(schema, json_type_int) || json_object_is_type(schema, json_type_double);
    if (!numbered || !(json_object_get_double(schema) >= 1))
        return error_new(ERROR_FAILED, "the report is damaged: schema is not a version number");
    if (json_object_get_double(schema) != REPORT_SCHEMA)
        return error_new(ERROR_FAILED,
                         "the report has schema %s, and this version reads only schema %d; use a "
                         "newer stackdump",
                         json_object_get_string(schema), REPORT_SCHEMA);
    return NULL;
}

static void move_contents(struct report *from, struct report *to)
{
    size_t first = to->processes.count;
    VECTOR_EACH (finding, &from->findings) {
        bool had_tasks = finding->task_count;
        finding->task_count = relocate_tasks(finding->tasks, finding->task_count, from, first);
        finding->blocked_count =
            relocate_tasks(finding->blocked, finding->blocked_count, from, first);
        if (finding->task_count || !had_tasks)
            vector_push(&to->findings, *finding);
    }
    VECTOR_EACH (process, &from->processes)
        vector_push(&to->processes, *process);
    VECTOR_EACH (warning, &from->warnings.list)
        vector_push(&to->warnings.list, *warning);
    from->processes.count = from->warnings.list.count = 0;
    to->trigger = from->trigger;
    to->tool = to->tool ? to->tool : from->tool;
}

struct error *read_report(struct json_object *document, struct report *report)
{
    struct error *error = check_schema(document);
    if (error)
        return error;
    struct node root = {.value = document, .arena = &report->arena, .error = &error};
    struct report read = {0};
    read_records(&root, &read);
    if (!error)
        move_contents(&read, report);
    report_free(&read);
    return error;
}
