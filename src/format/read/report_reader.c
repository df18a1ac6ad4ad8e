#include "format/read/report_reader.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/read/fields.h"
#include "report/intern.h"

/* Far more than a walk yields, and small enough that no sum of them overflows. */
#define MAX_STACK_DEPTH (1U << 26)
#define MAX_TASKS INT32_MAX

static pid_t field_id(const struct node *node, const char *key)
{
    return (pid_t)field_number(node, key, INT32_MAX);
}

static int64_t field_duration(const struct node *node, const char *key, int64_t unit)
{
    return (int64_t)field_number(node, key, INT64_MAX / unit / 2) * unit;
}

static const char *required_string(const struct node *node, const char *key)
{
    field_require(node, key);
    const char *string = field_string(node, key);
    return string ? string : "";
}

static struct report_wait *read_wait(const struct node *task)
{
    struct node node = field_object(task, "wait");
    if (!node.value)
        return NULL;
    struct node holders = field_array(&node, "holders");
    struct report_wait wait = {
        .kind = required_string(&node, "kind"),
        .object = field_string(&node, "object"),
        .address = field_address(&node, "address"),
        .syscall = field_string(&node, "syscall"),
        .description = field_string(&node, "description"),
        .timed = field_bool(&node, "timed", false),
        .certain = field_bool(&node, "certain", false),
        .holders = arena_alloc(node.arena, array_length(&holders) * sizeof(struct holder)),
    };
    for (struct node holder = {0}; array_next(&holders, &holder);)
        wait.holders[wait.holder_count++] = (struct holder){
            .pid = field_id(&holder, "pid"),
            .tid = field_id(&holder, "tid"),
            .fiber = field_string(&holder, "fiber"),
            .command = field_string(&holder, "command"),
            .exited = field_bool(&holder, "exited", false),
            .any_thread = field_bool(&holder, "any_thread", false),
            .stopped = field_bool(&holder, "stopped", false),
            .uninterruptible = field_bool(&holder, "uninterruptible", false),
        };
    return arena_copy(node.arena, &wait, sizeof(wait));
}

static struct thread_counters read_counters(const struct node *thread, const char *key)
{
    struct node node = field_object(thread, key);
    return (struct thread_counters){
        .known = field_present(&node, "cpu_ns") && field_present(&node, "switches"),
        .cpu_ns = field_number(&node, "cpu_ns", INT64_MAX),
        .switches = field_number(&node, "switches", INT64_MAX),
    };
}

static const char *read_lines(const struct node *node, const char *key)
{
    struct node lines = field_array(node, key);
    AUTO_TEXT struct text joined = {0};
    for (size_t i = 0; i < array_length(&lines); i++)
        text_printf(&joined, "%s\n", array_string(&lines, i));
    return lines.value ? arena_strdup(node->arena, text_string(&joined)) : NULL;
}

static struct report_thread read_thread(const struct node *node, size_t stack_count)
{
    field_require(node, "tid");
    return (struct report_thread){
        .tid = field_id(node, "tid"),
        .inner_tid = field_id(node, "inner_tid"),
        .name = field_string(node, "name"),
        .state = field_choice(node, "state", thread_state_names, THREAD_STATE_UNKNOWN),
        .read = field_choice(node, "read", thread_read_names, READ_UNKNOWN),
        .ptraced = field_bool(node, "ptraced", false),
        .consistent = field_bool(node, "consistent", true),
        .stack = field_index(node, "stack", stack_count),
        .why = field_string(node, "why"),
        .fiber = NO_FIBER,
        .own_stack = field_index(node, "own_stack", stack_count),
        .has_asleep = field_present(node, "asleep_ms"),
        .asleep = field_duration(node, "asleep_ms", MILLISECOND),
        .before = read_counters(node, "before"),
        .after = read_counters(node, "after"),
        .wait = read_wait(node),
        .kernel_stack = read_lines(node, "kernel_stack"),
    };
}

static struct report_fiber read_fiber(const struct node *node, size_t stack_count)
{
    struct node creator = field_object(node, "created_by");
    return (struct report_fiber){
        .id = required_string(node, "id"),
        .runtime = field_string(node, "runtime"),
        .name = field_string(node, "name"),
        .state = field_choice(node, "state", fiber_state_names, FIBER_STATE_UNKNOWN),
        .tid = field_id(node, "tid"),
        .sp = field_address(node, "sp"),
        .stack = field_index(node, "stack", stack_count),
        .why = field_string(node, "why"),
        .certain = field_bool(node, "certain", true),
        .has_sticky = field_present(node, "sticky"),
        .sticky = field_bool(node, "sticky", false),
        .entry = field_string(node, "entry"),
        .created_by = {field_string(&creator, "function"), field_string(&creator, "file"),
                       field_number(&creator, "line", UINT32_MAX)},
        .wait = read_wait(node),
    };
}

static void read_tasks(const struct node *node, struct report_process *process)
{
    struct node threads = field_array(node, "threads"), fibers = field_array(node, "fibers");
    struct intern_table ids = {0};
    AUTO_VECTOR VECTOR(int) fiber_with_id = {0};
    for (struct node fiber = {0}; array_next(&fibers, &fiber);) {
        vector_push(&process->fibers, read_fiber(&fiber, process->stacks.count));
        if (intern(&ids, vector_last(&process->fibers)->id) == fiber_with_id.count)
            vector_push(&fiber_with_id, (int)fiber.index);
    }
    for (struct node thread = {0}; array_next(&threads, &thread);) {
        vector_push(&process->threads, read_thread(&thread, process->stacks.count));
        /* The fiber may have been taken out with jq. */
        const char *id = field_string(&thread, "fiber");
        size_t number = id ? intern(&ids, id) : SIZE_MAX;
        if (number < fiber_with_id.count)
            vector_last(&process->threads)->fiber = fiber_with_id.items[number];
    }
    intern_table_free(&ids);
}

static struct report_frame read_frame(const struct node *node, size_t module_count)
{
    struct node repeat = field_object(node, "repeat");
    struct report_frame frame = {
        .pc = field_address(node, "pc"),
        .offset = field_address(node, "offset"),
        .module = field_index(node, "module", module_count),
        .line = field_number(node, "line", UINT32_MAX),
        .column = field_number(node, "column", UINT32_MAX),
        /* A way that this version does not know is not vouched for. */
        .via = field_present(node, "via") ? field_choice(node, "via", frame_via_names, VIA_INFERRED)
                                          : VIA_CFI,
        .function = field_string(node, "function"),
        .symbol = field_string(node, "symbol"),
        .file = field_string(node, "file"),
        .origin = field_string(node, "origin"),
        .assembly = field_string(node, "assembly"),
        .inlined = field_bool(node, "inlined", false),
        .exact_pc = field_bool(node, "exact_pc", false),
        .signal_frame = field_bool(node, "signal_frame", false),
        .plumbing = field_bool(node, "plumbing", false),
        .repeat_frames = field_number(&repeat, "frames", MAX_STACK_DEPTH),
        .repeat_times = field_number(&repeat, "times", MAX_STACK_DEPTH),
        .omitted = field_number(node, "omitted", MAX_STACK_DEPTH),
    };
    if (repeat.value && (frame.repeat_frames < 1 || frame.repeat_times < 2))
        field_fail(node, "repeat", "repeats nothing");
    return frame;
}

static struct report_stack read_stack(const struct node *node, size_t module_count)
{
    struct report_stack stack = {.end = field_choice(node, "end", stack_end_names, END_UNKNOWN)};
    struct node frames = field_array(node, "frames");
    size_t count = array_length(&frames), repeat_end = 0;
    uint64_t depth = 0;
    vector_reserve(&stack.frames, count);
    for (struct node element = {0}; array_next(&frames, &element);) {
        struct report_frame frame = read_frame(&element, module_count);
        if (frame.repeat_frames) {
            if (element.index < repeat_end || frame.repeat_frames > count - element.index)
                field_fail(&element, "repeat", "overlaps another, or the end of the stack");
            repeat_end = element.index + frame.repeat_frames;
            depth += (uint64_t)frame.repeat_frames * frame.repeat_times;
            if (depth > MAX_STACK_DEPTH)
                field_fail(&element, "repeat", "makes the stack deeper than any can be");
        }
        vector_push(&stack.frames, frame);
    }
    return stack;
}

static struct report_module read_module(const struct node *node)
{
    struct report_module module = {
        .path = field_string(node, "path"),
        .build_id = field_string(node, "build_id"),
        .base = field_address(node, "base"),
        .deleted = field_bool(node, "deleted", false),
    };
    /* It becomes a part of paths and URLs. */
    if (module.build_id && module.build_id[strspn(module.build_id, "0123456789abcdef")])
        field_fail(node, "build_id", "is not in lower-case hex");
    return module;
}

static void read_warnings(const struct node *node, struct warnings *warnings)
{
    struct node list = field_array(node, "warnings");
    for (struct node warning = {0}; array_next(&list, &warning);) {
        bool incomplete = field_bool(&warning, "incomplete", false);
        /* Not warnings_add, which would take quadratic time over a file with very many. */
        vector_push(&warnings->list,
                    (struct warning){xstrdup(required_string(&warning, "code")),
                                     xstrdup(required_string(&warning, "message")),
                                     incomplete ? WARNING_INCOMPLETE : WARNING_NOTE});
    }
}

static struct report_process read_process(const struct node *node)
{
    field_require(node, "pid");
    field_require(node, "threads");
    struct node pause = field_object(node, "pause"), tracer = field_object(node, "tracer");
    struct node filtered_out = field_object(node, "filtered_out");
    struct report_process process = {
        .host = field_string(node, "host"),
        .pid = field_id(node, "pid"),
        .inner_pid = field_id(node, "inner_pid"),
        .ppid = field_id(node, "ppid"),
        .name = field_string(node, "name"),
        .arch = field_string(node, "arch"),
        .time = field_time(node, "time"),
        .boot_id = field_string(node, "boot_id"),
        .start_ticks = field_number(node, "start_ticks", INT64_MAX),
        .from_core = field_bool(node, "core", false),
        .pause = {field_duration(&pause, "world_us", MICROSECOND),
                  field_duration(&pause, "longest_hold_us", MICROSECOND)},
        .tracer_pid = field_id(&tracer, "pid"),
        .tracer_name = field_string(&tracer, "name"),
        .threads_filtered_out = field_number(&filtered_out, "threads", MAX_TASKS),
        .fibers_filtered_out = field_number(&filtered_out, "fibers", MAX_TASKS),
    };
    struct node command = field_array(node, "command"), modules = field_array(node, "modules");
    struct node stacks = field_array(node, "stacks");
    for (size_t i = 0; i < array_length(&command); i++)
        vector_push(&process.command, array_string(&command, i));
    for (struct node module = {0}; array_next(&modules, &module);)
        vector_push(&process.modules, read_module(&module));
    for (struct node stack = {0}; array_next(&stacks, &stack);)
        vector_push(&process.stacks, read_stack(&stack, process.modules.count));
    read_tasks(node, &process);
    read_warnings(node, &process.warnings);
    return process;
}

/* The process of `read` that a task is in, or -1. Processes may have been taken out with jq. */
static int locate_process(const struct node *task, pid_t pid, const struct report *read)
{
    size_t index = field_number(task, "process", INT32_MAX);
    if (index < read->processes.count && read->processes.items[index].pid == pid)
        return (int)index;
    int found = -1;
    VECTOR_EACH (process, &read->processes) {
        if (process->pid == pid && found >= 0)
            return -1;
        if (process->pid == pid)
            found = (int)(process - read->processes.items);
    }
    return found;
}

/* Leaves out the tasks of processes that are not there. `first` is where read's will stand. */
static struct task_ref *read_task_refs(const struct node *list, const struct report *read,
                                       size_t first, size_t *count)
{
    struct task_ref *refs = arena_alloc(list->arena, array_length(list) * sizeof(*refs));
    for (struct node task = {0}; array_next(list, &task);) {
        pid_t pid = field_id(&task, "pid");
        int process = locate_process(&task, pid, read);
        if (process >= 0)
            refs[(*count)++] = (struct task_ref){process + (int)first, pid, field_id(&task, "tid"),
                                                 field_string(&task, "fiber")};
    }
    return refs;
}

static void read_finding(const struct node *node, struct report *read, size_t first)
{
    struct node tasks = field_array(node, "tasks"), blocked = field_array(node, "blocked");
    struct finding finding = {
        .kind = required_string(node, "kind"),
        .certain = field_bool(node, "certain", false),
        .summary = required_string(node, "summary"),
        .duration = field_duration(node, "duration_ms", MILLISECOND),
        .motion = field_string(node, "motion"),
    };
    finding.tasks = read_task_refs(&tasks, read, first, &finding.task_count);
    finding.blocked = read_task_refs(&blocked, read, first, &finding.blocked_count);
    if (finding.task_count || !array_length(&tasks))
        vector_push(&read->findings, finding);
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
    VECTOR_EACH (process, &from->processes)
        vector_push(&to->processes, *process);
    VECTOR_EACH (finding, &from->findings)
        vector_push(&to->findings, *finding);
    VECTOR_EACH (warning, &from->warnings.list)
        vector_push(&to->warnings.list, *warning);
    from->processes.count = from->warnings.list.count = 0;
    to->tool = to->tool ? to->tool : from->tool;
}

struct error *read_report(struct json_object *document, struct report *report)
{
    struct error *error = check_schema(document);
    if (error)
        return error;
    struct node root = {.value = document, .arena = &report->arena, .error = &error};
    struct report read = {.tool = field_string(&root, "tool")};
    field_require(&root, "processes");
    struct node processes = field_array(&root, "processes");
    struct node findings = field_array(&root, "findings");
    for (struct node process = {0}; array_next(&processes, &process);)
        vector_push(&read.processes, read_process(&process));
    for (struct node finding = {0}; array_next(&findings, &finding);)
        read_finding(&finding, &read, report->processes.count);
    read_warnings(&root, &read.warnings);
    if (!error)
        move_contents(&read, report);
    report_free(&read);
    return error;
}
