#include "report/redact/public_names.h"

#include "base/text.h"
#include "modules/libc.h"
#include "runtimes/known_names.h"

bool is_system_module(const char *path)
{
    return is_toolchain_file(path) || is_well_known_library(path) || is_runtime_module(path);
}

bool is_public_function(const char *function)
{
    return string_in(function, LIST("main", "_start"));
}

bool is_public_runtime(const char *name)
{
    return is_runtime_label(name) || string_in(name, LIST("[anonymous]", "[heap]"));
}

bool is_public_wait_kind(const char *kind)
{
    return string_in(kind, LIST("mutex", "rwlock", "lock", "condition", "condition_variable",
                                "semaphore", "channel", "join", "sleep", "timer", "io"));
}

bool is_public_object(const char *name)
{
    static const char *const names[] = {
        "main_arena",
        "_dl_load_lock",
        "_dl_load_write_lock",
        "_dl_load_tls_lock",
        "stdin",
        "stdout",
        "stderr",
        "pipe",
        NULL,
    };
    return string_in(name, names);
}
