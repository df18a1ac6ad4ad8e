#include "runtimes/known_names.h"

#include "runtimes/runtimes.h"

/* Whether the condition holds for any runtime, whose description it has as `info`. */
#define ANY_RUNTIME(condition)                                                                     \
    ({                                                                                             \
        bool holds_ = false;                                                                       \
        for (const struct runtime *const *each_ = all_runtimes; *each_ && !holds_; each_++) {      \
            const struct runtime_info *info = &(*each_)->info;                                     \
            holds_ = (condition);                                                                  \
        }                                                                                          \
        holds_;                                                                                    \
    })

bool is_runtime_label(const char *label)
{
    return ANY_RUNTIME(string_matches(label, info->labels));
}

bool is_runtime_wait_label(const char *runtime, const char *kind)
{
    return ANY_RUNTIME(string_matches(runtime, info->labels) &&
                       string_matches(kind, info->wait_labels));
}

bool is_runtime_module(const char *path)
{
    return path && ANY_RUNTIME(string_matches(path_basename(path), info->modules));
}

bool is_runtime_frame(const struct frame_names *frame)
{
    return ANY_RUNTIME(info->is_library && info->is_library(frame)) ||
           is_runtime_module(frame->module);
}

bool is_system_frame(const struct frame_names *frame)
{
    return ANY_RUNTIME(string_matches(frame->file, info->system_files) ||
                       (!frame->origin && string_matches(frame->function, info->system_functions)));
}

struct package package_under(const char *path, const char *marker)
{
    const char *name = NULL;
    for (const char *at = path; at && (at = strstr(at, marker)); at++)
        name = at + strlen(marker);
    return (struct package){name, name ? strcspn(name, "/") : 0};
}

struct package package_of_frame(const struct frame_names *frame)
{
    struct package package = {0};
    ANY_RUNTIME(info->package_of && (package = info->package_of(frame)).name);
    return package;
}

const char *fiber_noun(const char *runtime)
{
    const char *noun = NULL;
    return ANY_RUNTIME((info->noun_label ? same_string(runtime, info->noun_label)
                                         : string_matches(runtime, info->labels)) &&
                       (noun = info->noun))
               ? noun
               : "fiber";
}

bool is_script_runner(const struct frame_names *frame)
{
    return ANY_RUNTIME(string_matches(frame->function, info->interpreters));
}

bool is_collector_frame(const struct frame_names *frame)
{
    return ANY_RUNTIME(string_matches(frame->function, info->collectors));
}

bool is_public_runtime_frame(const struct frame_names *frame)
{
    return ANY_RUNTIME(info->is_public && info->is_public(frame));
}

void process_note_script(const struct process *process, struct module *interpreter)
{
    interpreter->needs_only_symbols =
        !process->target->core && is_runtime_module(interpreter->path);
}
