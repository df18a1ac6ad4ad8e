#include "base/warnings.h"

#include "base/text.h"

#define MAX_MESSAGES_PER_CODE 32

static bool is_wanted(const struct warnings *warnings, enum warning_effect effect, const char *code,
                      const char *message)
{
    size_t alike = 0;
    VECTOR_EACH (warning, &warnings->list) {
        if (warning->effect != effect || !same_string(warning->code, code))
            continue;
        if (same_string(warning->message, message))
            return false;
        alike++;
    }
    return alike < MAX_MESSAGES_PER_CODE;
}

void warnings_add(struct warnings *warnings, enum warning_effect effect, const char *code,
                  const char *format, ...)
{
    AUTO_TEXT struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    if (is_wanted(warnings, effect, code, text_string(&message)))
        vector_push(&warnings->list, (struct warning){xstrdup(code), text_take(&message), effect});
}

void warnings_add_all(struct warnings *warnings, const struct warnings *more)
{
    VECTOR_EACH (warning, &more->list)
        warnings_add(warnings, warning->effect, warning->code, "%s", warning->message);
}

bool warnings_incomplete(const struct warnings *warnings)
{
    VECTOR_EACH (warning, &warnings->list)
        if (warning->effect == WARNING_INCOMPLETE)
            return true;
    return false;
}

void warnings_free(struct warnings *warnings)
{
    VECTOR_EACH (warning, &warnings->list) {
        free(warning->code);
        free(warning->message);
    }
    vector_free(&warnings->list);
}
