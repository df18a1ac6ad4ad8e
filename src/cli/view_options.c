/* The options of view.h. */
#include "cli/view.h"

#define DEFAULT_MAX_FRAMES 1024

static struct error *apply_format(void *settings, const char *value)
{
    struct view *view = settings;
    AUTO_VECTOR(const char *) names = {0};
    for (const struct format *format = formats; format->name; format++)
        vector_push(&names, format->name);
    vector_push(&names, NULL);
    unsigned index = 0;
    struct error *error = parse_choice(value, names.items, &index);
    view->format = &formats[index];
    view->has_format = true;
    return error;
}

static struct error *apply_json(void *settings, UNUSED const char *value)
{
    return apply_format(settings, "json");
}

static struct error *apply_output(void *settings, const char *value)
{
    struct view *view = settings;
    if (!same_string(value, "-"))
        return set_path(&view->output, value);
    view->output = NULL;
    view->default_fd = STDOUT_FILENO;
    return NULL;
}

static struct error *apply_max_frames(void *settings, const char *value)
{
    struct view *view = settings;
    return parse_count(value, 0, &view->filter.max_frames);
}

static struct error *apply_tid(void *settings, const char *value)
{
    struct view *view = settings;
    struct id_list list = {0};
    struct error *error = add_ids(&list, value);
    VECTOR_EACH (tid, &list.ids)
        vector_push(&view->filter.tids, *tid);
    vector_free(&list.ids);
    return error;
}

static struct error *compile(regex_t *compiled, const char *value)
{
    int failure = regcomp(compiled, value, REG_EXTENDED | REG_NOSUB);
    if (!failure)
        return NULL;
    char why[128];
    regerror(failure, compiled, why, sizeof(why));
    return error_new(ERROR_USAGE,
                     "\"%s\" is not an extended regular expression: %s; put \\ before a "
                     "special character to match it",
                     value, why);
}

static struct error *apply_match(void *settings, const char *value)
{
    struct view *view = settings;
    if (view->filter.match)
        return error_new(ERROR_USAGE, "it is given twice; join the expressions with |");
    regex_t compiled;
    struct error *error = compile(&compiled, value);
    if (error)
        return error;
    view->filter.match = xmalloc(sizeof(compiled));
    *view->filter.match = compiled;
    return NULL;
}

static struct error *apply_ignore(void *settings, const char *value)
{
    // An unset variable in a script would turn the watchdog off.
    if (!*value)
        return error_new(ERROR_USAGE, "it is empty, and so would match every task");
    regex_t compiled;
    struct error *error = compile(&compiled, value);
    if (!error)
        vector_push(&((struct view *)settings)->rules.ignored, compiled);
    return error;
}

const struct option_spec view_option_specs[] = {
    {"format", 'f', "FORMAT", "text (default), json, tree, folded, html, eu-stack or gdb",
     apply_format},
    {"json", 0, NULL, "the same as -f json", apply_json},
    {"output", 'o', "FILE", "write to FILE, whole or not at all", apply_output},
    {"max-frames", 'n', "N", "frames shown of each stack, from both ends (default 1024; 0: all)",
     apply_max_frames},
    {"all-frames", 0, NULL, "do not fold the frames of libc and of runtimes",
     SETS(struct view, all_frames)},
    {"no-group", 0, NULL, "one entry for each task, even where stacks are equal",
     SETS(struct view, no_group)},
    {"tid", 0, "LIST", "only these threads", apply_tid},
    {"match", 0, "REGEX", "only tasks with a matching name or frame", apply_match},
    {"color", 0, "WHEN", "auto (default), always or never",
     CHOOSES(struct view,
             color, [COLOR_AUTO] = "auto", [COLOR_ALWAYS] = "always", [COLOR_NEVER] = "never")},
    {"redact", 0, NULL, "replace hosts, paths and your own names with placeholders",
     SETS(struct view, redact)},
    {"check", 0, NULL, "exit 3 on a certain deadlock or abandoned lock", SETS(struct view, check)},
    {"stuck-for", 0, "D",
     "with --check: also exit 3 on a possible hang, a pile-up or a stuck task that has lasted D",
     SETS(struct view, stuck_for)},
    {"strict", 0, NULL,
     "with --stuck-for: also count a wait for an answer that holds up nothing else",
     SETS(struct view, rules.strict)},
    {"ignore", 0, "REGEX", "tasks with a matching name or frame never count for --check; repeats",
     apply_ignore},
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
    VECTOR_EACH (expression, &view->rules.ignored)
        regfree(expression);
    vector_free(&view->rules.ignored);
    if (view->filter.match)
        regfree(view->filter.match);
    free(view->filter.match);
    view->filter.match = NULL;
}
