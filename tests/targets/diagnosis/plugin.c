/* A library whose constructor, which runs under the loader's lock, joins a thread that needs it. */
#include "target.h"

#include <dlfcn.h>

static FRAME void *find_hook(void *unused)
{
    void *volatile hook = dlsym(RTLD_DEFAULT, "hook");
    return hook ? hook : unused;
}

static __attribute__((constructor)) void start_plugin(void)
{
    pthread_join(start_thread("finder", find_hook, NULL), NULL);
    KEEP_FRAME();
}
