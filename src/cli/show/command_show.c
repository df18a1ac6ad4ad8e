#include "base/clock.h"
#include "base/guard.h"
#include "cli/commands.h"
#include "cli/dump_settings.h"
#include "cli/messages.h"
#include "cli/show/load.h"
#include "cli/startup.h"
#include "cli/view.h"
#include "diagnose/progress/progress.h"
#include "report/build/rename.h"
#include "report/own_code.h"

static const char usage[] =
    "Usage: stackdump show [OPTION]... FILE...\n"
    "Print stored JSON reports. Those of many processes are merged, and those of one\n"
    "are compared. A FILE may hold several reports, be compressed, be a\n"
    "directory, or be - for standard input.\n";

static const char epilogue[] =
    "Exit status: 0 complete, 1 a report is incomplete or a file unreadable, 2 no\n"
    "report, 3 --check found a hang, 64 wrong usage. See also stackdump-show(1).\n";

static void name_frames(struct report *report, const struct dump_options *options)
{
    if (!options->debuginfo_path && !options->debuginfod)
        return;
    struct debug_search search = {
        .paths = options->debuginfo_path,
        .debuginfod = options->debuginfod,
        .root_dir = -1,
        .deadline = NO_DEADLINE,
        .progress = show_progress,
    };
    continue_in_worker();
    guard_begin(0);
    report_name_frames(report, &search);
    guard_end();
    show_progress(NULL);
}

/* Why a stored report has no process, such as the hosts that did not answer. */
static int fail_for_no_process(const struct report *report)
{
    VECTOR_EACH (warning, &report->warnings.list)
        if (same_string(warning->code, "unreadable_report"))
            return EXIT_NO_REPORT;
    VECTOR_EACH (warning, &report->warnings.list)
        print_message("%s", warning->message);
    return fail(error_new(ERROR_FAILED, "the reports hold no process"));
}

static int show(char **paths, const struct dump_options *options, const struct view *view)
{
    struct report report = {.merged = true};
    for (; *paths; paths++)
        load_reports(*paths, &report);
    name_frames(&report, options);
    report_assign_roles(&report);
    diagnose_progress(&report, &view->rules);
    int status = report.processes.count ? view_print(view, &report) : fail_for_no_process(&report);
    report_free(&report);
    return status;
}

static int parse_and_show(int argc, char **argv, struct dump_settings *settings, struct view *view)
{
    const struct option_group groups[] = {
        {"The report", view_option_specs, view},
        {"Naming frames by build ID", debuginfo_option_specs, settings},
    };
    struct command_line line = {
        .usage = usage, .epilogue = epilogue, .groups = groups, .group_count = ARRAY_SIZE(groups)};
    struct error *error = options_parse(&line, argc, argv);
    if (!error && line.finished)
        return EXIT_COMPLETE;
    if (!error && !line.operand_count)
        error = error_new(ERROR_USAGE, "no file was given; name one, or - for standard input");
    if (error || (error = view_check_output(view)))
        return fail(error);
    return show(line.operands, &settings->options, view);
}

int command_show(int argc, char **argv)
{
    struct dump_settings settings = {0};
    struct view view;
    view_init(&view);
    int status = parse_and_show(argc, argv, &settings, &view);
    view_free(&view);
    dump_settings_free(&settings);
    return status;
}
