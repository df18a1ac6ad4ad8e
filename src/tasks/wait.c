#include "tasks/wait.h"

#include "base/text.h"

#include <fnmatch.h>
#include <inttypes.h>

const char *const wait_class_names[] = {
    [WAIT_EVENT] = "event", [WAIT_LOCK] = "lock", [WAIT_TASK] = "task",
    [WAIT_PEER] = "peer",   [WAIT_TIME] = "time", [WAIT_CLASS_UNKNOWN] = NULL,
};

enum wait_class wait_class_of_label(const char *kind)
{
    static const struct {
        const char *pattern;
        enum wait_class class;
    } labels[] = {
        {"*[Ll]ock", WAIT_LOCK}, {"*[Mm]utex", WAIT_LOCK}, {"malloc_arena", WAIT_LOCK},
        {"join", WAIT_TASK},     {"[Tt]ask", WAIT_TASK},   {"child", WAIT_TASK},
        {"vfork", WAIT_TASK},    {"pipe", WAIT_PEER},      {"socket", WAIT_PEER},
        {"poll", WAIT_PEER},     {"sleep", WAIT_TIME},     {"[Tt]imer", WAIT_TIME},
    };
    for (size_t i = 0; kind && i < ARRAY_SIZE(labels); i++)
        if (fnmatch(labels[i].pattern, kind, 0) == 0)
            return labels[i].class;
    return WAIT_EVENT;
}

bool wait_is_certain(const struct wait *wait)
{
    return wait->holder_count &&
           !(wait->ended_by & (BY_OTHER_EVENT | BY_SIGNAL | BY_UNNAMED_TASK | BY_OUTSIDER));
}

bool wait_is_sealed(const struct wait *wait)
{
    return !(wait->ended_by & ~(BY_UNNAMED_TASK | BY_STRAY_UNLOCK)) &&
           !(wait->holder_count && (wait->holders->any_thread || wait->holders->command));
}

void wait_remark(struct arena *arena, struct wait *wait, const char *format, ...)
{
    AUTO_TEXT struct text text = {0};
    text_add(&text, wait->remarks ?: "");
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    wait->remarks = arena_strdup(arena, text.bytes);
}

/* False if the wait has no such member. */
static bool add_member(struct text *text, const struct wait *wait, const char *name)
{
    const char *value = starts_with(name, "{kind}")     ? wait->kind
                        : starts_with(name, "{call}")   ? wait->syscall
                        : starts_with(name, "{detail}") ? wait->detail
                                                        : wait->object;
    if (!value && starts_with(name, "{name}"))
        text_printf(text, "0x%" PRIx64, wait->address);
    else if (value)
        text_add(text, value);
    return value;
}

static bool reads_alike(const struct wait *wait, const struct wait *other)
{
    return wait->words == other->words && wait->kind == other->kind &&
           wait->object == other->object && wait->address == other->address &&
           wait->syscall == other->syscall && wait->detail == other->detail &&
           wait->preface == other->preface && wait->remarks == other->remarks;
}

void wait_word(struct arena *arena, struct wait *wait, const struct wait *earlier)
{
    if (earlier && reads_alike(wait, earlier)) {
        wait->description = earlier->description;
        return;
    }
    AUTO_TEXT struct text text = {0};
    text_add(&text, wait->preface ?: "");
    const char *words = wait->words
                            ?: wait->object || wait->address ? "waiting for {kind} {name}"
                                                             : "waiting on {kind}";
    size_t optional = 0;
    bool is_filled = true;
    for (const char *at = words; *at; at++) {
        if (*at == '[') {
            optional = text.length;
            is_filled = true;
        } else if (*at == ']') {
            text_truncate(&text, is_filled ? text.length : optional);
        } else if (*at == '{') {
            is_filled &= add_member(&text, wait, at);
            at = strchr(at, '}');
        } else {
            text_add_char(&text, *at);
        }
    }
    text_add(&text, wait->remarks ?: "");
    wait->description = arena_strdup(arena, text.bytes);
}

void wait_word_plainly(struct arena *arena, struct wait *wait)
{
    wait->preface = wait->remarks = NULL;
    // Idle workers that each have an event of their own should still read alike.
    wait->words = same_string(wait->kind, "join")   ? "waiting to join a thread"
                  : wait->class == WAIT_LOCK        ? NULL
                  : wait->syscall && !wait->address ? "in {call}[({object})]"
                  : wait->object                    ? NULL
                                                    : "waiting on {kind}";
    wait_word(arena, wait, NULL);
}
