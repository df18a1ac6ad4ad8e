#include "symbolize/demangle.h"

#include "base/clock.h"
#include "base/guard.h"
#include "base/hash_map.h"
#include "base/text.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* Back references let a short symbol stand for a name of any length. */
#define MAX_NAME_LENGTH (16 * KIB)
#define MAX_TIME (250 * MILLISECOND)
#define MAX_FAILURES 4

struct demangling {
    const char *symbol;
    int options;
    char name[MAX_NAME_LENGTH];
    size_t length;
    bool done;
};

static void append(const char *piece, size_t length, void *argument)
{
    struct demangling *work = argument;
    length = MIN(length, sizeof(work->name) - work->length);
    memcpy(work->name + work->length, piece, length);
    work->length += length;
}

static void run_demanglers(struct demangling *work)
{
    if (starts_with(work->symbol, "_D")) {
        AUTO_FREE(char) name = dlang_demangle(work->symbol, work->options | DMGL_DLANG);
        if (name)
            append(name, strlen(name), work);
        work->done = name;
        return;
    }
    // Rust first: its older symbols are valid C++ too.
    work->done = rust_demangle_callback(work->symbol, work->options, append, work);
    if (!work->done) {
        work->length = 0;
        work->done = cplus_demangle_v3_callback(work->symbol, work->options, append, work);
    }
}

static const char *demangle_with(struct arena *arena, const char *symbol, int options)
{
    if (!symbol)
        return NULL;
    const char *version = symbol[0] ? strchr(symbol + 1, '@') : NULL;
    symbol = arena_strndup(arena, symbol, version ? (size_t)(version - symbol) : MAX_NAME_LENGTH);
    if (symbol[0] != '_' || !symbol[1] || !strchr("ZRD", symbol[1]))
        return symbol;

    struct demangling work;
    work.symbol = symbol;
    work.options = options;
    work.length = 0;
    // So that many bad symbols cannot add up to a hang.
    if (guard_ban_count(GUARD_SYMBOL) >= MAX_FAILURES ||
        guard_enter((struct guard_subject){GUARD_SYMBOL, {hash_string(0, symbol)}},
                    clock_now() + MAX_TIME) != GUARD_OPEN)
        return symbol;
    run_demanglers(&work);
    guard_leave();
    return work.done ? arena_strndup(arena, work.name, work.length) : symbol;
}

const char *demangle(struct arena *arena, const char *symbol)
{
    return demangle_with(arena, symbol, DMGL_PARAMS | DMGL_ANSI);
}

const char *demangle_name(struct arena *arena, const char *symbol)
{
    return demangle_with(arena, symbol, DMGL_ANSI);
}
