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

struct go_binary {
    struct go_image image;
    bool has_inlined_calls;
};

static bool load(struct binary *binary, struct process *process)
{
    struct go_binary *facts = binary->facts;
    if (!go_built(binary->module))
        return false;
    if (!go_abi_for(process->target->arch))
        return binary_refuse(binary, "them in a 32-bit program");
    if (!go_image_find(process, binary->module, &facts->image))
        return binary_refuse(binary, "tables of Go 1.18 or later");
    facts->has_inlined_calls = go_settle_function_data(&facts->image);
    return true;
}

static void *detect(struct process *process, const struct binaries *binaries)
{
    struct go_state *state = xcalloc(1, sizeof(*state));
    go_code_init(&state->code, process);
    VECTOR_EACH (binary, &binaries->list) {
        const struct go_binary *facts = binary->facts;
        if (binary->module->is_executable)
            process->listing = MAX(process->listing, LISTS_OWN_TASKS);
        if (*binary->refusal) {
            warn_not_found(process, binary->module, binary->refusal);
            continue;
        }
        if (!facts->has_inlined_calls)
            warnings_add(
                process->warnings, WARNING_INCOMPLETE, "go_layout_unknown",
                "the tables of inlined calls in %s were not found, so their frames are missing",
                binary->module->path);
        vector_push(&state->code.images, facts->image);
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

static bool list_machines(void *argument, struct task_walk *walk, struct thread_keys *keys)
{
    VECTOR_EACH (runtime, &((struct go_state *)argument)->runtimes)
        go_list_machines(&runtime->layout, &walk->reader->memory, keys);
    return true;
}

static const struct go_layout *layout_of(const struct go_state *state,
                                         const struct thread_record *record)
{
    return &state->runtimes.items[go_runtime_in_key(record->found.key)].layout;
}

static const struct thread *find_thread(void *state, struct task_walk *walk,
                                        struct thread_record *record)
{
    return go_machine_thread(layout_of(state, record), walk, record->found.key);
}

static void read_machine(void *state, struct task_walk *walk, struct thread_record *record)
{
    go_copy_machine(layout_of(state, record), walk->reader, record);
}

static const struct thread_reader machines = {
    GO_LABEL, sizeof(struct thread_record), 0, NULL, list_machines, find_thread, read_machine};

static void gather(void *argument, struct task_walk *walk)
{
    VECTOR_EACH (runtime, &((struct go_state *)argument)->runtimes)
        go_copy_goroutines(&runtime->layout, walk);
}

static void describe(void *argument, struct task_walk *walk)
{
    struct go_state *state = argument;
    VECTOR_EACH (runtime, &state->runtimes) {
        if (!runtime->readings.is_done)
            go_read_at_rest(&runtime->layout, walk->reader, &runtime->readings);
        go_describe_goroutines(&runtime->layout, &state->code, &runtime->readings, walk);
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
    AUTO_FREE(char)
    package = xasprintf("%.*s", (int)strcspn(frame->function, "./"), frame->function);
    return string_in(package, packages) || string_matches(frame->file, LIST("*/runtime/*.s"));
}

/* A module's directory ends in its version, unless it is vendored. */
static struct package package_of(const struct frame_names *frame)
{
    if (!frame->file || !ends_with(frame->file, ".go"))
        return (struct package){0};
    const char *version = strstr(frame->file, "@v");
    return version ? (struct package){frame->file, (size_t)(version - frame->file)}
                   : package_under(frame->file, "/vendor/");
}

const struct runtime go_runtime = {
    // The reasons for waiting come from the runtime's own table.
    .info = {.labels = LIST(GO_LABEL),
             .wait_labels = LIST("*"),
             .noun = "goroutine",
             .collectors =
                 LIST("runtime.gcDrain*", "runtime.gcAssistAlloc*", "runtime.gcBgMarkWorker*"),
             .is_library = is_library,
             .package_of = package_of,
             .is_public = is_public},
    .load = load,
    .facts_size = sizeof(struct go_binary),
    .detect = detect,
    .prepare = prepare,
    .steps = {&machines, .gather = gather, .describe = describe, .copies_later = true},
    .copy_later = copy_later,
    .spare_signal = SIGURG,
    .code = code,
    .frames = add_callers_in_c,
    .destroy = destroy,
};
