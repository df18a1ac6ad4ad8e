/* Loads each argument, a Go library with a runtime of its own, and starts its goroutines. */
#include "target.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        CHECK(library);
        void (*start)(void) = (void (*)(void))dlsym(library, "startInLibrary");
        CHECK(start);
        start();
    }
    say_ready();
    for (;;)
        pause();
}
