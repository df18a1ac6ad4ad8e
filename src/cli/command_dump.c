#include "cli/commands.h"
#include "cli/dump_settings.h"
#include "cli/lasting.h"
#include "cli/messages.h"
#include "cli/sampler.h"
#include "cli/startup.h"
#include "cli/view.h"

static const char usage[] =
    "Usage: stackdump [-p] PID [OPTION]...\n"
    "       stackdump --core FILE [-e EXE] [OPTION]...\n"
    "       stackdump watch -p PID [OPTION]...      dump on a schedule, or on a stall\n"
    "       stackdump run [OPTION]... -- COMMAND    dump a command if it hangs\n"
    "       stackdump show [OPTION]... FILE...      print, merge or compare reports\n"
    "Print the stack of every thread and fiber of a process, and why it hangs.\n";

static const char epilogue[] =
    DURATION_HELP "Exit status: 0 complete, 1 incomplete, 2 no report, 3 --check found a hang,\n"
                  "64 wrong usage. Each command has its own --help. See also stackdump(1).\n";

struct core_settings {
    const char *path;
    const char *executable;
};

static struct error *apply_core(void *settings, const char *value)
{
    struct core_settings *core = settings;
    if (core->path)
        return error_new(ERROR_USAGE, "it is given twice; read one core at a time");
    core->path = value;
    return NULL;
}

static const struct option_spec core_option_specs[] = {
    {"core", 0, "FILE", "a core file from the kernel or from gcore", apply_core},
    {"executable", 'e', "EXE", "its program, if that is not where the core says",
     SETS(struct core_settings, executable)},
    {0},
};

static const struct option_spec sampling_option_specs[] = {
    {"for", 0, "D", "sample for D, and say how the tasks spent that time",
     SETS(struct dump_settings, sample_for)},
    {0},
};

static struct error *choose_subject(struct dump_settings *settings,
                                    const struct core_settings *core, char **operands)
{
    if (!core->path && core->executable)
        return error_new(ERROR_USAGE, "-e goes with --core; a live process's program is known");
    if (core->path && settings->sample_for)
        return error_new(ERROR_USAGE, "--for needs a live process; a core is one instant");
    if (!core->path)
        return dump_settings_add_operands(settings, operands);
    if (settings->pids.ids.count || *operands || settings->options.children ||
        settings->selectors.count || settings->options.follow)
        return error_new(ERROR_USAGE, "--core takes no process ID or --children; name the core's "
                                      "program with -e");
    return NULL;
}

static int print_core(const struct dump_settings *settings, const struct core_settings *core,
                      const struct view *view)
{
    struct report report = {0};
    continue_in_worker();
    struct error *error = dump_core_with_backstop(settings, core->path, core->executable, &report);
    int status = error ? fail(error) : view_print(view, &report);
    report_free(&report);
    return status;
}

static struct error *dump_now(struct dumper *dumper, const struct dump_settings *settings,
                              const struct view *view, struct report *report)
{
    if (!view->stuck_for)
        return dump_with_backstop(dumper, settings, report);
    struct progress *progress = progress_new(&view->rules);
    struct error *error = dump_repeatedly(dumper, settings, progress, view->stuck_for, report);
    progress_free(progress);
    return error;
}

static struct error *sample_and_dump(struct dumper *dumper, const struct dump_settings *settings,
                                     const struct view *view, struct report *report)
{
    struct progress *samples = progress_new(&view->rules);
    struct error *error = sample_until(dumper, settings, samples, settings->sample_for, report);
    struct report last = {0};
    AUTO_ERROR struct error *gone = error ? NULL : dump_now(dumper, settings, view, &last);
    report_free(error || gone ? &last : report);
    if (gone)
        warnings_add(&report->warnings, WARNING_NOTE, "ended_while_sampled",
                     "the tasks are shown as they were when the sampling began: %s", gone->message);
    else if (!error)
        *report = last;
    progress_add_profiles(samples, report);
    progress_free(samples);
    return error;
}

static int dump_and_print(const struct dump_settings *settings, const struct view *view)
{
    struct report report = {0};
    struct dumper *dumper = dumper_new(&settings->options);
    if (settings->sample_for)
        sampler_catch_interrupt();
    continue_in_worker();
    struct error *error =
        (settings->sample_for ? sample_and_dump : dump_now)(dumper, settings, view, &report);
    int status = error ? fail(error) : view_print(view, &report);
    report_free(&report);
    dumper_free(dumper);
    return status;
}

static int parse_and_dump(int argc, char **argv, struct dump_settings *settings, struct view *view)
{
    struct core_settings core = {0};
    const struct option_group groups[] = {
        {"What to dump", process_option_specs, settings},
        {"Instead of a process", core_option_specs, &core},
        {"Over time", sampling_option_specs, settings},
        {"The report", view_option_specs, view},
        {"The dump", capture_option_specs, settings},
        {"Debug files", debuginfo_option_specs, settings},
    };
    struct command_line line = {
        .usage = usage, .epilogue = epilogue, .groups = groups, .group_count = ARRAY_SIZE(groups)};
    struct error *error = options_parse(&line, argc, argv);
    if (!error && line.finished)
        return EXIT_COMPLETE;
    if (!error && view->rules.strict && !view->stuck_for)
        error = error_new(ERROR_USAGE,
                          "--strict needs --stuck-for, which says how long an answer may take");
    if (error || (error = choose_subject(settings, &core, line.operands)) ||
        (error = dump_settings_finish(settings)) || (error = view_check_output(view)))
        return fail(error);
    view->patience = settings->options.timeout;
    settings->options.capture.counters =
        view->format->shows_counters || view->stuck_for || settings->sample_for;
    // A core may have crashed inside libc.
    settings->options.folds_libc = view_folds_libc(view) && !core.path && !settings->options.args;
    return core.path ? print_core(settings, &core, view) : dump_and_print(settings, view);
}

int command_dump(int argc, char **argv)
{
    struct dump_settings settings = {0};
    struct view view;
    view_init(&view);
    int status = parse_and_dump(argc, argv, &settings, &view);
    view_free(&view);
    dump_settings_free(&settings);
    return status;
}
