#include "report/own_code.h"

#include "report/frame_roles.h"
#include "runtimes/known_names.h"

static bool is_managed(const struct report_frame *frame)
{
    return frame->origin && frame->function && is_runtime_label(frame->origin);
}

static struct package package_at(const struct report_process *process,
                                 const struct report_frame *frame)
{
    struct frame_names names = report_frame_names(process, frame);
    return frame->role == FRAME_LIBRARY ? package_of_frame(&names) : (struct package){0};
}

/*
 * Native code under a script is an extension, or the interpreter by another name. The script's
 * frame says more. Marks the modules that are on both sides of it, and so run it.
 */
static void demote_under_scripts(struct report_stack *stack, bool *runs_scripts)
{
    struct report_frame *outermost = NULL;
    VECTOR_EACH (frame, &stack->frames)
        outermost = is_managed(frame) ? frame : outermost;
    if (!outermost)
        return;
    bool has_script = stack_has_script(stack);
    VECTOR_EACH (frame, &stack->frames) {
        if (frame->origin || frame->role >= FRAME_RUNTIME)
            continue;
        // An interpreter's frames stand for the script only where the script's own are not known.
        if (has_script && is_script_runner(&(struct frame_names){frame->function}))
            frame->role = FRAME_RUNTIME;
        else if (frame < outermost)
            frame->role = FRAME_LIBRARY;
        for (const struct report_frame *outer = outermost + 1;
             frame < outermost && frame->module != NO_MODULE && !runs_scripts[frame->module] &&
             outer <= vector_last(&stack->frames);
             outer++)
            runs_scripts[frame->module] = outer->module == frame->module;
    }
}

/* A command that was installed with a package only calls that. */
static void demote_launcher(const struct report_process *process, struct report_stack *stack)
{
    struct report_frame *launcher = NULL;
    bool calls_package = false;
    VECTOR_EACH (frame, &stack->frames) {
        calls_package |= is_managed(frame) && package_at(process, frame).name;
        launcher = frame->role == FRAME_OWN && is_managed(frame) ? frame : launcher;
    }
    if (launcher && calls_package && launcher->file &&
        package_under(launcher->file, "/bin/").name == path_basename(launcher->file))
        launcher->role = FRAME_LIBRARY;
}

/* Code that is in no package, with a source file, is the program. Its packages then only host it.
 */
static bool has_loose_code(const struct report_process *process)
{
    VECTOR_EACH (stack, &process->stacks)
        VECTOR_EACH (frame, &stack->frames)
            if (frame->role == FRAME_OWN && frame->file)
                return true;
    return false;
}

static struct package outermost_package(const struct report_process *process, int index)
{
    const struct report_stack *stack = report_stack_at(process, index);
    struct package package = {0};
    for (size_t i = stack ? stack->frames.count : 0; !package.name && i-- > 0;)
        package = package_at(process, &stack->frames.items[i]);
    return package;
}

static struct package find_main_package(const struct report_process *process)
{
    if (process->main_package)
        return (struct package){process->main_package, strlen(process->main_package)};
    struct package package = outermost_package(
        process, process->threads.count ? process->threads.items->stack : NO_STACK);
    return package.name || !process->fibers.count
               ? package
               : outermost_package(process, process->fibers.items->stack);
}

void judge_stacks(struct report_process *process)
{
    AUTO_FREE(bool) runs_scripts = xcalloc(process->modules.count + 1, sizeof(bool));
    VECTOR_EACH (stack, &process->stacks) {
        demote_under_scripts(stack, runs_scripts);
        demote_launcher(process, stack);
    }
    struct package main =
        has_loose_code(process) ? (struct package){0} : find_main_package(process);
    VECTOR_EACH (stack, &process->stacks) {
        VECTOR_EACH (frame, &stack->frames) {
            struct package package = main.name ? package_at(process, frame) : main;
            if (package.name && package.length == main.length &&
                memcmp(package.name, main.name, main.length) == 0)
                frame->role = FRAME_OWN;
            bool is_bare = !frame->function ||
                           (frame->role == FRAME_LIBRARY && !frame->file && !frame->origin);
            if (is_bare && frame->module != NO_MODULE && runs_scripts[frame->module])
                frame->role = FRAME_RUNTIME;
        }
        stack->has_own_frames = first_own_frame(stack, stack->frames.items);
    }
}

void report_assign_roles(struct report *report)
{
    VECTOR_EACH (process, &report->processes) {
        struct key_map known = {0};
        VECTOR_EACH (stack, &process->stacks) {
            VECTOR_EACH (frame, &stack->frames) {
                struct key key = {{(uint64_t)frame->module, frame->pc, (uintptr_t)frame->origin,
                                   (uintptr_t)frame->assembly},
                                  {frame->function, frame->file}};
                if (!key_map_find(&known, key))
                    key_map_put(&known, key, frame_role_of(process, frame));
                frame->role = (enum frame_role) * key_map_find(&known, key);
            }
        }
        judge_stacks(process);
        key_map_free(&known);
    }
}
