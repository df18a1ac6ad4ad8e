/* Command lines. A command is a list of option groups, which also give its --help. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"

#include <sys/types.h>

struct option_spec {
    const char *name;     /* without the dashes */
    char letter;          /* or 0 */
    const char *argument; /* its name in the help; NULL for a flag */
    const char *help;
    /* `settings` is the group's. The error says what is wrong; the parser adds which option. */
    struct error *(*apply)(void *settings, const char *value);
};

struct option_group {
    const char *title;               /* NULL continues the group before it */
    const struct option_spec *specs; /* ends with a NULL name */
    void *settings;
    const char *const *without; /* the names of specs that this command lacks, then NULL; or NULL */
};

static inline bool group_offers(const struct option_group *group, const struct option_spec *spec)
{
    return !group->without || !string_in(spec->name, group->without);
}

struct command_line {
    const char *usage;    /* the help's first lines */
    const char *epilogue; /* its last lines, or NULL */
    const struct option_group *groups;
    size_t group_count;
    bool stop_at_operand; /* what follows the first operand is not ours */

    char **operands; /* set by the parser; ends with NULL */
    size_t operand_count;
    bool finished; /* set by the parser: it has answered --help or --version */
};

/* argv[0] is the command's name. The operands are moved to the front of argv, after it. */
MUST_CHECK struct error *options_parse(struct command_line *line, int argc, char **argv);

struct id_list {
    VECTOR(pid_t) ids;
};

#define DURATION_HELP "A duration D is a number with ms, s, m or h; a bare number is seconds.\n"

/* A positive number with ms, s, m or h; seconds if it is bare. */
MUST_CHECK struct error *parse_duration(const char *value, int64_t *nanoseconds);
MUST_CHECK struct error *parse_count(const char *value, size_t minimum, size_t *count);
MUST_CHECK struct error *parse_path(const char *value, const char **path);
/* Appends process or thread IDs separated by commas or spaces. */
MUST_CHECK struct error *parse_ids(const char *value, struct id_list *list);
/* The index of value in a list that ends with NULL. */
MUST_CHECK struct error *parse_choice(const char *value, const char *const *choices, int *index);
