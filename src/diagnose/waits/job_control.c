#include "diagnose/waits/job_control.h"

#include "base/file.h"
#include "target/proc.h"

#include <signal.h>
#include <sys/sysmacros.h>

#define PTS_MAJOR 136
#define PTS_MAJORS 8

static const char *terminal_name(struct arena *arena, dev_t device)
{
    unsigned group = major(device) - PTS_MAJOR;
    if (group < PTS_MAJORS)
        return arena_printf(arena, "/dev/pts/%u", group * 256 + minor(device));
    return minor(device) < 64 ? arena_printf(arena, "/dev/tty%u", minor(device))
                              : arena_printf(arena, "/dev/ttyS%u", minor(device) - 64);
}

/* The kernel forgets the signal once the parent has asked for it, but the call is still there. */
static int signal_by_call(struct process_dump *dump, const char *terminal)
{
    VECTOR_EACH (thread, &dump->snapshot->threads) {
        const struct syscall_info *call =
            syscall_info(dump->snapshot->arch, thread->syscall.number);
        AUTO_FREE(char) link = xasprintf("fd/%d", (int)thread->syscall.argument[0]);
        char path[32] = "";
        if (call->decoder == DECODE_DESCRIPTOR &&
            readlinkat(dump->target->memory_dir, link, path, sizeof(path) - 1) > 0 &&
            string_in(path, LIST(terminal, "/dev/tty")))
            return call->flags & CALL_READS ? SIGTTIN : SIGTTOU;
    }
    return 0;
}

void describe_job_control(struct process_dump *dump)
{
    struct report_process *process = dump->process;
    struct proc_stat stat;
    if (!process->threads.count || vector_last(&process->threads)->state != THREAD_STOPPED ||
        dump->target->core ||
        !proc_read_stat(dump->target->task_dir, dump->target->live_tid, &stat) || stat.state != 'T')
        return;
    process->is_stopped = true;
    // The whole process's file has the signal.
    char text[KIB];
    if (file_read_short(dump->target->proc_dir, "stat", text, sizeof(text)) > 0)
        proc_parse_stat(text, &stat);
    const char *terminal = stat.terminal && stat.group != stat.foreground_group
                               ? terminal_name(dump->arena, stat.terminal)
                               : NULL;
    int number = stat.exit_code ?: terminal ? signal_by_call(dump, terminal) : 0;
    process->stop_signal = number == SIGTTIN   ? "SIGTTIN"
                           : number == SIGTTOU ? "SIGTTOU"
                           : number == SIGTSTP ? "SIGTSTP"
                           : number == SIGSTOP ? "SIGSTOP"
                                               : NULL;
    process->stop_terminal = number == SIGTTIN || number == SIGTTOU ? terminal : NULL;
}
