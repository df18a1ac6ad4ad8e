#include "runtimes/known_names.h"

#include "runtimes/runtimes.h"

bool is_runtime_label(const char *label)
{
    for (const struct runtime *const *each = all_runtimes; *each; each++)
        if (string_matches(label, (*each)->info.labels))
            return true;
    return false;
}

bool is_runtime_wait_label(const char *runtime, const char *kind)
{
    for (const struct runtime *const *each = all_runtimes; *each; each++)
        if (string_matches(runtime, (*each)->info.labels) &&
            string_matches(kind, (*each)->info.wait_labels))
            return true;
    return false;
}

bool is_runtime_module(const char *path)
{
    for (const struct runtime *const *each = all_runtimes; path && *each; each++)
        if (string_matches(path_basename(path), (*each)->info.modules))
            return true;
    return false;
}

bool is_runtime_frame(const struct frame_names *frame)
{
    for (const struct runtime *const *each = all_runtimes; *each; each++)
        if ((*each)->info.is_library && (*each)->info.is_library(frame))
            return true;
    return is_runtime_module(frame->module);
}

bool is_package_frame(const struct frame_names *frame)
{
    for (const struct runtime *const *each = all_runtimes; *each; each++)
        if ((*each)->info.is_package && (*each)->info.is_package(frame))
            return true;
    return false;
}

bool is_script_runner(const struct frame_names *frame)
{
    for (const struct runtime *const *each = all_runtimes; *each; each++)
        if (string_matches(frame->function, (*each)->info.interpreters))
            return true;
    return false;
}

bool is_public_runtime_frame(const struct frame_names *frame)
{
    for (const struct runtime *const *each = all_runtimes; *each; each++)
        if ((*each)->info.is_public && (*each)->info.is_public(frame))
            return true;
    return false;
}

void process_note_script(const struct process *process, struct module *interpreter)
{
    interpreter->needs_only_symbols =
        !process->target->core && is_runtime_module(interpreter->path);
}
