#include "cli/compat/compat.h"

#include "base/escape.h"
#include "base/file.h"

#include <errno.h>

bool compat_run(int argc, char **argv, int *status)
{
    const char *name = argc > 0 ? path_basename(argv[0]) : "";
    if (same_string(name, "eu-stack"))
        *status = command_eu_stack(argc, argv);
    else if (same_string(name, "gstack") || same_string(name, "pstack"))
        *status = command_gstack(argc, argv);
    else
        return false;
    return true;
}

void compat_message(const char *format, ...)
{
    AUTO_TEXT struct text message = {0};
    AUTO_TEXT struct text line = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    text_printf(&line, "%s: ", program_invocation_short_name);
    text_add_inert(&line, text_string(&message));
    text_add_char(&line, '\n');
    file_write_all(STDERR_FILENO, line.bytes, line.length);
}

struct error *compat_dump(pid_t id, const char *debuginfo_path, struct report *report)
{
    struct dump_settings settings = {.options.debuginfo_path = debuginfo_path};
    vector_push(&settings.pids.ids, id);
    struct error *error = dump_settings_finish(&settings);
    if (!error) {
        struct dumper *dumper = dumper_new(&settings.options);
        error = dump_with_backstop(dumper, &settings, report);
        dumper_free(dumper);
    }
    dump_settings_free(&settings);
    return error;
}

static void explain_warnings(const struct warnings *warnings)
{
    VECTOR_EACH (warning, &warnings->list)
        if (warning->effect == WARNING_INCOMPLETE)
            compat_message("%s", warning->message);
}

void compat_explain(const struct report *report)
{
    explain_warnings(&report->warnings);
    VECTOR_EACH (process, &report->processes)
        explain_warnings(&process->warnings);
}
