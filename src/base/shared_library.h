/* Libraries that are loaded only when they are needed. They are never unloaded. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>

/* A handle for dlsym, or NULL with the reason in *why. The self-contained build can load none. */
void *shared_library_open(const char *name, const char **why);

/* NULL if the library is, or lacks the function. */
void *shared_library_function(void *library, const char *name);

/* A function of a library that the self-contained build links instead; NULL if it is missing. */
#ifdef STACKDUMP_SELF_CONTAINED
#define BUNDLED_FUNCTION(library, function) ((void)(library), &(function))
#else
#define BUNDLED_FUNCTION(library, function)                                                        \
    ((__typeof__(function) *)shared_library_function(library, #function))
#endif
