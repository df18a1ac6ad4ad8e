#include "base/clock.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/watch/watch.h"

#define DEFAULT_INTERVAL (10 * SECOND)

static const char usage[] =
    "Usage: stackdump watch [-p] PID [OPTION]...\n"
    "Dump a process on a schedule, or when its heartbeat stalls, until it ends. Each\n"
    "dump after the first says which tasks have not moved.\n";

static const char epilogue[] =
    DURATION_HELP "Exit status: 0 all dumps complete, 1 some incomplete or lost, 2 no report,\n"
                  "3 --check found a hang, 64 wrong usage. See also stackdump-watch(1).\n";

static const struct option_spec watch_option_specs[] = {
    {"interval", 0, "D", "dump every D (default 10s; with --heartbeat, only on a stall)",
     SETS(struct watch_settings, interval)},
    {"count", 0, "N", "end after N dumps", SETS(struct watch_settings, count)},
    {"output-dir", 0, "DIR", "write each dump to a .json file in DIR",
     SETS(struct watch_settings, archive.path)},
    {"keep", 0, "N", "delete all but this process's latest N files",
     SETS(struct watch_settings, archive.keep)},
    {"heartbeat", 0, "FILE", "dump once each time that FILE stops changing",
     SETS(struct watch_settings, heartbeat.path)},
    {"stale", 0, "D", "how long FILE may go unchanged",
     SETS(struct watch_settings, heartbeat.stale_after)},
    {0},
};

/* What is wrong with the options together, or NULL. */
static const char *find_conflict(const struct watch_settings *settings)
{
    bool archives = settings->archive.path;
    if (settings->heartbeat.path && !settings->heartbeat.stale_after)
        return "--heartbeat needs --stale, which says how long the file may go unchanged";
    if (!settings->heartbeat.path && settings->heartbeat.stale_after)
        return "--stale needs --heartbeat, which names the file";
    if (settings->archive.keep && !archives)
        return "--keep needs --output-dir, which holds the files";
    if (settings->view.stuck_for && !settings->view.check)
        return "--stuck-for needs --check, whose exit status it changes";
    if (archives && settings->view.output)
        return "--output and --output-dir both say where to write; leave out one of them";
    if (archives && settings->view.format != format_named("json"))
        return "--output-dir stores JSON; leave out --format, and give it to stackdump show";
    return NULL;
}

static struct error *finish_settings(struct watch_settings *settings)
{
    if (!settings->view.format)
        settings->view.format = settings->archive.path ? format_named("json") : &formats[0];
    const char *conflict = find_conflict(settings);
    if (conflict)
        return error_new(ERROR_USAGE, "%s", conflict);
    if (!settings->interval && !settings->heartbeat.path)
        settings->interval = DEFAULT_INTERVAL;
    // In any format, they tell which threads have not moved.
    settings->dump.options.capture.counters = true;
    struct error *error = dump_settings_finish(&settings->dump);
    settings->view.patience = settings->dump.options.timeout;
    return error;
}

static int parse_and_watch(struct watch_settings *settings, int argc, char **argv)
{
    const struct option_group groups[] = {
        {"What to dump", process_option_specs, &settings->dump},
        {"When, and where to", watch_option_specs, settings},
        {"The report", view_option_specs, &settings->view},
        {"The dump", capture_option_specs, &settings->dump},
        {"Debug files", debuginfo_option_specs, &settings->dump},
    };
    struct command_line line = {
        .usage = usage, .epilogue = epilogue, .groups = groups, .group_count = ARRAY_SIZE(groups)};
    struct error *error = options_parse(&line, argc, argv);
    if (!error && line.finished)
        return EXIT_COMPLETE;
    if (error || (error = dump_settings_add_operands(&settings->dump, line.operands)) ||
        (error = finish_settings(settings)))
        return fail(error);
    return watch_run(settings);
}

int command_watch(int argc, char **argv)
{
    struct watch_settings settings = {0};
    view_init(&settings.view);
    settings.view.format = NULL;
    int status = parse_and_watch(&settings, argc, argv);
    view_free(&settings.view);
    dump_settings_free(&settings.dump);
    return status;
}
