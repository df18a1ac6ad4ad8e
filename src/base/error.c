#include "base/error.h"

#include "base/alloc.h"
#include "base/text.h"

#include <string.h>

static struct error *from_text(enum error_kind kind, int os_code, struct text *message)
{
    struct error *error = xmalloc(sizeof(*error));
    *error = (struct error){.kind = kind, .os_code = os_code, .message = text_take(message)};
    return error;
}

struct error *error_new(enum error_kind kind, const char *format, ...)
{
    struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    return from_text(kind, 0, &message);
}

struct error *error_os(int os_code, const char *format, ...)
{
    struct text message = {0};
    text_add(&message, "cannot ");
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    text_printf(&message, ": %s", strerror(os_code));
    return from_text(ERROR_FAILED, os_code, &message);
}

void error_free(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}
