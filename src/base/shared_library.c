#include "base/shared_library.h"

void *shared_library_open(const char *name, const char **why)
{
#ifdef STACKDUMP_SELF_CONTAINED
    // A static program that loads a library gets a second, perhaps different, C library with it.
    (void)name;
    *why = "this self-contained build of stackdump cannot load libraries";
    return NULL;
#else
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    *why = library ? NULL : dlerror();
    return library;
#endif
}

void *shared_library_function(void *library, const char *name)
{
    return library ? dlsym(library, name) : NULL;
}
