#include "base/clock.h"
#include "cli/backstop.h"
#include "cli/commands.h"
#include "cli/dump_settings.h"
#include "cli/footprint.h"
#include "cli/messages.h"
#include "cli/output.h"
#include "cli/run/descendants.h"
#include "cli/run/signals.h"
#include "cli/run/supervisor.h"
#include "cli/run/terminal.h"
#include "cli/view.h"

#include <sys/wait.h>

/* How long the output of a command that hung may wait for a reader who has stalled too. */
#define OUTPUT_PATIENCE (2 * SECOND)

struct run {
    struct supervisor supervisor;
    size_t repeat;
    bool no_kill;
    struct dump_settings settings;
    struct view view;
    struct terminal_state terminal;
};

static const char usage[] =
    "Usage: stackdump run [OPTION]... -- COMMAND [ARGUMENT]...\n"
    "Run a command. If it hangs, dump all of its processes to standard error, and\n"
    "end them.\n";

static const char epilogue[] = DURATION_HELP
    "Exit status: the command's own; 124 if it hung, 125 if stackdump failed, 126 if\n"
    "it cannot be run, 127 if it is not found. See also stackdump-run(1).\n";

static const struct option_spec run_option_specs[] = {
    {"hang-after", 0, "D", "it has hung once it has run for D",
     SETS(struct run, supervisor.hang_after)},
    {"silent-for", 0, "D", "it has hung once it has printed nothing for D",
     SETS(struct run, supervisor.silent_for)},
    {"repeat", 0, "N", "run it up to N times, until it hangs", SETS(struct run, repeat)},
    {"no-kill", 0, NULL, "after the dump, let it go on, and exit with its own status",
     SETS(struct run, no_kill)},
    {0},
};

static int end_after_backstop(void)
{
    descendants_end();
    return RUN_HUNG;
}

static void describe_outcome(struct text *text, const struct supervisor *supervisor,
                             enum outcome outcome)
{
    if (outcome == OUTCOME_TERMINATED) {
        text_add(text, "still running when stackdump was told to end");
        return;
    }
    text_add(text, outcome == OUTCOME_SILENT ? "no output for " : "still running after ");
    text_add_duration(text,
                      outcome == OUTCOME_SILENT ? supervisor->silent_for : supervisor->hang_after);
}

static void announce_hang(const struct run *run, enum outcome outcome, size_t attempt)
{
    AUTO_TEXT struct text line = {0};
    text_printf(&line, "%s %s: ", run->view.redact ? "the command" : run->supervisor.command[0],
                outcome == OUTCOME_TERMINATED ? "gets SIGTERM" : "hung");
    describe_outcome(&line, &run->supervisor, outcome);
    if (run->repeat > 1)
        text_printf(&line, ", in run %zu of %zu", attempt, run->repeat);
    print_message("%s", line.bytes);
}

static struct error *dump_tree(struct run *run, struct report *report)
{
    descendants_list_roots(run->supervisor.pid, &run->settings.pids);
    if (!run->settings.pids.ids.count)
        return error_new(ERROR_GONE, "it ended before it could be dumped");
    struct dumper *dumper = dumper_new(&run->settings.options);
    struct error *error = dump_with_backstop(dumper, &run->settings, report);
    footprint_relax();
    dumper_free(dumper);
    return error;
}

/* A report that cannot go to its file is not thrown away: the hang may not come again. */
static void print_report(const struct view *view, struct report *report)
{
    AUTO_TEXT struct text out = {0};
    view_render(view, report, &out);
    struct error *error = view_write(view, &out);
    if (!error && view->output)
        print_message("the report is in %s", view->output);
    if (error && view->output) {
        fail(error);
        error = output_to_fd(STDERR_FILENO, &out);
    }
    if (error)
        fail(error);
    else
        view_print_gaps(view, report);
}

/* Nothing is printed until the tree has been dealt with, so that a stalled reader cannot spare it.
 */
static void handle_hang(struct run *run, enum outcome outcome, size_t attempt, bool ends_it)
{
    struct report report = {0};
    struct error *error = dump_tree(run, &report);
    if (ends_it) {
        descendants_end();
        terminal_restore(&run->terminal);
        supervisor_close(&run->supervisor, clock_now() + OUTPUT_PATIENCE);
    }
    AUTO_TEXT struct text trigger = {0};
    text_add(&trigger, outcome == OUTCOME_TERMINATED ? "SIGTERM: "
                       : outcome == OUTCOME_SILENT   ? "silent-for: "
                                                     : "hang-after: ");
    describe_outcome(&trigger, &run->supervisor, outcome);
    report.trigger = trigger.bytes;

    // A report for programs must be all that stackdump adds to standard error.
    if (error || run->view.output || run->view.default_fd != STDERR_FILENO ||
        run->view.format == &formats[0])
        announce_hang(run, outcome, attempt);
    if (error)
        fail(error);
    else
        print_report(&run->view, &report);
    report_free(&report);
}

/* Returns a wait status. A failure is not hidden by a later run that succeeds. */
static int run_until_hang(struct run *run)
{
    struct supervisor *supervisor = &run->supervisor;
    int status = 0;
    for (size_t attempt = 1; attempt <= run->repeat && !supervisor->asked_to_end; attempt++) {
        enum outcome outcome = supervisor_run(supervisor);
        bool has_hung = outcome >= OUTCOME_TOO_LONG;
        for (; outcome >= OUTCOME_TOO_LONG; outcome = supervisor_resume(supervisor)) {
            bool ends_it = outcome != OUTCOME_TERMINATED && !run->no_kill;
            backstop_set_last_act(ends_it ? end_after_backstop : NULL);
            handle_hang(run, outcome, attempt, ends_it);
            if (ends_it)
                return W_EXITCODE(RUN_HUNG, 0);
        }
        if (supervisor->wait_status)
            status = supervisor->wait_status;
        if (outcome == OUTCOME_NOT_STARTED || has_hung)
            break;
    }
    supervisor_close(supervisor, NO_DEADLINE);
    return !status && supervisor->relay.lost_output ? W_EXITCODE(RUN_FAILED, 0) : status;
}

static struct error *finish_settings(struct run *run, const struct command_line *line)
{
    if (!line->operand_count)
        return error_new(ERROR_USAGE, "no command was given; put it after --");
    if (!run->supervisor.hang_after && !run->supervisor.silent_for)
        return error_new(ERROR_USAGE,
                         "say when the command counts as hung, with --hang-after or --silent-for");
    run->supervisor.command = line->operands;
    run->settings.options.children = run->settings.options.is_hung = true;
    run->settings.options.capture.trace_from_thread = true;
    run->settings.options.capture.counters = run->view.format->shows_counters;
    struct error *error = dump_settings_finish(&run->settings);
    run->view.patience = run->settings.options.timeout;
    return error || !run->view.output ? error : view_check_output(&run->view);
}

static int parse_and_run(struct run *run, int argc, char **argv)
{
    static const char *const inapplicable[] = {"tid",    "check",  "stuck-for",
                                               "strict", "ignore", NULL};
    const struct option_group groups[] = {
        {"The command", run_option_specs, run},
        {"The report", view_option_specs, &run->view, inapplicable},
        {"The dump", capture_option_specs, &run->settings},
        {"Debug files", debuginfo_option_specs, &run->settings},
    };
    struct command_line line = {.usage = usage,
                                .epilogue = epilogue,
                                .groups = groups,
                                .group_count = ARRAY_SIZE(groups),
                                .stop_at_operand = true};
    struct error *error = options_parse(&line, argc, argv);
    if (!error && line.finished)
        return 0;
    if (error || (error = finish_settings(run, &line)) ||
        (error = supervisor_open(&run->supervisor))) {
        fail(error);
        return W_EXITCODE(RUN_FAILED, 0);
    }
    run->terminal = terminal_save();
    return run_until_hang(run);
}

int command_run(int argc, char **argv)
{
    exit_when_out_of_memory(RUN_FAILED);
    AUTO_FREE(struct run) run = xcalloc(1, sizeof(*run));
    run->repeat = 1;
    view_init(&run->view);
    run->view.default_fd = STDERR_FILENO;
    int status = parse_and_run(run, argc, argv);
    view_free(&run->view);
    dump_settings_free(&run->settings);
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    signals_suffer(WTERMSIG(status));
    // The first process of a container is immune to its own signals.
    return 128 + WTERMSIG(status);
}
