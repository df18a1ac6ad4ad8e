#include "diagnose/holders/transactions.h"

#include "base/file.h"
#include "diagnose/holders/process_table.h"

#include <stdio.h>

static struct wait *wait_for_a_row(const struct report_process *process)
{

    return process->threads.count == 1 && process->command.count &&
                   string_matches(process->command.items[0],
                                  LIST("postgres: * waiting", "postgres: * waiting *"))
               ? process->threads.items->wait
               : NULL;
}

static void add_siblings(struct process_table *processes, pid_t parent, struct wait *wait)
{
    AUTO_VECTOR(struct holder) holders = {0};
    process_table_read_all(processes);
    VECTOR_EACH (sibling, &processes->neighbours) {
        char path[32], title[256] = "";
        snprintf(path, sizeof(path), "%d/cmdline", sibling->pid);
        if (sibling->stat.ppid == parent)
            file_read_short(processes->proc, path, title, sizeof(title));
        if (!strstr(title, " idle in transaction"))
            continue;
        vector_push(&holders, process_table_holder(processes, sibling->pid, 0));
        vector_last(&holders)->command = "idle in transaction";
    }
    if (!holders.count)
        return;
    wait->holders =
        arena_copy(&processes->report->arena, holders.items, holders.count * sizeof(struct holder));
    wait->holder_count = holders.count;
    wait->relation = "for a lock, perhaps that of";
    wait->ended_by |= BY_OTHER_EVENT | BY_UNNAMED_TASK;
}

void find_idle_transactions(struct report *report, int64_t deadline)
{
    struct process_table processes = {0};
    VECTOR_EACH (process, &report->processes) {
        struct wait *wait = wait_for_a_row(process);
        if (wait && !processes.report)
            process_table_init(&processes, report, deadline);
        if (wait)
            add_siblings(&processes, process->ppid, wait);
    }
    if (processes.report)
        process_table_free(&processes);
}
