#include "runtimes/published/plugin_file.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/shared_library.h"

#include <stackdump/plugin.h>

#include <errno.h>
#include <fcntl.h>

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

struct error *plugin_file_load(const char *path, const struct stackdump_plugin **plugin)
{
    if (!plugin) {
        /* dlopen would wait forever on a FIFO. */
        AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path);
        if (fd < 0)
            return error_new(ERROR_FAILED, "cannot load the plug-in %s: %s", path,
                             file_strerror(errno));
    }
    /* Without a slash, dlopen would search the library path and not the working directory. */
    AUTO_FREE char *exact_path = xasprintf("%s%s", strchr(path, '/') ? "" : "./", path);
    const char *why;
    void *library = shared_library_open(exact_path, &why);
    if (!library)
        return error_new(ERROR_FAILED, "cannot load the plug-in %s: %s", path, why);

    const struct stackdump_plugin *found = dlsym(library, "stackdump_plugin");
    if (plugin)
        *plugin = found;
    return check_plugin(path, found);
}
