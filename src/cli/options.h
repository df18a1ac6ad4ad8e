/* Parsing command lines, and the values of options. */
#pragma once

#include "base/vector.h"
#include "cli/command_line.h"

#include <sys/types.h>

/* argv[0] is the command's name. The operands are moved to the front of argv, after it. */
MUST_CHECK struct error *options_parse(struct command_line *line, int argc, char **argv);

struct id_list {
    VECTOR(pid_t) ids;
};

#define DURATION_HELP "A duration D is a number with ms, s, m or h; a bare number is seconds.\n"

/* Ends a row whose value goes straight into a member of the settings, by that member's type. */
#define SETS(type, member)                                                                         \
    _Generic(((type *)0)->member, bool: set_flag, int64_t: set_duration, size_t: set_count, const char *: set_path, struct id_list: add_ids), offsetof(type, member)
/* The same for an enum, given the name of each value. */
#define CHOOSES(type, member, ...)                                                                 \
    _Generic(((type *)0)->member, unsigned : NULL), offsetof(type, member), LIST(__VA_ARGS__)

/* A count is at least 1. IDs are separated by commas or spaces, and appended. */
option_setter set_flag, set_duration, set_count, set_path, add_ids;

MUST_CHECK struct error *parse_count(const char *value, size_t minimum, size_t *count);

/* The index of value in a list that ends with NULL. */
MUST_CHECK struct error *parse_choice(const char *value, const char *const *choices,
                                      unsigned *index);
