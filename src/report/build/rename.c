#include "report/build/rename.h"

#include "base/text.h"
#include "report/build/frame_names.h"
#include "report/intern.h"
#include "symbolize/symbolize.h"

/* One build of a file, however many processes have it. */
struct build {
    struct module *module;
    struct hash_map by_address; /* where in `named` an address starts */
    bool has_named;
};

struct namer {
    const struct debug_search *search;
    struct arena *arena;
    struct intern_table build_ids;
    VECTOR(struct build) builds;
    struct report_stack named; /* the frames of each distinct address, inlined ones first */
};

static struct build *build_of(struct namer *namer, const struct report_module *stored)
{
    size_t number = intern(&namer->build_ids, stored->build_id);
    if (number >= namer->builds.count) {
        /* Names are read the same way on every architecture. */
        struct module *module =
            module_new(arch_native(), NULL, stored->path ? stored->path : "",
                       (uint64_t[]){hash_string(0, stored->build_id), stored->base}, namer->search);
        module->build_id = xstrdup(stored->build_id);
        module->end = UINT64_MAX;
        vector_push(&namer->builds, (struct build){module});
    }
    return &namer->builds.items[number];
}

/* The first of the frames for an address. The pointer lasts until the next call. */
static const struct report_frame *look_up(struct namer *namer, struct build *build,
                                          uint64_t address)
{
    if (!hash_map_find(&build->by_address, address)) {
        hash_map_put(&build->by_address, address, namer->named.frames.count);
        struct code_names names = {.arena = namer->arena};
        symbolize_in_module(build->module, address, &names);
        stack_add_named(&namer->named, (struct report_frame){0}, &names, namer->arena);
        vector_free(&names.chain);
    }
    return &namer->named.frames.items[*hash_map_find(&build->by_address, address)];
}

static bool lacks_names(const struct report_process *process, const struct report_stack *stack,
                        const struct report_frame *frame)
{
    bool has_inlines = frame != stack->frames.items && frame[-1].inlined;
    return !frame->file && !frame->inlined && !has_inlines && !frame->origin &&
           frame->module != NO_MODULE && process->modules.items[frame->module].build_id;
}

/* Appends the frames that stand for `old`, unless nothing new is known of it. */
static bool add_renamed(struct namer *namer, const struct report_process *process,
                        const struct report_frame *old, struct report_stack *stack)
{
    struct build *build = build_of(namer, &process->modules.items[old->module]);
    const struct report_frame *name =
        look_up(namer, build, old->offset - !(old->exact_pc || old->signal_frame));
    if (!name->function || (old->function && !name->file))
        return false;
    build->has_named = true;
    for (const struct report_frame *first = name;; name++) {
        struct report_frame frame = *old;
        frame.function = name->function;
        frame.symbol = name->symbol || name->inlined ? name->symbol : old->symbol;
        frame.file = name->file;
        frame.line = name->line;
        frame.column = name->column;
        frame.inlined = name->inlined;
        frame.signal_frame = old->signal_frame && !name->inlined;
        frame.omitted = name->inlined ? 0 : old->omitted;
        if (name != first)
            frame.repeat_frames = frame.repeat_times = 0;
        vector_push(&stack->frames, frame);
        if (!name->inlined)
            return true;
    }
}

static void name_stack(struct namer *namer, const struct report_process *process,
                       struct report_stack *stack)
{
    struct report_stack renamed = {.end = stack->end};
    size_t repeat_start = 0, repeat_left = 0;
    VECTOR_EACH (frame, &stack->frames) {
        if (frame->repeat_frames) {
            repeat_start = renamed.frames.count;
            repeat_left = frame->repeat_frames;
        }
        if (!lacks_names(process, stack, frame) || !add_renamed(namer, process, frame, &renamed))
            vector_push(&renamed.frames, *frame);
        /* A repeat grows by the inlined calls that were found in it. */
        if (repeat_left && --repeat_left == 0)
            renamed.frames.items[repeat_start].repeat_frames = renamed.frames.count - repeat_start;
    }
    vector_free(&stack->frames);
    *stack = renamed;
}

static bool is_about_named_module(struct namer *namer, const struct report_process *process,
                                  const struct warning *warning)
{
    VECTOR_EACH (module, &process->modules)
        if (module->path && module->build_id && strstr(warning->message, module->path) &&
            build_of(namer, module)->has_named)
            return true;
    return false;
}

/* A note that a file has no debug information would now contradict the stacks. */
static void drop_outdated_notes(struct namer *namer, struct report_process *process)
{
    struct warnings kept = {0};
    VECTOR_EACH (warning, &process->warnings.list)
        if (!same_string(warning->code, "debuginfo_missing") ||
            !is_about_named_module(namer, process, warning))
            warnings_add(&kept, warning->effect, warning->code, "%s", warning->message);
    warnings_free(&process->warnings);
    process->warnings = kept;
}

void report_name_frames(struct report *report, const struct debug_search *search)
{
    struct namer namer = {.search = search, .arena = &report->arena};
    VECTOR_EACH (process, &report->processes) {
        VECTOR_EACH (stack, &process->stacks)
            name_stack(&namer, process, stack);
        drop_outdated_notes(&namer, process);
    }
    VECTOR_EACH (build, &namer.builds) {
        warnings_add_all(&report->warnings, &build->module->warnings);
        module_free(build->module);
        hash_map_free(&build->by_address);
    }
    vector_free(&namer.builds);
    vector_free(&namer.named.frames);
    intern_table_free(&namer.build_ids);
}
