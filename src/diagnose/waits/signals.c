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

static void read_trap(struct scene *scene, uint64_t table, int number, char command[LONGEST_TRAP])
{
    uint64_t string = 0, size = scene->snapshot->arch->word_size;
    if (!scene_read(scene, table + number * size, &string, size) ||
        !memory_read_string(&scene->target->memory, string, command, LONGEST_TRAP))
        command[0] = '\0';
}

/* With a trap on EXIT, bash catches everything. Its table tells which signals the script handles.
 */
static uint64_t trapped_signals(struct scene *scene)
{
    struct module *program = module_set_executable(scene->modules);
    struct symbol_match table;
    if (!program || !module_find_export(program, "trap_list", &table))
        return 0;
    char on_end[LONGEST_TRAP], command[LONGEST_TRAP];
    read_trap(scene, table.address, SIGTERM, on_end);
    uint64_t trapped = 0;
    for (int number = 1; number < NSIG; number++) {
        read_trap(scene, table.address, number, command);
        trapped |= command[0] && !same_string(command, on_end) ? BIT(number) : 0;
    }
    return trapped;
}

const struct signal_facts *signal_facts_of(struct scene *scene)
{
    struct signal_facts *facts = &scene->signals;
    struct proc_status status;
    if (facts->are_known)
        return facts;
    facts->are_known = facts->any_caught = true;
    if (scene->target->core ||
        !proc_read_status(scene->target->task_dir, scene->target->live_tid, &status))
        return facts;
    uint64_t caught = status.caught_signals & ~never_sent;
    // The lowest real-time signal is musl's, and the first that a program on glibc can use.
    const struct module *libc = module_set_libc(scene->modules);
    if (libc && !strstr(libc->path, "musl"))
        caught |= status.caught_signals & BIT(34);
    uint64_t work =
        caught &
        ((caught & blanket) == blanket ? trapped_signals(scene) | ~(BIT(32) - 1) : UINT64_MAX);
    char timers[16];
    facts->any_caught = caught;
    facts->catches_children = caught & BIT(SIGCHLD);
    facts->bring_work = work & ~bring_no_work || file_read_short(scene->target->proc_dir, "timers",
                                                                 timers, sizeof(timers)) > 0;
    return facts;
}

bool wakes_for_children(struct scene *scene, const struct waiter *waiter)
{
    const struct thread *thread = &scene->snapshot->threads.items[waiter->thread];
    char children[8];
    return signal_facts_of(scene)->catches_children && !(thread->blocked_signals & BIT(SIGCHLD)) &&
           (!proc_read_short(scene->target->task_dir, thread->tid, "children", children,
                             sizeof(children)) ||
            children[0]);
}
