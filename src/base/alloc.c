#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void (*give_up)(void), (*escape)(void);

void alloc_on_failure(void (*handler)(void))
{
    give_up = handler;
}

void alloc_set_escape(void (*handler)(void))
{
    escape = handler;
}

void alloc_fail(void)
{
    if (escape)
        escape();
    if (give_up)
        give_up();
    abort();
}

static void *checked(void *allocation)
{
    if (!allocation)
        alloc_fail();
    return allocation;
}

void *xmalloc(size_t size)
{
    return checked(malloc(MAX(size, 1)));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xrealloc(void *old, size_t size)
{
    return xreallocarray(old, size, 1);
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

char *xstrdup(const char *string)
{
    return checked(strdup(string));
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;
    char *string;
    va_start(arguments, format);
    int length = vasprintf(&string, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : string);
}
