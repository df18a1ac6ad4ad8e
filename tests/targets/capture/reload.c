/*
 * reload A.so B.so: loads, calls and unloads two libraries in turn, which get the same address.
 * Each is called from a function of its own, so a frame under the other's caller has a wrong name.
 */
#include "target.h"

#include <dlfcn.h>

static void *load(const char *path, void (**entry)(void))
{
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library && (*(void **)entry = dlsym(library, "entry")));
    return library;
}

FRAME static void use_alpha(const char *path)
{
    void (*entry)(void);
    void *library = load(path, &entry);
    entry();
    dlclose(library);
    KEEP_FRAME();
}

FRAME static void use_omega(const char *path)
{
    void (*entry)(void);
    void *library = load(path, &entry);
    entry();
    dlclose(library);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    say_ready();
    for (;;) {
        use_alpha(argv[1]);
        use_omega(argv[2]);
    }
}
