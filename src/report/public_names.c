#include "report/public_names.h"

#include "base/text.h"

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
    /* These are often bundled with a program. */
    static const char *const names[] = {
        "\\[vdso]",
        "linux-vdso.so*",
        "ld-linux*.so*",
        "ld-musl-*.so*",
        "libc.so*",
        "libm.so*",
        "libpthread.so*",
        "libstdc++.so*",
        "libc++.so*",
        "libgcc_s.so*",
        "libgomp.so*",
        "libjulia.so*",
        "libjulia-internal.so*",
        "libcoreclr.so",
        "libhostfxr.so",
        "libhostpolicy.so",
        "libSystem.*.so",
        "libjvm.so",
        "libjli.so",
        "libpython3*.so*",
        NULL,
    };
    if (!path)
        return false;
    return matches_any(starts_with(path, "/usr/") ? path + strlen("/usr") : path, places) ||
           matches_any(path_basename(path), names);
}

bool is_system_assembly(const char *name)
{
    static const char *const names[] = {"System", "System.*", "Microsoft.*", NULL};
    return matches_any(name, names);
}

bool is_public_function(const char *function, const char *file)
{
    static const char *const entries[] = {"main", "_start", NULL};
    /* Go links its runtime into the program. A generic function's name may have user types. */
    static const char *const go_functions[] = {"runtime.*", "sync.*", "syscall.*", NULL};
    static const char *const go_directories[] = {"runtime/", "sync/", "syscall/", NULL};
    if (string_in(function, entries))
        return true;
    if (!file || !matches_any(function, go_functions) || strchr(function, '['))
        return false;
    for (const char *const *directory = go_directories; *directory; directory++)
        if (strstr(file, *directory) && (ends_with(file, ".go") || ends_with(file, ".s")))
            return true;
    return false;
}

bool is_public_runtime(const char *name)
{
    static const char *const names[] = {
        "boost",  "ucontext", "php",  "ruby", "qemu", "tarantool", "native",      "go",     "julia",
        "dotnet", ".NET",     "node", "jvm",  "java", "jit",       "[anonymous]", "[heap]", NULL,
    };
    return string_in(name, names);
}

bool is_public_wait_kind(const char *kind)
{
    static const char *const kinds[] = {
        "mutex",     "rwlock",    "lock",    "condition", "condition_variable",
        "semaphore", "channel",   "join",    "sleep",     "timer",
        "io",        "Condition", "Channel", "Task",      "ReentrantLock",
        "Event",     "Timer",     NULL,
    };
    return string_in(kind, kinds);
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
