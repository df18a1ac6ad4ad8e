/* Schema 1, on one line, so that reports appended to one file are JSON Lines. */
#include "base/clock.h"
#include "base/escape.h"
#include "format/format.h"

/* Starts a member, or with a NULL key an element. What was written last says if a comma is due. */
static void put_key(struct text *out, const char *key)
{
    char last = out->bytes[out->length - 1];
    size_t length = key ? strlen(key) : 0;
    char *end = text_reserve(out, length + 4);
    if (last != '{' && last != '[')
        *end++ = ',';
    if (key) {
        *end++ = '"';
        end = mempcpy(end, key, length);
        *end++ = '"';
        *end++ = ':';
    }
    *end = '\0';
    out->length = end - out->bytes;
}

static void put_raw(struct text *out, const char *key, const char *json)
{
    put_key(out, key);
    text_add(out, json);
}

static void put_string(struct text *out, const char *key, const char *string)
{
    put_key(out, key);
    text_add_json(out, string);
}

static void put_bool(struct text *out, const char *key, bool value)
{
    put_raw(out, key, value ? "true" : "false");
}

/* Several times faster than printf, which would be most of the cost of 100,000 fibers. */
static inline void add_digits(struct text *out, uint64_t value, unsigned base)
{
    char digits[20];
    size_t at = sizeof(digits);
    do
        digits[--at] = "0123456789abcdef"[value % base];
    while (value /= base);
    text_add_bytes(out, digits + at, sizeof(digits) - at);
}

static void put_number(struct text *out, const char *key, uint64_t value)
{
    put_key(out, key);
    add_digits(out, value, 10);
}

static void put_number_or_null(struct text *out, const char *key, bool known, uint64_t value)
{
    if (known)
        put_number(out, key, value);
    else
        put_raw(out, key, "null");
}

static void put_index(struct text *out, const char *key, int index)
{
    put_number_or_null(out, key, index >= 0, index);
}

static void put_address(struct text *out, const char *key, bool known, uint64_t address)
{
    put_raw(out, key, known ? "\"0x" : "null");
    if (known) {
        add_digits(out, address, 16);
        text_add_char(out, '"');
    }
}

/* The keys that most objects lack are left out when there is nothing to say. */

static void maybe_string(struct text *out, const char *key, const char *string)
{
    if (string)
        put_string(out, key, string);
}

static void maybe_number(struct text *out, const char *key, uint64_t value)
{
    if (value)
        put_number(out, key, value);
}

static void maybe_true(struct text *out, const char *key, bool value)
{
    if (value)
        put_bool(out, key, true);
}

static void put_time(struct text *out, const char *key, int64_t time)
{
    if (!time) {
        put_raw(out, key, "null");
        return;
    }
    time_t seconds = time / SECOND;
    struct tm parts;
    char date[40];
    strftime(date, sizeof(date), "%FT%T", gmtime_r(&seconds, &parts));
    put_key(out, key);
    text_printf(out, "\"%s.%03dZ\"", date, (int)(time % SECOND / MILLISECOND));
}

static void put_wait(struct text *out, const struct report_wait *wait)
{
    put_raw(out, "wait", wait ? "{" : "null");
    if (!wait)
        return;
    put_string(out, "kind", wait->kind);
    put_string(out, "object", wait->object);
    put_address(out, "address", wait->address, wait->address);
    put_string(out, "syscall", wait->syscall);
    put_string(out, "description", wait->description);
    put_bool(out, "timed", wait->timed);
    put_raw(out, "holders", "[");
    for (size_t i = 0; i < wait->holder_count; i++) {
        const struct holder *holder = &wait->holders[i];
        put_raw(out, NULL, "{");
        put_number(out, "pid", holder->pid);
        maybe_number(out, "tid", holder->tid);
        maybe_string(out, "fiber", holder->fiber);
        maybe_string(out, "command", holder->command);
        maybe_true(out, "exited", holder->exited);
        maybe_true(out, "any_thread", holder->any_thread);
        maybe_true(out, "stopped", holder->stopped);
        maybe_true(out, "uninterruptible", holder->uninterruptible);
        text_add_char(out, '}');
    }
    text_add_char(out, ']');
    put_bool(out, "certain", wait->certain);
    text_add_char(out, '}');
}

static void put_counters(struct text *out, const char *key, const struct thread_counters *counters)
{
    put_raw(out, key, counters->known ? "{" : "null");
    if (!counters->known)
        return;
    put_number(out, "cpu_ns", counters->cpu_ns);
    put_number(out, "switches", counters->switches);
    text_add_char(out, '}');
}

static void put_lines(struct text *out, const char *key, const char *lines)
{
    AUTO_FREE char *copy = xstrdup(lines);
    char *rest = NULL;
    put_raw(out, key, "[");
    for (char *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        put_string(out, NULL, line);
    text_add_char(out, ']');
}

static void put_thread(struct text *out, const struct report_process *process,
                       const struct report_thread *thread)
{
    put_raw(out, NULL, "{");
    put_number(out, "tid", thread->tid);
    maybe_number(out, "inner_tid", thread->inner_tid);
    put_string(out, "name", thread->name);
    put_string(out, "state", thread_state_names[thread->state]);
    maybe_string(out, "read", thread_read_names[thread->read]);
    put_bool(out, "ptraced", thread->ptraced);
    put_bool(out, "consistent", thread->consistent);
    put_index(out, "stack", thread->stack);
    maybe_string(out, "why", thread->why);
    put_string(out, "fiber",
               thread->fiber == NO_FIBER ? NULL : process->fibers.items[thread->fiber].id);
    put_index(out, "own_stack", thread->own_stack);
    if (thread->has_asleep)
        put_number(out, "asleep_ms", thread->asleep / MILLISECOND);
    put_counters(out, "before", &thread->before);
    put_counters(out, "after", &thread->after);
    put_wait(out, thread->wait);
    if (thread->kernel_stack)
        put_lines(out, "kernel_stack", thread->kernel_stack);
    text_add_char(out, '}');
}

static void put_fiber(struct text *out, const struct report_fiber *fiber)
{
    put_raw(out, NULL, "{");
    put_string(out, "id", fiber->id);
    put_string(out, "runtime", fiber->runtime);
    put_string(out, "name", fiber->name);
    put_string(out, "state", fiber_state_names[fiber->state]);
    put_number_or_null(out, "tid", fiber->tid, fiber->tid);
    put_address(out, "sp", fiber->sp, fiber->sp);
    put_index(out, "stack", fiber->stack);
    maybe_string(out, "why", fiber->why);
    put_bool(out, "certain", fiber->certain);
    if (fiber->has_sticky)
        put_bool(out, "sticky", fiber->sticky);
    maybe_string(out, "entry", fiber->entry);
    if (fiber->created_by.function || fiber->created_by.file) {
        put_raw(out, "created_by", "{");
        put_string(out, "function", fiber->created_by.function);
        put_string(out, "file", fiber->created_by.file);
        put_number_or_null(out, "line", fiber->created_by.line, fiber->created_by.line);
        text_add_char(out, '}');
    }
    put_wait(out, fiber->wait);
    text_add_char(out, '}');
}

static void put_frame(struct text *out, const struct report_frame *frame)
{
    put_raw(out, NULL, "{");
    /* A call through a null pointer has a pc, and it is 0. */
    put_address(out, "pc", frame->pc || !frame->function, frame->pc);
    put_index(out, "module", frame->module);
    put_address(out, "offset", frame->module != NO_MODULE, frame->offset);
    put_string(out, "function", frame->function);
    maybe_string(out, "symbol", frame->symbol);
    put_string(out, "file", frame->file);
    put_number_or_null(out, "line", frame->line, frame->line);
    maybe_number(out, "column", frame->column);
    maybe_string(out, "origin", frame->origin);
    maybe_string(out, "assembly", frame->assembly);
    put_bool(out, "inlined", frame->inlined);
    put_string(out, "via", frame_via_names[frame->via]);
    put_bool(out, "exact_pc", frame->exact_pc);
    maybe_true(out, "signal_frame", frame->signal_frame);
    maybe_true(out, "plumbing", frame->plumbing);
    if (frame->repeat_frames) {
        put_raw(out, "repeat", "{");
        put_number(out, "frames", frame->repeat_frames);
        put_number(out, "times", frame->repeat_times);
        text_add_char(out, '}');
    }
    maybe_number(out, "omitted", frame->omitted);
    text_add_char(out, '}');
}

static void put_stack(struct text *out, const struct report_stack *stack)
{
    put_raw(out, NULL, "{");
    put_string(out, "end", stack_end_names[stack->end]);
    put_raw(out, "frames", "[");
    VECTOR_EACH (frame, &stack->frames)
        put_frame(out, frame);
    text_add(out, "]}");
}

static void put_module(struct text *out, const struct report_module *module)
{
    put_raw(out, NULL, "{");
    put_string(out, "path", module->path);
    put_string(out, "build_id", module->build_id);
    put_address(out, "base", true, module->base);
    maybe_true(out, "deleted", module->deleted);
    text_add_char(out, '}');
}

static void put_warnings(struct text *out, const struct warnings *warnings)
{
    put_raw(out, "warnings", "[");
    VECTOR_EACH (warning, &warnings->list) {
        put_raw(out, NULL, "{");
        put_string(out, "code", warning->code);
        put_string(out, "message", warning->message);
        put_bool(out, "incomplete", warning->effect == WARNING_INCOMPLETE);
        text_add_char(out, '}');
    }
    text_add_char(out, ']');
}

static void put_identity(struct text *out, const struct report_process *process)
{
    put_string(out, "host", process->host);
    put_number(out, "pid", process->pid);
    maybe_number(out, "inner_pid", process->inner_pid);
    put_number(out, "ppid", process->ppid);
    put_string(out, "name", process->name);
    put_raw(out, "command", "[");
    VECTOR_EACH (word, &process->command)
        put_string(out, NULL, *word);
    text_add_char(out, ']');
    put_string(out, "arch", process->arch);
    put_time(out, "time", process->time);
    put_string(out, "boot_id", process->boot_id);
    put_number_or_null(out, "start_ticks", process->start_ticks, process->start_ticks);
    maybe_true(out, "core", process->from_core);
}

static void put_circumstances(struct text *out, const struct report_process *process)
{
    put_raw(out, "pause", "{");
    put_number(out, "world_us", howmany(process->pause.world, MICROSECOND));
    put_number(out, "longest_hold_us", howmany(process->pause.longest_hold, MICROSECOND));
    text_add_char(out, '}');
    if (process->tracer_pid) {
        put_raw(out, "tracer", "{");
        put_number(out, "pid", process->tracer_pid);
        put_string(out, "name", process->tracer_name);
        text_add_char(out, '}');
    }
    if (process->threads_filtered_out || process->fibers_filtered_out) {
        put_raw(out, "filtered_out", "{");
        put_number(out, "threads", process->threads_filtered_out);
        put_number(out, "fibers", process->fibers_filtered_out);
        text_add_char(out, '}');
    }
}

static void put_process(struct text *out, const struct report_process *process)
{
    put_raw(out, NULL, "{");
    put_identity(out, process);
    put_circumstances(out, process);
    put_raw(out, "threads", "[");
    VECTOR_EACH (thread, &process->threads)
        put_thread(out, process, thread);
    text_add(out, "],\"fibers\":[");
    VECTOR_EACH (fiber, &process->fibers)
        put_fiber(out, fiber);
    text_add(out, "],\"stacks\":[");
    VECTOR_EACH (stack, &process->stacks)
        put_stack(out, stack);
    text_add(out, "],\"modules\":[");
    VECTOR_EACH (module, &process->modules)
        put_module(out, module);
    text_add_char(out, ']');
    put_warnings(out, &process->warnings);
    text_add_char(out, '}');
}

static void put_tasks(struct text *out, const char *key, const struct task_ref *tasks, size_t count)
{
    put_raw(out, key, "[");
    for (size_t i = 0; i < count; i++) {
        put_raw(out, NULL, "{");
        put_index(out, "process", tasks[i].process);
        put_number(out, "pid", tasks[i].pid);
        maybe_number(out, "tid", tasks[i].tid);
        maybe_string(out, "fiber", tasks[i].fiber);
        text_add_char(out, '}');
    }
    text_add_char(out, ']');
}

static void put_finding(struct text *out, const struct finding *finding)
{
    put_raw(out, NULL, "{");
    put_string(out, "kind", finding->kind);
    put_bool(out, "certain", finding->certain);
    put_string(out, "summary", finding->summary);
    put_tasks(out, "tasks", finding->tasks, finding->task_count);
    put_tasks(out, "blocked", finding->blocked, finding->blocked_count);
    if (finding->duration)
        put_number(out, "duration_ms", finding->duration / MILLISECOND);
    maybe_string(out, "motion", finding->motion);
    text_add_char(out, '}');
}

void format_json(struct text *out, const struct report *report,
                 const struct format_options *options)
{
    (void)options;
    text_add_char(out, '{');
    put_number(out, "schema", REPORT_SCHEMA);
    put_string(out, "tool", report_tool(report));
    put_raw(out, "processes", "[");
    VECTOR_EACH (process, &report->processes)
        put_process(out, process);
    text_add(out, "],\"findings\":[");
    VECTOR_EACH (finding, &report->findings)
        put_finding(out, finding);
    text_add_char(out, ']');
    put_warnings(out, &report->warnings);
    text_add(out, "}\n");
}
