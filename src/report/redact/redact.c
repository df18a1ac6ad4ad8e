/* What is not known to be public goes. The table of fields says what kind of secret each is. */
#include "report/redact/redact.h"

#include "report/fields.h"
#include "report/finding_types.h"
#include "report/intern.h"
#include "report/redact/public_names.h"
#include "runtimes/known_names.h"

static bool is_plain_number(const char *id)
{
    bool is_hex = starts_with(id, "0x");
    const char *digits = id + (is_hex ? 2 : 0);
    return !digits[strspn(digits, is_hex ? "0123456789abcdef" : "0123456789")];
}

static const struct {
    const char *stem;
    bool (*is_public)(const char *string);
} placeholders[SECRET_COUNT] = {
    [SECRET_HOST] = {"host"},
    [SECRET_BOOT] = {"boot"},
    [SECRET_PROGRAM] = {"program"},
    [SECRET_THREAD] = {"thread"},
    [SECRET_FIBER_ID] = {"id", is_plain_number},
    [SECRET_FIBER_NAME] = {"name"},
    [SECRET_RUNTIME] = {"runtime", is_public_runtime},
    [SECRET_MODULE] = {"module"},
    [SECRET_FUNCTION] = {"function", is_public_function},
    [SECRET_FILE] = {"file"},
    [SECRET_OBJECT] = {"object", is_public_object},
    [SECRET_KIND] = {"event", is_public_wait_kind},
};

struct redactor {
    struct arena *arena;
    struct intern_table secrets[SECRET_COUNT];
    /* What the record at hand belongs to. */
    const struct report_process *process;
    const char *runtime;
    bool is_of_thread;
};

static const char *hide(struct redactor *redactor, enum secret kind, const char *string)
{
    if (!string || kind == SECRET_DROPPED)
        return NULL;
    if (!placeholders[kind].stem ||
        (placeholders[kind].is_public && placeholders[kind].is_public(string)))
        return string;
    return arena_printf(redactor->arena, "%s%zu", placeholders[kind].stem,
                        intern(&redactor->secrets[kind], string) + 1);
}

static bool trim_if_public_frame(struct redactor *redactor, struct report_frame *frame)
{
    struct frame_names names = report_frame_names(redactor->process, frame);
    if (!is_public_runtime_frame(&names) && (frame->assembly || !is_system_module(names.module)))
        return false;
    frame->file = frame->file ? path_basename(frame->file) : NULL;
    // The arguments of a generic method may be the user's types.
    if (frame->assembly && frame->function)
        frame->function =
            arena_strndup(redactor->arena, frame->function, strcspn(frame->function, "<[("));
    return true;
}

/* Notes whose the record is, cuts off directories, and returns whether it is public as a whole. */
static bool enter(struct redactor *redactor, const struct record_type *type, void *record)
{
    if (type == &process_record) {
        redactor->process = record;
    } else if (type == &thread_record || type == &fiber_record) {
        redactor->is_of_thread = type == &thread_record;
        redactor->runtime = redactor->is_of_thread ? NULL : ((struct task *)record)->runtime;
    } else if (type == &wait_record) {
        // A program that publishes its fibers chooses the words for their waits.
        return redactor->is_of_thread ||
               is_runtime_wait_label(redactor->runtime, ((struct wait *)record)->kind);
    } else if (type == &place_record) {
        const struct source_place *place = record;
        return is_public_runtime_frame(&(struct frame_names){place->function, place->file});
    } else if (type == &frame_record) {
        return trim_if_public_frame(redactor, record);
    } else if (type == &module_record) {
        struct report_module *module = record;
        bool is_public = is_system_module(module->path);
        module->path = module->path ? path_basename(module->path) : NULL;
        return is_public;
    }
    return false;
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

static void rewrite(struct redactor *redactor, const struct record_type *type, void *record)
{
    struct task *fiber = record;
    if (type == &wait_record)
        wait_word_plainly(redactor->arena, record);
    else if (type == &fiber_record && fiber->why && !is_public_runtime(fiber->runtime))
        fiber->why = "the reason is redacted";
    else if (type == &process_record)
        redact_warnings(&((struct report_process *)record)->warnings);
    if (type == &fiber_record || type == &thread_record)
        *(type == &fiber_record ? &fiber->args : &((struct report_thread *)record)->args) =
            (struct arguments){0};
}

static void redact_record(struct redactor *redactor, const struct record_type *type, void *record);

static void redact_parts(struct redactor *redactor, const struct report_field *field, void *record)
{
    struct record_list list = {(char *)record + field->offset, 1};
    if (field->type == VALUE_POINTER) {
        list.items = (char *)(uintptr_t)member_get(field, record);
        list.count = list.items != NULL;
    } else if (field->type != VALUE_OBJECT) {
        list = member_list(field, record);
    }
    // What is in the arena may be shared, and must not be redacted twice.
    if (list.count && (field->type == VALUE_POINTER || field->type == VALUE_ARRAY)) {
        list.items = arena_copy(redactor->arena, list.items, list.count * field->record->size);
        member_set(field, record, (uintptr_t)list.items);
    }
    for (size_t i = 0; i < list.count; i++)
        redact_record(redactor, field->record, list.items + i * field->record->size);
}

static void redact_record(struct redactor *redactor, const struct record_type *type, void *record)
{
    bool is_public = enter(redactor, type, record);
    for (const struct report_field *field = type->fields; field->key; field++) {
        char *member = (char *)record + field->offset;
        if (is_public && field->flags & KEPT_IF_PUBLIC)
            continue;
        if (field->type == VALUE_STRING || field->type == VALUE_LINES)
            *(const char **)member = hide(redactor, field->secret, *(const char **)member);
        else if (field->type == VALUE_STRINGS)
            memset(member + offsetof(struct record_list, count), 0, sizeof(size_t));
        else if (field->record)
            redact_parts(redactor, field, record);
    }
    rewrite(redactor, type, record);
}

void report_redact(struct report *report)
{
    struct redactor redactor = {.arena = &report->arena};
    redact_record(&redactor, &report_record, report);
    VECTOR_EACH (finding, &report->findings)
        summarize_finding(report, finding);
    redact_warnings(&report->warnings);
    warnings_add(&report->warnings, WARNING_NOTE, "redacted",
                 "names such as function1 are placeholders, which hold for this report alone");
    for (size_t i = 0; i < SECRET_COUNT; i++)
        intern_table_free(&redactor.secrets[i]);
}
