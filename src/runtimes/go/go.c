/* Goroutines, and the names and frames of Go code. */
#include "base/clock.h"
#include "runtimes/go/copy.h"
#include "runtimes/go/goroutines.h"

struct go_state {
    struct go_code code;
    VECTOR(struct go_layout) runtimes; /* each library that is built as c-shared has its own */
};

static void destroy(void *argument)
{
    struct go_state *state = argument;
    vector_free(&state->code.images);
    vector_free(&state->runtimes);
    free(state);
}

static void warn_not_found(const struct runtime_context *context, const struct module *module,
                           const char *what)
{
    enum warning_effect effect =
        context->options->fibers == FIBERS_NONE ? WARNING_NOTE : WARNING_INCOMPLETE;
    if (deadline_passed(context->deadline))
        warnings_add(context->warnings, effect, "goroutines_unreadable",
                     "time ran out before the goroutines of %s were found; raise --timeout",
                     module->path);
    else
        warnings_add(context->warnings, effect, "go_layout_unknown",
                     "the goroutines of %s are not shown: cannot find %s", module->path, what);
}

static void *detect(struct runtime_context *context)
{
    struct go_state *state = xcalloc(1, sizeof(*state));
    go_code_init(&state->code, context);
    VECTOR_EACH (module, &context->modules->loaded) {
        struct go_image image;
        if (!go_built(*module))
            continue;
        if (context->target->arch->elf_machine != EM_X86_64)
            warn_not_found(context, *module, "them on any architecture but x86-64");
        else if (go_image_find(context, *module, &image))
            vector_push(&state->code.images, image);
        else
            warn_not_found(context, *module, "tables of Go 1.18 or later");
    }
    if (state->code.images.count)
        return state;
    destroy(state);
    return NULL;
}

static size_t prepare(void *argument, struct runtime_context *context)
{
    struct go_state *state = argument;
    size_t size = 0;
    VECTOR_EACH (image, &state->code.images) {
        if (go_is_plugin(image->module))
            continue;
        struct go_layout layout;
        const char *missing = go_layout_find(context, image, &layout);
        if (missing) {
            warn_not_found(context, image->module, missing);
            continue;
        }
        layout.earlier_runtimes = state->runtimes.count;
        vector_push(&state->runtimes, layout);
        size += go_copy_size(&layout, &context->target->memory);
    }
    return size;
}

static void copy(const void *argument, struct copier *copier)
{
    const struct go_state *state = argument;
    VECTOR_EACH (layout, &state->runtimes)
        go_copy(layout, copier);
}

static void add_code(void *argument, struct runtime_context *context)
{
    struct go_state *state = argument;
    vector_push(&context->sources->list, &state->code.source);
}

static void list(void *argument, struct runtime_context *context, struct tasks *tasks)
{
    (void)context;
    struct go_state *state = argument;
    VECTOR_EACH (layout, &state->runtimes)
        go_list_goroutines(layout, &state->code, tasks);
}

const struct provider go_provider = {
    .name = "go",
    .detect = detect,
    .prepare = prepare,
    .copy = copy,
    .add_code = add_code,
    .list = list,
    .destroy = destroy,
};
