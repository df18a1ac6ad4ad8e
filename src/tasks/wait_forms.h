/* Which function or type means which wait. Each runtime and library has rows of this one kind. */
#pragma once

#include "base/text.h"
#include "tasks/wait.h"

/* A table ends with a row that has no names. */
struct wait_form {
    const char *place;        /* a pattern for the file, module or type that it is in; or NULL */
    const char *const *names; /* patterns */
    const char *kind;         /* NULL in a row that only helps to tell another */
    enum wait_class class;
    const char *words; /* as in struct wait */
    unsigned traits;
    int tag; /* for the table's owner */
};

/* The first row that matches, or NULL. Either string may be NULL. */
const struct wait_form *wait_form_find(const struct wait_form *table, const char *place,
                                       const char *name);
/* The first row from this one on that is for the place, or NULL. */
const struct wait_form *wait_form_in(const struct wait_form *row, const char *place);
void wait_take_form(struct wait *wait, const struct wait_form *form);
