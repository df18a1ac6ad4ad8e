/*
 * What is not known to be public goes. Sentences are written anew from the redacted fields, never
 * searched for secrets, so a new kind of message cannot leak one.
 */
#include "report/redact.h"

#include "base/text.h"
#include "report/intern.h"
#include "report/public_names.h"

#include <inttypes.h>

#define MAX_TASKS_NAMED 8

enum secret {
    SECRET_HOST,
    SECRET_BOOT,
    SECRET_PROGRAM,
    SECRET_THREAD,
    SECRET_FIBER_ID,
    SECRET_FIBER_NAME,
    SECRET_RUNTIME,
    SECRET_MODULE,
    SECRET_FUNCTION,
    SECRET_FILE,
    SECRET_OBJECT,
    SECRET_KIND,
    SECRET_COUNT,
};

static const char *const placeholder_stems[SECRET_COUNT] = {
    "host",    "boot",   "program",  "thread", "id",     "name",
    "runtime", "module", "function", "file",   "object", "event",
};

struct redactor {
    struct arena *arena;
    struct intern_table secrets[SECRET_COUNT];
};

static const char *placeholder(struct redactor *redactor, enum secret kind, const char *secret)
{
    if (!secret)
        return NULL;
    return arena_printf(redactor->arena, "%s%zu", placeholder_stems[kind],
                        intern(&redactor->secrets[kind], secret) + 1);
}

static void hide(struct redactor *redactor, enum secret kind, const char **string)
{
    *string = placeholder(redactor, kind, *string);
}

static void hide_fiber_id(struct redactor *redactor, const char **id)
{
    if (!*id)
        return;
    bool is_hex = starts_with(*id, "0x");
    const char *digits = *id + (is_hex ? 2 : 0);
    if (digits[strspn(digits, is_hex ? "0123456789abcdef" : "0123456789")])
        hide(redactor, SECRET_FIBER_ID, id);
}

static void hide_runtime(struct redactor *redactor, const char **name)
{
    if (!is_public_runtime(*name))
        hide(redactor, SECRET_RUNTIME, name);
}

static void hide_function(struct redactor *redactor, const char **function, const char **file)
{
    if (!is_public_function(*function, *file))
        hide(redactor, SECRET_FUNCTION, function);
    hide(redactor, SECRET_FILE, file);
}

static void redact_frame(struct redactor *redactor, const struct report_process *process,
                         struct report_frame *frame)
{
    hide_runtime(redactor, &frame->origin);
    bool in_system_module =
        frame->module != NO_MODULE && is_system_module(process->modules.items[frame->module].path);
    if (frame->assembly ? is_system_assembly(frame->assembly) : in_system_module) {
        frame->file = frame->file ? path_basename(frame->file) : NULL;
        /* The arguments of a generic method may be the user's types. */
        if (frame->assembly && frame->function)
            frame->function =
                arena_strndup(redactor->arena, frame->function, strcspn(frame->function, "<[("));
        return;
    }
    hide_function(redactor, &frame->function, &frame->file);
    hide(redactor, SECRET_MODULE, &frame->assembly);
    frame->symbol = NULL;
}

static void redact_module(struct redactor *redactor, struct report_module *module)
{
    if (is_system_module(module->path)) {
        module->path = path_basename(module->path);
        return;
    }
    /* By its file name, as the classes of a merged report go. */
    module->path =
        placeholder(redactor, SECRET_MODULE, module->path ? path_basename(module->path) : NULL);
    module->build_id = NULL;
}

static const char *redescribe(struct arena *arena, const struct report_wait *wait)
{
    if (same_string(wait->kind, "join"))
        return "waiting to join a thread";
    bool names_itself = wait_is_for_lock(wait) || wait->address || !wait->syscall;
    if (!names_itself)
        return wait->object ? arena_printf(arena, "in %s(%s)", wait->syscall, wait->object)
                            : arena_printf(arena, "in %s", wait->syscall);
    if (wait->object)
        return arena_printf(arena, "waiting for %s %s", wait->kind, wait->object);
    if (wait->address && wait_is_for_lock(wait))
        return arena_printf(arena, "waiting for %s 0x%" PRIx64, wait->kind, wait->address);
    return arena_printf(arena, "waiting on %s", wait->kind);
}

/* `published`: the target chose the kind's word. Returns a copy, since tasks may share a wait. */
static struct report_wait *redact_wait(struct redactor *redactor, const struct report_wait *secret,
                                       bool published)
{
    if (!secret)
        return NULL;
    struct report_wait *wait = arena_copy(redactor->arena, secret, sizeof(*wait));
    if (published && !is_public_wait_kind(wait->kind))
        hide(redactor, SECRET_KIND, &wait->kind);
    if (!is_public_object(wait->object))
        hide(redactor, SECRET_OBJECT, &wait->object);
    wait->description = redescribe(redactor->arena, wait);
    wait->holders =
        arena_copy(redactor->arena, wait->holders, wait->holder_count * sizeof(*wait->holders));
    for (size_t i = 0; i < wait->holder_count; i++) {
        hide(redactor, SECRET_PROGRAM, &wait->holders[i].command);
        hide_fiber_id(redactor, &wait->holders[i].fiber);
    }
    return wait;
}

static void redact_fiber(struct redactor *redactor, struct report_fiber *fiber)
{
    bool speaks_for_itself = same_string(fiber->runtime, "go");
    hide_fiber_id(redactor, &fiber->id);
    hide_runtime(redactor, &fiber->runtime);
    hide(redactor, SECRET_FIBER_NAME, &fiber->name);
    hide(redactor, SECRET_FUNCTION, &fiber->entry);
    hide_function(redactor, &fiber->created_by.function, &fiber->created_by.file);
    fiber->wait = redact_wait(redactor, fiber->wait, !speaks_for_itself);
    if (fiber->why && !is_public_runtime(fiber->runtime))
        fiber->why = "the reason is redacted";
}

static void redact_warnings(struct warnings *warnings)
{
    static const char *const harmless[] = {"stack_incomplete", "no_registers",  "idle_tasks",
                                           "more_stuck_tasks", "more_findings", NULL};
    struct warnings redacted = {0};
    VECTOR_EACH (warning, &warnings->list) {
        bool keep = string_in(warning->code, harmless);
        if (!same_string(warning->code, "redacted"))
            warnings_add(&redacted, warning->effect, warning->code, "%s%s",
                         keep ? warning->message : warning->code,
                         keep ? "" : " (details redacted)");
    }
    warnings_free(warnings);
    *warnings = redacted;
}

static void redact_process(struct redactor *redactor, struct report_process *process)
{
    hide(redactor, SECRET_HOST, &process->host);
    hide(redactor, SECRET_BOOT, &process->boot_id);
    hide(redactor, SECRET_PROGRAM, &process->name);
    hide(redactor, SECRET_PROGRAM, &process->tracer_name);
    process->command.count = 0;
    VECTOR_EACH (thread, &process->threads) {
        hide(redactor, SECRET_THREAD, &thread->name);
        thread->wait = redact_wait(redactor, thread->wait, false);
    }
    VECTOR_EACH (fiber, &process->fibers)
        redact_fiber(redactor, fiber);
    VECTOR_EACH (stack, &process->stacks)
        VECTOR_EACH (frame, &stack->frames)
            redact_frame(redactor, process, frame);
    VECTOR_EACH (module, &process->modules)
        redact_module(redactor, module);
    redact_warnings(&process->warnings);
}

static struct task_ref *redact_task_refs(struct redactor *redactor, const struct task_ref *secret,
                                         size_t count)
{
    struct task_ref *tasks = arena_copy(redactor->arena, secret, count * sizeof(*tasks));
    for (size_t i = 0; i < count; i++)
        hide_fiber_id(redactor, &tasks[i].fiber);
    return tasks;
}

static void summarize(struct text *text, const struct finding *finding)
{
    if (same_string(finding->kind, "deadlock"))
        text_add(text, "each waits for another: ");
    else if (same_string(finding->kind, "abandoned_lock"))
        text_add(text, "waiting for a lock whose owner has exited: ");
    else if (same_string(finding->kind, "suspended_holder"))
        text_add(text, "a lock's holder cannot go on, and others wait for it: ");
    if (finding->motion) {
        text_add(text, same_string(finding->motion, "spinning") ? "running" : "asleep");
        text_add(text, " in the same place for ");
        text_add_duration(text, finding->duration);
        text_add(text, ": ");
    }
    for (size_t i = 0; i < MIN(finding->task_count, MAX_TASKS_NAMED); i++) {
        const struct task_ref *task = &finding->tasks[i];
        if (task->fiber)
            text_printf(text, "%sfiber %s", i ? ", " : "", task->fiber);
        else
            text_printf(text, "%sthread %d", i ? ", " : "", task->tid);
    }
    if (finding->task_count > MAX_TASKS_NAMED)
        text_printf(text, " and %zu more", finding->task_count - MAX_TASKS_NAMED);
}

static void redact_finding(struct redactor *redactor, struct finding *finding)
{
    finding->tasks = redact_task_refs(redactor, finding->tasks, finding->task_count);
    finding->blocked = redact_task_refs(redactor, finding->blocked, finding->blocked_count);
    AUTO_TEXT struct text summary = {0};
    summarize(&summary, finding);
    finding->summary = arena_strdup(redactor->arena, text_string(&summary));
}

void report_redact(struct report *report)
{
    struct redactor redactor = {.arena = &report->arena};
    VECTOR_EACH (process, &report->processes)
        redact_process(&redactor, process);
    VECTOR_EACH (finding, &report->findings)
        redact_finding(&redactor, finding);
    redact_warnings(&report->warnings);
    warnings_add(&report->warnings, WARNING_NOTE, "redacted",
                 "names such as function1 are placeholders, which hold for this report alone");
    for (size_t i = 0; i < SECRET_COUNT; i++)
        intern_table_free(&redactor.secrets[i]);
}
