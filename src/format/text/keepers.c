#include "format/text/keepers.h"

#include "report/describe.h"

#define MOST_SORTS 6

/* Those of one kind and callback. */
struct sort {
    const struct keeper *first; /* to be due */
    size_t count;
};

static bool are_alike(const struct keeper *left, const struct keeper *right)
{
    return same_string(left->kind, right->kind) && left->callback.line == right->callback.line &&
           same_string(left->callback.function, right->callback.function) &&
           same_string(left->callback.file, right->callback.file);
}

static void describe_sort(struct text *text, struct sort sort)
{
    const struct keeper *keeper = sort.first;
    AUTO_FREE(char)
    plural = xasprintf("%s%s", keeper->kind, ends_with(keeper->kind, "s") ? "es" : "s");
    describe_count(text, sort.count, keeper->kind, plural);
    if (sort.count == 1 && keeper->has_fd)
        text_printf(text, " (fd %u)", keeper->fd);
    if (sort.count == 1 && keeper->inner_pid)
        text_printf(text, " (%d)", keeper->inner_pid);
    if (keeper->callback.function) {
        text_add(text, " for ");
        describe_place(text, keeper->callback);
    }
    if (keeper->has_due) {
        text_printf(text, ", %sdue %s", sort.count > 1 ? "the first " : "",
                    keeper->due ? "in " : "now");
        if (keeper->due)
            text_add_duration(text, keeper->due);
    } else if (keeper->length && sort.count == 1) {
        text_add(text, ", set to ");
        text_add_duration(text, keeper->length);
    }
}

void print_keepers(struct printer *printer, const struct report_process *process)
{
    struct sort sorts[MOST_SORTS + 1] = {0};
    for (size_t i = 0; i < process->keeper_count; i++) {
        const struct keeper *keeper = &process->kept_alive_by[i];
        struct sort *sort = sorts;
        while (sort < sorts + MOST_SORTS && sort->count && !are_alike(sort->first, keeper))
            sort++;
        if (!sort->count++ || keeper->due < sort->first->due)
            sort->first = keeper;
    }
    AUTO_TEXT struct text line = {0};
    for (size_t i = 0; i < MOST_SORTS && sorts[i].count; i++) {
        text_add(&line, i ? "; " : "Its loop is kept alive by ");
        describe_sort(&line, sorts[i]);
    }
    if (sorts[MOST_SORTS].count)
        text_printf(&line, "; and %zu more", sorts[MOST_SORTS].count);
    if (line.length)
        print_line(printer, STYLE_PLAIN, line.bytes, 0);
}
