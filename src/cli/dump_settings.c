#include "cli/dump_settings.h"

#include "base/clock.h"
#include "cli/backstop.h"
#include "cli/footprint.h"
#include "cli/messages.h"
#include "runtimes/published/plugin_file.h"

#include <ctype.h>

#define DEFAULT_TIMEOUT (30 * SECOND)
#define DEFAULT_MAX_PAUSE SECOND
#define DEFAULT_MAX_PAUSE_FOR_ALL_FIBERS (10 * SECOND)

static struct error *add_selector(struct dump_settings *settings, enum selector_kind kind,
                                  const char *value)
{
    if (!*value)
        return error_new(ERROR_USAGE, "it is empty; give it a name");
    vector_push(&settings->selectors, (struct selector){kind, value});
    return NULL;
}

static struct error *apply_name(void *settings, const char *value)
{
    return add_selector(settings, SELECT_NAME, value);
}

static struct error *apply_cgroup(void *settings, const char *value)
{
    return add_selector(settings, SELECT_CGROUP, value);
}

static struct error *apply_unit(void *settings, const char *value)
{
    return add_selector(settings, SELECT_UNIT, value);
}

const struct option_spec process_option_specs[] = {
    {"pid", 'p', "PID", "a process, or one of its threads; repeat it, or write 1,2,3",
     SETS(struct dump_settings, pids)},
    {"name", 0, "NAME", "every process with this name, or whose program has it", apply_name},
    {"cgroup", 0, "PATH", "every process in this cgroup and below", apply_cgroup},
    {"unit", 0, "NAME", "every process of this systemd unit", apply_unit},
    {"children", 0, NULL, "all descendants too", SETS(struct dump_settings, options.children)},
    {"follow", 0, NULL, "also the processes that they wait for, up to 32",
     SETS(struct dump_settings, options.follow)},
    {0},
};

static struct error *apply_plugin(void *settings, const char *value)
{
    vector_push(&((struct dump_settings *)settings)->plugins, value);
    return NULL;
}

const struct option_spec capture_option_specs[] = {
    {"stop", 0, "MODE",
     "which threads to stop: safe (default; only those that run their own code), all or none",
     CHOOSES(struct dump_settings,
             options.capture.stop, [STOP_SAFE] = "safe", [STOP_ALL] = "all", [STOP_NONE] = "none")},
    {"max-pause", 0, "D", "hold no thread for longer (default 1s; 10s with --fibers all)",
     SETS(struct dump_settings, options.capture.max_pause)},
    {"timeout", 0, "D", "report what was got by then (default 30s)",
     SETS(struct dump_settings, options.timeout)},
    {"fibers", 0, "MODE", "auto (default), all (search without a budget) or none",
     CHOOSES(struct dump_settings, options.runtimes.fibers, [FIBERS_AUTO] = "auto",
             [FIBERS_ALL] = "all", [FIBERS_NONE] = "none")},
    {"args", 0, NULL, "show the arguments of frames, and the secrets in command lines",
     SETS(struct dump_settings, options.args)},
    {"plugin", 0, "FILE", "load a fiber provider", apply_plugin},
    {"unwinder", 0, "NAME", "libdw (default) or libunwind",
     CHOOSES(struct dump_settings,
             options.unwinder, [UNWINDER_LIBDW] = "libdw", [UNWINDER_LIBUNWIND] = "libunwind")},
    {0},
};

static struct error *apply_debuginfo_path(void *settings, const char *value)
{
    struct dump_options *options = &((struct dump_settings *)settings)->options;
    if (options->debuginfo_path)
        return error_new(ERROR_USAGE, "it is given twice; join the directories with a colon");
    options->debuginfo_path = value;
    return NULL;
}

const struct option_spec debuginfo_option_specs[] = {
    {"debuginfo-path", 0, "DIRS", "search these first, separated by colons", apply_debuginfo_path},
    {"debuginfod", 0, NULL, "fetch from the servers in DEBUGINFOD_URLS",
     SETS(struct dump_settings, options.debuginfod)},
    {0},
};

struct error *dump_settings_add_operands(struct dump_settings *settings, char **operands)
{
    for (char **operand = operands; *operand; operand++) {
        if (isalpha((unsigned char)**operand))
            return error_new(ERROR_USAGE,
                             "\"%s\" is neither a command nor a process ID; see stackdump --help, "
                             "or use --name",
                             *operand);
        struct error *error = add_ids(&settings->pids, *operand);
        if (error)
            return error;
    }
    if (!settings->pids.ids.count && !settings->selectors.count)
        return error_new(ERROR_USAGE, "no process was given; name one with -p PID, or see --help");
    return NULL;
}

static struct error *check_plugins(const struct dump_settings *settings)
{
    if (settings->plugins.count && settings->options.runtimes.fibers == FIBERS_NONE)
        return error_new(ERROR_USAGE, "--plugin lists fibers, which --fibers none forbids; leave "
                                      "out one of them");
    VECTOR_EACH (plugin, &settings->plugins) {
        struct error *error = plugin_file_check(*plugin);
        if (error)
            return error;
    }
    return NULL;
}

struct error *dump_settings_finish(struct dump_settings *settings)
{
    struct dump_options *options = &settings->options;
    if (!options->timeout)
        options->timeout = DEFAULT_TIMEOUT;
    if (!options->capture.max_pause)
        options->capture.max_pause = options->runtimes.fibers == FIBERS_ALL
                                         ? DEFAULT_MAX_PAUSE_FOR_ALL_FIBERS
                                         : DEFAULT_MAX_PAUSE;
    options->runtimes.plugins = settings->plugins.items;
    options->runtimes.plugin_count = settings->plugins.count;
    options->progress = show_progress;
    return check_plugins(settings);
}

void dump_settings_free(struct dump_settings *settings)
{
    vector_free(&settings->pids.ids);
    vector_free(&settings->plugins);
    vector_free(&settings->selectors);
}

struct error *dump_with_backstop(struct dumper *dumper, const struct dump_settings *settings,
                                 struct report *report)
{
    struct error *error = sample_with_backstop(dumper, settings, NULL, report);
    show_progress(NULL);
    return error;
}

struct error *sample_with_backstop(struct dumper *dumper, const struct dump_settings *settings,
                                   const struct sampling *sampling, struct report *report)
{
    struct error *error = footprint_restrict();
    if (error)
        return error;
    int64_t deadline = backstop_arm(settings->options.timeout);
    AUTO_OWNER(struct tids, list) pids = {0};
    VECTOR_EACH (id, &settings->pids.ids)
        vector_push(&pids.list, *id);
    VECTOR_EACH (selector, &settings->selectors) {
        struct error *none = select_processes(*selector, &pids);
        if (none)
            warnings_add(&report->warnings, WARNING_INCOMPLETE, "no_such_process", "%s",
                         none->message);
        error_free(none ? error : NULL);
        error = none ? none : error;
    }
    if (pids.list.count) {
        error_free(error);
        error = dumper_dump(dumper, pids.list.items, pids.list.count, sampling, deadline, report);
    }
    backstop_disarm();
    return error;
}

struct error *dump_core_with_backstop(const struct dump_settings *settings, const char *path,
                                      const char *executable, struct report *report)
{
    struct error *error = footprint_restrict();
    if (error)
        return error;
    error = dump_core(&settings->options, path, executable, backstop_arm(settings->options.timeout),
                      report);
    backstop_disarm();
    show_progress(NULL);
    return error;
}
