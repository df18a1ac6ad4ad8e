#include "diagnose/waits/signals.h"

#include "base/file.h"
#include "modules/libc.h"
#include "target/proc.h"

#include <signal.h>

#define BIT(number) (UINT64_C(1) << ((number)-1))
#define LONGEST_TRAP 256

/* Those for faults, and the two that glibc keeps for itself. */
static const uint64_t never_sent = BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) |
                                   BIT(SIGABRT) | BIT(SIGTRAP) | BIT(SIGSYS) | BIT(32) | BIT(33) |
                                   BIT(34);
/* Their handlers end the program, reap its children or tidy its terminal. */
static const uint64_t bring_no_work = BIT(SIGINT) | BIT(SIGTERM) | BIT(SIGQUIT) | BIT(SIGPIPE) |
                                      BIT(SIGXCPU) | BIT(SIGXFSZ) | BIT(SIGCHLD) | BIT(SIGTSTP) |
                                      BIT(SIGTTIN) | BIT(SIGTTOU) | BIT(SIGCONT) | BIT(SIGWINCH);
/* Whoever catches these has one handler that cleans up after every fatal signal. */
static const uint64_t blanket = BIT(SIGXCPU) | BIT(SIGXFSZ);

static void read_trap(struct process_dump *dump, uint64_t table, int number,
                      char command[LONGEST_TRAP])
{
    uint64_t string = 0, size = dump->snapshot->arch->word_size;
    if (!dump_read(dump, table + number * size, &string, size) ||
        !memory_read_string(&dump->target->memory, string, command, LONGEST_TRAP))
        command[0] = '\0';
}

/* With a trap on EXIT, bash catches everything. Its table tells which signals the script handles.
 */
static uint64_t trapped_signals(struct process_dump *dump)
{
    struct module *program = module_set_executable(dump->modules);
    struct symbol_match table;
    if (!program || !module_find_export(program, "trap_list", &table))
        return 0;
    char on_end[LONGEST_TRAP], command[LONGEST_TRAP];
    read_trap(dump, table.address, SIGTERM, on_end);
    uint64_t trapped = 0;
    for (int number = 1; number < NSIG; number++) {
        read_trap(dump, table.address, number, command);
        trapped |= command[0] && !same_string(command, on_end) ? BIT(number) : 0;
    }
    return trapped;
}

const struct signal_facts *signal_facts_of(struct process_dump *dump)
{
    struct signal_facts *facts = &dump->signals;
    struct proc_status status;
    if (facts->are_known)
        return facts;
    *facts = (struct signal_facts){true, SIGNALS_ARE_CAUGHT};
    if (dump->target->core ||
        !proc_read_status(dump->target->task_dir, dump->target->live_tid, &status))
        return facts;
    uint64_t caught = status.caught_signals & ~never_sent;
    // The lowest real-time signal is musl's, and the first that a program on glibc can use.
    const struct module *libc = module_set_libc(dump->modules);
    if (libc && !strstr(libc->path, "musl"))
        caught |= status.caught_signals & BIT(34);
    uint64_t work = caught & ((caught & blanket) == blanket ? trapped_signals(dump) | ~(BIT(32) - 1)
                                                            : UINT64_MAX);
    char timers[16];

    facts->catches_children = caught & BIT(SIGCHLD);
    facts->reach = caught ? SIGNALS_ARE_CAUGHT : SIGNALS_DO_NOTHING;
    if (work & ~bring_no_work ||
        file_read_short(dump->target->proc_dir, "timers", timers, sizeof(timers)) > 0)
        facts->reach = SIGNALS_BRING_WORK;
    return facts;
}

bool wakes_for_children(struct process_dump *dump, const struct waiter *waiter)
{
    const struct thread *thread = &dump->snapshot->threads.items[waiter->thread];
    char children[8];
    return signal_facts_of(dump)->catches_children && !(thread->blocked_signals & BIT(SIGCHLD)) &&
           (!proc_read_short(dump->target->task_dir, thread->tid, "children", children,
                             sizeof(children)) ||
            children[0]);
}
