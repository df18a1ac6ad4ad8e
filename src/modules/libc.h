/* The names of the C library, and of what comes with it on every system. */
#pragma once

#include "modules/module_set.h"

/* Whether the path, which may be NULL, is of the library that has the threads and their locks. */
bool is_libc_file(const char *path);
bool is_glibc_loader(const char *path);
/* That, or the loader, the vDSO, or a compiler's support library. */
bool is_toolchain_file(const char *path);
/* A library that many programs use, and whose names are public. */
bool is_well_known_library(const char *path);
/* The process's C library, or NULL if it is linked in. */
struct module *module_set_libc(const struct module_set *modules);
/* The function without the prefixes of glibc's aliases: "malloc" for __GI___libc_malloc. Or "". */
const char *libc_public_name(const char *function);
