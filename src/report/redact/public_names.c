#include "report/redact/public_names.h"

#include "base/text.h"
#include "modules/libc.h"
#include "runtimes/known_names.h"

#include <fnmatch.h>

static bool matches_any(const char *string, const char *const *patterns)
{
    for (; string && *patterns; patterns++)
        if (fnmatch(*patterns, string, FNM_PATHNAME) == 0)
            return true;
    return false;
}

bool is_system_module(const char *path)
{
    /* Not their subdirectories, nor /usr/local or /usr/bin: the user's own packages go there. */
    static const char *const places[] = {"/lib/*.so*", "/lib64/*.so*", "/lib/*-linux-*/*.so*",
                                         NULL};
    if (!path)
        return false;
    return matches_any(starts_with(path, "/usr/") ? path + strlen("/usr") : path, places) ||
           is_toolchain_file(path) || is_runtime_module(path);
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
