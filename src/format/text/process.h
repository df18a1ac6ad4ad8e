/* One process in the text report. */
#pragma once

#include "format/text/parts.h"

/* What the dump cost, as the end of a line that counts the tasks. */
void describe_pause(struct text *line, struct pause pause, bool from_core);
/* Who it is, how many tasks it has, and what the dump cost it. */
void print_process_head(struct printer *printer, const struct report_process *process);
/* Its tasks, its warnings and the closing count. */
void print_process_body(struct printer *printer, const struct report_process *process, bool group,
                        bool with_warnings);

/* What the closing lines say, of one process or of many. All zeros is nothing. */
struct tally {
    size_t threads, threads_without_stack;
    size_t fibers, uncertain_fibers;
    size_t stacks, stacks_by_end[END_UNKNOWN + 1];
    bool lacks_a_language;
};

void tally_tasks(struct tally *tally, const struct report_process *process);
void tally_stack(struct tally *tally, const struct report_stack *stack);
/* Says once, if at all, that fibers may have been abandoned or have moved. */
void print_uncertainty(struct printer *printer, const struct tally *tally);
void print_closing_count(struct printer *printer, const struct tally *tally);
