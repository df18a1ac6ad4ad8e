/* Which bash this is, and where its structs' members and its variables are. */
#pragma once

#include "remote/record.h"
#include "runtimes/runtime.h"

enum bash_field {
#define FIELD FIELD_NAME
#include "runtimes/bash/fields.def"
    BASH_FIELD_COUNT,
};

#define MOST_BASH_DATA 12

struct bash_build {
    struct layout layout;
    struct interpreter_loop loop;
    /* The addresses of its C variables. */
    uint64_t globals, line, is_executing, command_string;
    /* One of these points to the command that is being run. */
    uint64_t line_data[MOST_BASH_DATA];
};

/* Its facts are a struct bash_build. */
bool bash_load(struct binary *binary, struct process *process);
/* A global shell variable, or 0. */
uint64_t bash_variable(const struct remote *remote, const struct bash_build *build,
                       const char *name);
