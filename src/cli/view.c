#include "cli/view.h"

#include "cli/messages.h"
#include "cli/output.h"
#include "report/redact/redact.h"
#include "report/relevance.h"

static struct error *view_finish(const struct view *view)
{
    if (view->stuck_for && !view->check)
        return error_new(ERROR_USAGE, "--stuck-for needs --check, whose exit status it changes");
    if (view->rules.ignored.count && !view->check)
        return error_new(ERROR_USAGE,
                         "--ignore needs --check; to hide tasks, choose others with --match");
    if (view->output && !view->has_format && view->format == &formats[0] &&
        ends_with(view->output, ".json"))
        print_message("%s gets the text report; add -f json for JSON", view->output);
    return NULL;
}

struct error *view_check_output(const struct view *view)
{
    struct error *error = view_finish(view);
    if (error)
        return error;
    return view->output ? output_check_path(view->output) : output_check_fd(view->default_fd);
}

bool view_folds_libc(const struct view *view)
{
    return view->format->write == format_text && !view->all_frames && !view->filter.match &&
           !view->rules.ignored.count;
}

static bool wants_color(const struct view *view)
{
    if (view->color != COLOR_AUTO)
        return view->color == COLOR_ALWAYS;
    const char *no_color = getenv("NO_COLOR");
    return !view->output && isatty(view->default_fd) && !(no_color && *no_color) &&
           !same_string(getenv("TERM"), "dumb");
}

void view_render(const struct view *view, struct report *report, struct text *out)
{
    if (!view->format->shows_counters && !view->format->only_stacks)
        report_rank_tasks(report);
    report_apply_filter(report, &view->filter);
    if (view->redact)
        report_redact(report);
    struct format_options options = {
        .color = wants_color(view), .all_frames = view->all_frames, .group = !view->no_group};
    view->format->write(out, report, &options);
}

struct error *view_write(const struct view *view, const struct text *out)
{
    return view->output ? output_to_path(view->output, out, view->patience)
                        : output_to_fd(view->default_fd, out);
}

static bool has_thread(const struct report *report, pid_t tid)
{
    VECTOR_EACH (process, &report->processes)
        VECTOR_EACH (thread, &process->threads)
            if (thread->tid == tid)
                return true;
    return false;
}

/* One of several threads may just have ended, so only a list with no thread left is an error. */
struct error *view_check_threads(const struct view *view, struct report *report)
{
    AUTO_TEXT struct text absent = {0};
    bool any_found = false;
    VECTOR_EACH (tid, &view->filter.tids) {
        if (has_thread(report, *tid))
            any_found = true;
        else
            text_printf(&absent, "%s%d", absent.length ? ", " : "", *tid);
    }
    if (absent.length && !any_found)
        return error_new(ERROR_FAILED, "--tid: there is no thread %s; leave out --tid to see all",
                         absent.bytes);
    if (absent.length)
        warnings_add(&report->warnings, WARNING_NOTE, "no_such_thread", "there is no thread %s",
                     absent.bytes);
    return NULL;
}

void view_print_gaps(const struct view *view, const struct report *report)
{
    if (view->format->only_stacks)
        print_gaps(report);
}

int view_print(const struct view *view, struct report *report)
{
    struct error *error = view_check_threads(view, report);
    if (error)
        return fail(error);
    int status = view_status(view, report);
    AUTO_TEXT struct text out = {0};
    view_render(view, report, &out);
    error = view_write(view, &out);
    if (!error)
        view_print_gaps(view, report);
    return error ? fail(error) : status;
}
