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

/* A positive number with ms, s, m or h; seconds if it is bare. */
MUST_CHECK struct error *parse_duration(const char *value, int64_t *nanoseconds);
MUST_CHECK struct error *parse_count(const char *value, size_t minimum, size_t *count);
MUST_CHECK struct error *parse_path(const char *value, const char **path);
/* Appends process or thread IDs separated by commas or spaces. */
MUST_CHECK struct error *parse_ids(const char *value, struct id_list *list);
/* The index of value in a list that ends with NULL. */
MUST_CHECK struct error *parse_choice(const char *value, const char *const *choices, int *index);
