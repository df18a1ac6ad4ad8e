#include "report/group/gathered_warnings.h"

#include "report/describe.h"
#include "report/intern.h"

#define MAX_MESSAGES 32

struct shared_warning {
    const struct warning *warning;
    struct process_list processes;
};

static void add_shared(struct warnings *gathered, const struct shared_warning *shared)
{
    AUTO_TEXT struct text where = {0};
    describe_processes(&where, &shared->processes);
    const struct warning *warning = shared->warning;
    warnings_add(gathered, warning->effect, warning->code, "in %s: %s", where.bytes,
                 warning->message);
}

static void gather_of_effect(const struct process_list *processes, enum warning_effect effect,
                             struct warnings *gathered)
{
    struct intern_table messages = {0};
    AUTO_VECTOR(struct shared_warning) shared = {0};
    VECTOR_EACH (process, &processes->list) {
        VECTOR_EACH (warning, &(*process)->warnings.list) {
            if (warning->effect != effect)
                continue;
            size_t number = intern(&messages, warning->message);
            if (number >= shared.count)
                vector_push(&shared, (struct shared_warning){warning});
            process_list_extend(&shared.items[number].processes, *process);
        }
    }
    for (size_t i = 0; i < shared.count; i++) {
        if (i < MAX_MESSAGES)
            add_shared(gathered, &shared.items[i]);
        vector_free(&shared.items[i].processes.list);
    }
    if (shared.count > MAX_MESSAGES)
        warnings_add(gathered, effect, "more_warnings", "… and %zu more (-f json has all)",
                     shared.count - MAX_MESSAGES);
    intern_table_free(&messages);
}

void gather_process_warnings(const struct process_list *processes, struct warnings *gathered)
{
    if (processes->list.count == 1) {
        warnings_add_all(gathered, &processes->list.items[0]->warnings);
        return;
    }
    gather_of_effect(processes, WARNING_INCOMPLETE, gathered);
    gather_of_effect(processes, WARNING_NOTE, gathered);
}

void warn_of_earlier_dumps(const struct report *report, const struct process_list *latest,
                           struct warnings *gathered)
{
    size_t count = 0;
    VECTOR_EACH (process, &report->processes)
        count += warnings_incomplete(&process->warnings);
    VECTOR_EACH (process, &latest->list)
        count -= warnings_incomplete(&(*process)->warnings);
    if (!count)
        return;
    AUTO_TEXT struct text dumps = {0};
    describe_count(&dumps, count, "earlier dump is", "earlier dumps are");
    warnings_add(gathered, WARNING_INCOMPLETE, "earlier_dumps",
                 "%s incomplete (-f text --no-group shows all)", dumps.bytes);
}

void gather_warnings(const struct report *report, struct warnings *gathered)
{
    AUTO_OWNER(struct process_list, list) latest = {0};
    latest_dumps(report, &latest);
    gather_process_warnings(&latest, gathered);
    warn_of_earlier_dumps(report, &latest, gathered);
    warnings_add_all(gathered, &report->warnings);
}
