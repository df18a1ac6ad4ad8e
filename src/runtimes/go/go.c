/* Goroutines, and the names and frames of Go code. */
#include "base/clock.h"
#include "runtimes/go/callbacks.h"
#include "runtimes/go/goroutines.h"

#include <signal.h>

struct go_runtime {
    struct go_layout layout;
    struct go_readings readings;
};

struct go_state {
    struct go_code code;
    VECTOR(struct go_runtime) runtimes; /* each library that is built as c-shared has its own */
};

static void destroy(void *argument)
{
    struct go_state *state = argument;
    vector_free(&state->code.images);
    vector_free(&state->code.bound);
    VECTOR_EACH (runtime, &state->runtimes)
        vector_free(&runtime->readings.list);
    vector_free(&state->runtimes);
    free(state);
}

static void warn_not_found(const struct process *process, const struct module *module,
                           const char *what)
{
    enum warning_effect effect =
        process->options->fibers == FIBERS_NONE ? WARNING_NOTE : WARNING_INCOMPLETE;
    if (deadline_passed(process->deadline))
        warnings_add(process->warnings, effect, "goroutines_unreadable",
                     "time ran out before the goroutines of %s were found; raise --timeout",
                     module->path);
    else if (decoder_failure())
        warnings_add(process->warnings, effect, "go_layout_unknown",
                     "the goroutines of %s are not shown: finding them needs the Capstone library",
                     module->path);
    else
        warnings_add(process->warnings, effect, "go_layout_unknown",
                     "the goroutines of %s are not shown: cannot find %s", module->path, what);
}

static struct go_image checked(struct process *process, struct go_image image)
{
    if (!go_settle_function_data(&image))
        warnings_add(
            process->warnings, WARNING_INCOMPLETE, "go_layout_unknown",
            "the tables of inlined calls in %s were not found, so their frames are missing",
            image.module->path);
    return image;
}

static void *detect(struct process *process)
{
    struct go_state *state = xcalloc(1, sizeof(*state));
    go_code_init(&state->code, process);
    VECTOR_EACH (module, &process->modules->loaded) {
        struct go_image image;
        if (!go_built(*module))
            continue;
        if ((*module)->is_executable)
            process->claim = MAX(process->claim, CLAIM_OWN_TASKS);
        if (process->target->arch->elf_machine != EM_X86_64)
            warn_not_found(process, *module, "them on any architecture but x86-64");
        else if (go_image_find(process, *module, &image))
            vector_push(&state->code.images, checked(process, image));
        else
            warn_not_found(process, *module, "tables of Go 1.18 or later");
    }
    if (state->code.images.count)
        return state;
    destroy(state);
    return NULL;
}

static size_t prepare(void *argument, struct process *process)
{
    struct go_state *state = argument;
    size_t size = 0;
    VECTOR_EACH (image, &state->code.images) {
        if (go_is_plugin(image->module))
            continue;
        struct go_layout layout;
        const char *missing = go_layout_find(process, image, &layout);
        if (missing) {
            warn_not_found(process, image->module, missing);
            continue;
        }
        layout.earlier_runtimes = state->runtimes.count;
        vector_push(&state->runtimes, (struct go_runtime){layout});
        size += go_copy_size(&layout, &process->target->memory);
    }
    return size;
}

static void walk_runtimes(void *argument, struct task_walk *walk)
{
    struct go_state *state = argument;
    VECTOR_EACH (runtime, &state->runtimes) {
        if (walk->pass == PASS_STOP)
            go_copy_machines(&runtime->layout, walk);
        if (walk->pass == PASS_STOP && walk->scope != COPY_ALL)
            continue;
        struct go_readings at_rest = {0};
        if (!runtime->readings.is_done)
            go_read_at_rest(&runtime->layout, walk->reader, &at_rest);
        go_walk_goroutines(&runtime->layout, &state->code,
                           at_rest.is_done ? &at_rest : &runtime->readings, walk);
        vector_free(&at_rest.list);
    }
}

static void copy_later(void *argument, struct copier *copier, struct snapshot *snapshot)
{
    struct go_state *state = argument;
    VECTOR_EACH (runtime, &state->runtimes)
        go_read_running(&runtime->layout, copier, &state->code.process->target->memory, snapshot,
                        &runtime->readings);
}

static struct code_source *code(void *argument, const struct instant *instant)
{
    struct go_state *state = argument;
    state->code.instant = instant;
    return &state->code.source;
}

static void add_callers_in_c(void *argument, const struct stack_in_progress *stack)
{
    const struct go_code *code = &((struct go_state *)argument)->code;
    for (size_t i = 0; stack->task->tid && i < code->bound.count; i++) {
        const struct go_bound *bound = &code->bound.items[i];
        if (bound->tid == stack->task->tid)
            go_add_callers_in_c(code, bound->stack, bound->system_sp, stack->trace);
    }
}

/* The runtime is linked into the program. A generic function's name may have the user's types. */
static bool is_public(const struct frame_names *frame)
{
    return string_matches(frame->function, LIST("runtime.*", "sync.*", "syscall.*")) &&
           !strpbrk(frame->function, "[/") &&
           string_matches(frame->file, LIST("*runtime/*.go", "*runtime/*.s", "*sync/*.go",
                                            "*syscall/*.go", "*syscall/*.s"));
}

static bool is_library(const struct frame_names *frame)
{
    static const char *const packages[] = {
        "archive",  "bufio",   "bytes",  "compress", "container", "context",  "crypto", "database",
        "encoding", "errors",  "fmt",    "hash",     "html",      "internal", "io",     "iter",
        "log",      "maps",    "math",   "mime",     "net",       "os",       "path",   "reflect",
        "regexp",   "runtime", "slices", "sort",     "strconv",   "strings",  "sync",   "syscall",
        "testing",  "text",    "time",   "unicode",  "unique",    "vendor",   "weak",   NULL};
    if (!frame->function || !string_matches(frame->file, LIST("*.go", "*.s", "<autogenerated>")))
        return false;
    AUTO_FREE char *package =
        xasprintf("%.*s", (int)strcspn(frame->function, "./"), frame->function);
    return string_in(package, packages) || string_matches(frame->file, LIST("*/runtime/*.s"));
}

const struct runtime go_runtime = {
    // The reasons for waiting come from the runtime's own table.
    .info = {.labels = LIST(GO_LABEL),
             .wait_labels = LIST("*"),
             .is_library = is_library,
             .is_public = is_public},
    .detect = detect,
    .prepare = prepare,
    .walk = walk_runtimes,
    .copy_later = copy_later,
    .spare_signal = SIGURG,
    .code = code,
    .frames = add_callers_in_c,
    .destroy = destroy,
};
