/* Goroutines, and the names and frames of Go code. */
#include "runtimes/go/copy.h"
#include "runtimes/go/goroutines.h"

struct go_state {
    struct go_code code;
    bool has_layout;
    struct go_layout layout;
};

static void destroy(void *argument)
{
    struct go_state *state = argument;
    vector_free(&state->code.images);
    free(state);
}

static void *detect(struct runtime_context *context)
{
    struct go_state *state = xcalloc(1, sizeof(*state));
    go_code_init(&state->code, context);
    enum warning_effect effect =
        context->options->fibers == FIBERS_NONE ? WARNING_NOTE : WARNING_INCOMPLETE;
    VECTOR_EACH (module, &context->modules->loaded) {
        struct go_image image;
        if (!go_built(*module))
            continue;
        if (context->target->arch->elf_machine != EM_X86_64)
            warnings_add(context->warnings, effect, "go_layout_unknown",
                         "goroutines are not read on %s, so only the threads of %s are shown",
                         context->target->arch->name, (*module)->path);
        else if (go_image_find(context, *module, &image))
            vector_push(&state->code.images, image);
        else
            warnings_add(context->warnings, effect, "go_layout_unknown",
                         "%s has no Go tables of a known version (1.18 or later), so its "
                         "goroutines are not shown",
                         (*module)->path);
    }
    if (state->code.images.count)
        return state;
    destroy(state);
    return NULL;
}

static size_t prepare(void *argument, struct runtime_context *context)
{
    struct go_state *state = argument;
    const char *missing = NULL;
    VECTOR_EACH (image, &state->code.images) {
        missing = go_layout_find(context, image, &state->layout);
        state->has_layout = !missing;
        if (state->has_layout)
            return go_copy_size(&state->layout, &context->target->memory);
    }
    warnings_add(context->warnings, WARNING_INCOMPLETE, "go_layout_unknown",
                 "cannot find %s in this Go runtime, so only its threads are shown", missing);
    return 0;
}

static void copy(const void *argument, struct copier *copier)
{
    const struct go_state *state = argument;
    if (state->has_layout)
        go_copy(&state->layout, copier);
}

static void add_code(void *argument, struct runtime_context *context)
{
    struct go_state *state = argument;
    vector_push(&context->sources->list, &state->code.source);
}

static void list(void *argument, struct runtime_context *context, struct tasks *tasks)
{
    struct go_state *state = argument;
    state->code.context = context;
    if (state->has_layout)
        go_list_goroutines(&state->layout, &state->code, tasks);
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
