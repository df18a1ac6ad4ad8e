/*
 * Allocation that does not fail. Running out of memory ends the program, or inside a guard
 * (guard.h) the worker. Bound any size that comes from the target before asking for it.
 */
#pragma once

#include "base/macros.h"

/* Called instead of aborting outside a guard. It must neither allocate nor return. */
void alloc_on_failure(void (*handler)(void));
/* Called before that one. It returns if no guarded work is to blame. */
void alloc_set_escape(void (*handler)(void));
/* What a failed allocation does. For libraries that take a handler. */
__attribute__((noreturn)) void alloc_fail(void);

void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
/* libiberty calls this too. Were it missing, that library's own xmalloc would be linked in. */
void *xrealloc(void *old, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *string) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
