#include "cli/compat/compat.h"

#include "cli/messages.h"
#include "cli/startup.h"

bool compat_run(int argc, char **argv, int *status)
{
    const char *name = argc > 0 ? path_basename(argv[0]) : "";
    bool is_eu_stack = same_string(name, "eu-stack");
    if (!is_eu_stack && !same_string(name, "gstack") && !same_string(name, "pstack"))
        return false;
    messages_set_program(name);
    continue_in_worker();
    *status = is_eu_stack ? command_eu_stack(argc, argv) : command_gstack(argc, argv);
    return true;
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
