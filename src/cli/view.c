#include "cli/view.h"

#include "cli/messages.h"
#include "cli/output.h"
#include "format/views/views.h"
#include "report/redact.h"

#define DEFAULT_MAX_FRAMES 1024

static struct error *apply_format(void *settings, const char *value)
{
    struct view *view = settings;
    AUTO_VECTOR VECTOR(const char *) names = {0};
    for (const struct format *format = formats; format->name; format++)
        vector_push(&names, format->name);
    vector_push(&names, NULL);
    int index = 0;
    struct error *error = parse_choice(value, names.items, &index);
    view->format = &formats[index];
    return error;
}

static struct error *apply_output(void *settings, const char *value)
{
    struct view *view = settings;
    if (!same_string(value, "-"))
        return parse_path(value, &view->output);
    view->output = NULL;
    view->default_fd = STDOUT_FILENO;
    return NULL;
}

static struct error *apply_max_frames(void *settings, const char *value)
{
    struct view *view = settings;
    return parse_count(value, 0, &view->filter.max_frames);
}

static struct error *apply_no_group(void *settings, const char *value)
{
    (void)value;
    ((struct view *)settings)->no_group = true;
    return NULL;
}

static struct error *apply_tid(void *settings, const char *value)
{
    struct view *view = settings;
    struct id_list list = {0};
    struct error *error = parse_ids(value, &list);
    VECTOR_EACH (tid, &list.ids)
        vector_push(&view->filter.tids, *tid);
    vector_free(&list.ids);
    return error;
}

static struct error *apply_match(void *settings, const char *value)
{
    struct view *view = settings;
    if (view->filter.match)
        return error_new(ERROR_USAGE, "it is given twice; join the expressions with |");
    regex_t compiled;
    int failure = regcomp(&compiled, value, REG_EXTENDED | REG_NOSUB);
    if (failure) {
        char why[128];
        regerror(failure, &compiled, why, sizeof(why));
        return error_new(ERROR_USAGE,
                         "\"%s\" is not an extended regular expression: %s; put \\ before a "
                         "special character to match it",
                         value, why);
    }
    view->filter.match = xmalloc(sizeof(compiled));
    *view->filter.match = compiled;
    return NULL;
}

static struct error *apply_color(void *settings, const char *value)
{
    static const char *const names[] = {
        [COLOR_AUTO] = "auto", [COLOR_ALWAYS] = "always", [COLOR_NEVER] = "never", NULL};
    int index = 0;
    struct error *error = parse_choice(value, names, &index);
    ((struct view *)settings)->color = index;
    return error;
}

static struct error *apply_check(void *settings, const char *value)
{
    (void)value;
    ((struct view *)settings)->check = true;
    return NULL;
}

static struct error *apply_redact(void *settings, const char *value)
{
    (void)value;
    ((struct view *)settings)->redact = true;
    return NULL;
}

const struct option_spec view_option_specs[] = {
    {"format", 'f', "FORMAT", "text (default), json, tree, folded, html, eu-stack or gdb",
     apply_format},
    {"output", 'o', "FILE", "write to FILE, whole or not at all", apply_output},
    {"max-frames", 'n', "N", "frames shown of each stack, from both ends (default 1024; 0: all)",
     apply_max_frames},
    {"no-group", 0, NULL, "one entry for each task, even where stacks are equal", apply_no_group},
    {"tid", 0, "LIST", "only these threads", apply_tid},
    {"match", 0, "REGEX", "only tasks with a matching name or frame", apply_match},
    {"color", 0, "WHEN", "auto (default), always or never", apply_color},
    {"redact", 0, NULL, "replace hosts, paths and your own names with placeholders", apply_redact},
    {"check", 0, NULL, "exit 3 on a certain deadlock or abandoned lock", apply_check},
    {0},
};

void view_init(struct view *view)
{
    *view = (struct view){
        .format = &formats[0],
        .default_fd = STDOUT_FILENO,
        .filter.max_frames = DEFAULT_MAX_FRAMES,
    };
}

void view_free(struct view *view)
{
    vector_free(&view->filter.tids);
    if (view->filter.match)
        regfree(view->filter.match);
    free(view->filter.match);
    view->filter.match = NULL;
}

struct error *view_check_output(const struct view *view)
{
    return view->output ? output_check_path(view->output) : output_check_fd(view->default_fd);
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
    report_apply_filter(report, &view->filter);
    if (view->redact)
        report_redact(report);
    struct format_options options = {.color = wants_color(view), .group = !view->no_group};
    view->format->write(out, report, &options);
}

struct error *view_write(const struct view *view, const struct text *out)
{
    return view->output ? output_to_path(view->output, out) : output_to_fd(view->default_fd, out);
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

static bool shows_certain_hang(const struct report *report)
{
    static const char *const hangs[] = {"deadlock", "abandoned_lock", NULL};
    VECTOR_EACH (finding, &report->findings)
        if (finding->certain && string_in(finding->kind, hangs))
            return true;
    return false;
}

static bool is_chosen(const struct view *view, pid_t tid)
{
    VECTOR_EACH (chosen, &view->filter.tids)
        if (*chosen == tid)
            return true;
    return false;
}

static bool is_cut_short(const struct report_process *process, int stack)
{
    return stack != NO_STACK && process->stacks.items[stack].end != END_OUTERMOST;
}

/* Whether all that is missing belongs to tasks that --tid leaves out. */
static bool chosen_tasks_are_complete(const struct view *view, const struct report_process *process)
{
    static const char *const about_single_tasks[] = {"no_registers", "stack_incomplete", NULL};
    VECTOR_EACH (warning, &process->warnings.list)
        if (warning->effect == WARNING_INCOMPLETE && !string_in(warning->code, about_single_tasks))
            return false;
    VECTOR_EACH (thread, &process->threads)
        if (is_chosen(view, thread->tid) &&
            ((thread->stack == NO_STACK && thread->state != THREAD_ZOMBIE) ||
             is_cut_short(process, thread->stack) || is_cut_short(process, thread->own_stack)))
            return false;
    VECTOR_EACH (fiber, &process->fibers)
        if (is_chosen(view, fiber->tid) && is_cut_short(process, fiber->stack))
            return false;
    return true;
}

/* --match excuses nothing: the frame that it seeks may be among those that are missing. */
static bool is_complete(const struct view *view, const struct report *report)
{
    if (report_is_complete(report))
        return true;
    if (!view->filter.tids.count || warnings_incomplete(&report->warnings))
        return false;
    VECTOR_EACH (process, &report->processes)
        if (!chosen_tasks_are_complete(view, process))
            return false;
    return true;
}

int view_status(const struct view *view, const struct report *report)
{
    if (view->check && shows_certain_hang(report))
        return EXIT_HANG_FOUND;
    return is_complete(view, report) ? EXIT_COMPLETE : EXIT_INCOMPLETE;
}

static void print_what_is_missing(const struct warnings *warnings)
{
    VECTOR_EACH (warning, &warnings->list)
        if (warning->effect == WARNING_INCOMPLETE)
            print_message("%s", warning->message);
}

void view_print_gaps(const struct view *view, const struct report *report)
{
    if (!format_has_only_stacks(view->format))
        return;
    VECTOR_EACH (process, &report->processes)
        print_what_is_missing(&process->warnings);
    print_what_is_missing(&report->warnings);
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
