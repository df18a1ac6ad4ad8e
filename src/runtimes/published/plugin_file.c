#include "runtimes/published/plugin_file.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/shared_library.h"

#include <stackdump/plugin.h>

#include <errno.h>
#include <fcntl.h>

#define LONGEST_LOAD (10 * SECOND)
#define FIRST_PLUGIN_SIZE 40
_Static_assert(sizeof(struct stackdump_plugin) == FIRST_PLUGIN_SIZE,
               "a new field must not be read from older plug-ins");

static struct error *check_plugin(const char *path, const struct stackdump_plugin *plugin)
{
    if (!plugin)
        return error_new(ERROR_FAILED, "%s is not a plug-in: it does not export stackdump_plugin",
                         path);
    if (plugin->version != STACKDUMP_PLUGIN_VERSION)
        return error_new(ERROR_FAILED,
                         "the plug-in %s is for version %u of the interface, and this stackdump "
                         "has version %d: rebuild it against this stackdump's headers",
                         path, plugin->version, STACKDUMP_PLUGIN_VERSION);
    if (plugin->size < FIRST_PLUGIN_SIZE || !plugin->name || !plugin->detect || !plugin->list)
        return error_new(ERROR_FAILED,
                         "the plug-in %s is incomplete: stackdump_plugin needs "
                         "STACKDUMP_PLUGIN_HEADER, a name, detect and list",
                         path);
    return NULL;
}

struct guard_subject plugin_file_subject(const char *path)
{
    // The path is an argument of the program, and so has the same address in every worker.
    return (struct guard_subject){GUARD_PLUGIN, {(uintptr_t)path}};
}

struct error *plugin_file_load(const char *path, const struct stackdump_plugin **plugin)
{
    // Without a slash, dlopen would search the library path and not the working directory.
    AUTO_FREE(char) exact_path = xasprintf("%s%s", strchr(path, '/') ? "" : "./", path);
    const char *why;
    void *library = shared_library_open(exact_path, &why);
    if (!library)
        return error_new(ERROR_FAILED, "cannot load the plug-in %s: %s", path, why);
    *plugin = dlsym(library, "stackdump_plugin");
    return check_plugin(path, *plugin);
}

struct error *plugin_file_check(const char *path)
{
    // dlopen would wait forever on a FIFO.
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path);
    if (fd < 0)
        return error_new(ERROR_FAILED, "cannot load the plug-in %s: %s", path,
                         file_strerror(errno));
    // Loading runs its constructors, so a worker tries that first.
    guard_begin(LONGEST_LOAD);
    bool is_worker = guard_fork() == IN_WORKER;
    struct guard_subject subject = {GUARD_PLUGIN, {(uintptr_t)path, (uintptr_t)plugin_file_check}};
    const struct stackdump_plugin *plugin;
    struct error *error = NULL;
    if (guard_enter(subject, clock_now() + LONGEST_LOAD) == GUARD_OPEN) {
        error = plugin_file_load(path, &plugin);
        guard_leave();
    } else {
        error = error_new(ERROR_FAILED,
                          "cannot load the plug-in %s: it crashes or hangs as it is loaded", path);
    }
    if (is_worker)
        _exit(EXIT_SUCCESS);
    guard_end();
    return error;
}
