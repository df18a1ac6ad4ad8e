/* eu-stack's command line. Its exit statuses are the same as ours. */
#include "base/clock.h"
#include "base/escape.h"
#include "cli/compat/compat.h"
#include "cli/messages.h"
#include "cli/output.h"
#include "cli/view.h"
#include "format/views/views.h"
#include "target/core.h"

#include <getopt.h>
#include <inttypes.h>

#define DEFAULT_MAX_FRAMES 256

enum { OPTION_CORE = 256, OPTION_DEBUGINFO_PATH, OPTION_HELP };

static const struct option long_options[] = {
    {"pid", required_argument, NULL, 'p'},
    {"core", required_argument, NULL, OPTION_CORE},
    {"executable", required_argument, NULL, 'e'},
    {"debuginfo-path", required_argument, NULL, OPTION_DEBUGINFO_PATH},
    {"activation", no_argument, NULL, 'a'},
    {"build-id", no_argument, NULL, 'b'},
    {"debugname", no_argument, NULL, 'd'},
    {"inlines", no_argument, NULL, 'i'},
    {"list-modules", no_argument, NULL, 'l'},
    {"module", no_argument, NULL, 'm'},
    {"quiet", no_argument, NULL, 'q'},
    {"raw", no_argument, NULL, 'r'},
    {"source", no_argument, NULL, 's'},
    {"verbose", no_argument, NULL, 'v'},
    {"version", no_argument, NULL, 'V'},
    {"help", no_argument, NULL, OPTION_HELP},
    {"usage", no_argument, NULL, OPTION_HELP},
    {0},
};

static const char help[] =
    "Usage: eu-stack -p PID [OPTION]...\n"
    "       eu-stack --core FILE [-e EXE] [OPTION]...\n"
    "stackdump, with the options and the output of eu-stack.\n\n"
    "  -p, --pid=PID              the process\n"
    "      --core=FILE            a core file instead\n"
    "  -e, --executable=EXE       the core's program\n"
    "      --debuginfo-path=DIRS  where separate debug files are\n"
    "  -1                         only the thread whose ID is PID\n"
    "  -a, --activation           mark return addresses with \"- 1\"\n"
    "  -b, --build-id             add build IDs, load addresses and offsets\n"
    "  -d, --debugname            take names from DWARF\n"
    "  -i, --inlines              add inlined calls; implies -d\n"
    "  -l, --list-modules         list the modules first\n"
    "  -m, --module               add each frame's module\n"
    "  -n N                       at most N frames a thread (default 256; 0: all)\n"
    "  -q, --quiet                no names\n"
    "  -r, --raw                  do not demangle\n"
    "  -s, --source               add files and lines\n"
    "  -v, --verbose              -a -d -i -m -s\n\n"
    "Exit status: 0 complete, 1 incomplete, 2 no stacks, 64 wrong usage.\n";

struct request {
    struct eu_stack_options format;
    size_t pid;
    const char *core, *executable, *debuginfo_path;
    bool list_modules;
    const char *answer; /* to --help or --version */
};

static bool set_flags_of(struct request *request, int letter)
{
    struct eu_stack_options *format = &request->format;
    const struct {
        const char *letters;
        bool *flag;
    } flags[] = {
        {"1", &format->one_thread},    {"av", &format->activation}, {"b", &format->build_id},
        {"div", &format->debug_name},  {"iv", &format->inlines},    {"mv", &format->module},
        {"q", &format->quiet},         {"r", &format->raw},         {"sv", &format->source},
        {"l", &request->list_modules},
    };
    bool known = false;
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        if (strchr(flags[i].letters, letter))
            known = *flags[i].flag = true;
    return known;
}

static struct error *apply(struct request *request, int option, const char *word)
{
    switch (option) {
    case 'p':
        return parse_count(optarg, 1, &request->pid);
    case 'n':
        return parse_count(optarg, 0, &request->format.max_frames);
    case 'e':
        request->executable = optarg;
        return NULL;
    case OPTION_CORE:
        request->core = optarg;
        return NULL;
    case OPTION_DEBUGINFO_PATH:
        request->debuginfo_path = optarg;
        return NULL;
    case 'V':
        request->answer = "eu-stack (stackdump) " STACKDUMP_VERSION "\n";
        return NULL;
    case ':':
        return error_new(ERROR_USAGE, "%s needs a value", word);
    default:
        if (option == OPTION_HELP || (option == '?' && optopt == '?'))
            request->answer = help;
        else if (option == '?' && optopt > ' ' && optopt <= '~' && !starts_with(word, "--"))
            return error_new(ERROR_USAGE, "unknown option -%c; --help lists the options", optopt);
        else if (!set_flags_of(request, option))
            return error_new(ERROR_USAGE, "unknown option %s; --help lists the options", word);
        return NULL;
    }
}

static struct error *parse(struct request *request, int argc, char **argv)
{
    for (int option;
         (option = getopt_long(argc, argv, ":p:e:n:1abdilmqrsvV", long_options, NULL)) != -1;) {
        struct error *error = apply(request, option, argv[optind - 1]);
        if (error || request->answer)
            return error;
    }
    if (optind < argc)
        return error_new(ERROR_USAGE, "too many arguments; the process is given with -p PID");
    if (!request->pid == !request->core)
        return error_new(ERROR_USAGE, "One of -p PID or --core COREFILE should be given.");
    if (request->executable && !request->core)
        return error_new(ERROR_USAGE, "-e EXEC needs a core given by --core.");
    if (request->format.one_thread && request->core)
        return error_new(ERROR_USAGE, "-1 needs a thread id given by -p.");
    request->format.is_core = request->core;
    return NULL;
}

static void write_module(struct text *out, const struct module *module)
{
    text_printf(out, "0x%016" PRIx64 "-0x%016" PRIx64 " ", module->start,
                align_up(module->end, (uint64_t)getpagesize()));
    text_add_inert(out, path_basename(module->path));
    if (module->build_id)
        text_printf(out, "\n  [%s]", module->build_id);
    text_add(out, "\n  ");
    text_add_inert(out, module->inode ? module->path : "-");
    text_add_char(out, '\n');
}

/* A report has only the modules that its frames are in. */
static struct error *write_modules(struct text *out, const struct request *request)
{
    struct target target;
    struct core_request core = {request->core, request->executable, request->debuginfo_path};
    struct error *error = request->core ? target_open_core(&target, &core)
                                        : target_open(&target, (pid_t)request->pid);
    if (error)
        return error;
    struct maps maps = {0};
    struct module_set modules = {0};
    struct warnings ignored = {0};
    struct debug_search search = {.root_dir = -1, .deadline = clock_now() + 10 * SECOND};
    if (!(error = target_read_maps(&target, &maps)))
        module_set_update(&modules, &target, &maps, &search, NULL, &ignored);
    text_printf(out, "PID %d - %s module memory map\n", target.identity.pid,
                request->core ? "core" : "process");
    VECTOR_EACH (module, &modules.loaded)
        write_module(out, *module);
    warnings_free(&ignored);
    module_set_free(&modules);
    maps_free(&maps);
    target_close(&target);
    return error;
}

static struct error *read_core(const struct request *request, struct report *report)
{
    struct dump_settings settings = {.options.debuginfo_path = request->debuginfo_path};
    struct error *error = dump_settings_finish(&settings);
    return error ? error
                 : dump_core_with_backstop(&settings, request->core, request->executable, report);
}

static struct error *write_stacks(struct text *out, const struct request *request,
                                  struct report *report, int *status)
{
    struct error *error = request->core
                              ? read_core(request, report)
                              : compat_dump((pid_t)request->pid, request->debuginfo_path, report);
    if (error)
        return error;
    struct view view = {0};
    if (request->format.one_thread)
        vector_push(&view.filter.tids, (pid_t)request->pid);
    *status = view_status(&view, report);
    report_apply_filter(report, &view.filter);
    view_free(&view);
    write_eu_stack(out, report, &request->format, &report->warnings);
    if (warnings_incomplete(&report->warnings))
        *status = EXIT_INCOMPLETE;
    if (!report->processes.items->stacks.count)
        *status = EXIT_NO_REPORT;
    return NULL;
}

int command_eu_stack(int argc, char **argv)
{
    struct request request = {.format.max_frames = DEFAULT_MAX_FRAMES};
    struct report report = {0};
    AUTO_TEXT struct text out = {0};
    int status = EXIT_COMPLETE;
    struct error *error = parse(&request, argc, argv);
    if (request.answer)
        text_add(&out, request.answer);
    else if (!error && !(request.list_modules && (error = write_modules(&out, &request))))
        error = write_stacks(&out, &request, &report, &status);
    if (!error)
        error = output_to_fd(STDOUT_FILENO, &out);
    if (status != EXIT_COMPLETE)
        print_gaps(&report);
    report_free(&report);
    return error ? fail(error) : status;
}
