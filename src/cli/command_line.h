/* What a command takes. It is a list of option groups, which also give its --help. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* The error says what is wrong with the value; the parser adds which option it was. */
typedef struct error *option_setter(void *place, const char *value);

struct option_spec {
    const char *name;     /* without the dashes */
    char letter;          /* or 0 */
    const char *argument; /* its name in the help; NULL for a flag */
    const char *help;
    option_setter *set;
    size_t offset;              /* of the place, in the group's settings */
    const char *const *choices; /* in place of `set`: the names of an enum's values */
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
