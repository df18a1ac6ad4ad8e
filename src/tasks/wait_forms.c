#include "tasks/wait_forms.h"

const struct wait_form *wait_form_in(const struct wait_form *row, const char *place)
{
    while (row->names && row->place && !string_matches(place, LIST(row->place)))
        row++;
    return row->names ? row : NULL;
}

const struct wait_form *wait_form_find(const struct wait_form *table, const char *place,
                                       const char *name)
{
    const struct wait_form *form = wait_form_in(table, place);
    while (form && !string_matches(name, form->names))
        form = wait_form_in(form + 1, place);
    return form;
}

void wait_take_form(struct wait *wait, const struct wait_form *form)
{
    wait_set(wait, form->class, form->kind, form->words);
    wait->traits |= form->traits;
}
