/*
 * step_through all|sp PROGRAM: single-steps PROGRAM and its new threads from one SIGTRAP to the
 * next. At each instruction it unwinds, with all registers or with sp and any link register, and
 * holds the result against the calls that it saw being made. Prints a line for each: VERDICT THREAD
 * FILE OFFSET.
 */
#include "base/clock.h"
#include "base/text.h"
#include "unwind/unwinder.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define NEWBORN_STEPS 150

struct stepped_thread {
    pid_t tid;
    const char *role;
    VECTOR(uint64_t) calls; /* return addresses, outermost first */
};

static struct target target;
static struct maps maps;
static struct module_set modules;
static struct unwinder *unwinder;
static struct trace trace;
static bool sp_alone;

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "step_through: cannot %s: %m\n", what);
        exit(2);
    }
}

static int wait_for_stop(pid_t tid)
{
    int status;
    require(waitpid(tid, &status, __WALL) == tid && WIFSTOPPED(status), "wait for a stop");
    return status;
}

static struct registers read_registers(pid_t tid)
{
    uint64_t set[64];
    struct iovec vector = {set, sizeof(set)};
    struct cpu_state state;
    require(ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &vector) == 0 &&
                target.arch->decode_cpu_state(set, vector.iov_len, &state),
            "read the registers");
    return state.registers;
}

static void unwind_from(struct registers registers)
{
    static uint8_t bytes[32 * KIB];
    uint64_t start = registers.value[target.arch->sp] - target.arch->red_zone;
    struct span window = {start, target.memory.read(&target.memory, start, bytes, sizeof(bytes)),
                          bytes};
    struct unwind_request request = {{registers, .exact_pc = true}, &target.memory, window};
    unwind(unwinder, &request, &trace);
}

static const char *verdict(const struct stepped_thread *thread)
{
    size_t callers = trace.frames.count - 1;
    bool inferred = false;
    for (size_t i = 0; i < callers; i++) {
        const struct trace_frame *frame = &trace.frames.items[i + 1];
        if (i >= thread->calls.count ||
            frame->pc != thread->calls.items[thread->calls.count - 1 - i])
            return "wrong";
        inferred |= frame->via != VIA_CFI;
    }
    if (trace.end != END_OUTERMOST)
        return "incomplete";
    return callers != thread->calls.count ? "wrong" : inferred ? "inferred" : "right";
}

static void check(const struct stepped_thread *thread, struct registers registers)
{
    // Where clone has CFI throughout, only its result tells the child, which never sleeps there.
    if (sp_alone)
        registers.valid =
            (target.arch->call_pushes ? 0 : 1U << target.arch->syscall_result_register) |
            1U << target.arch->sp | (arch_preserved(target.arch) & ~target.arch->callee_saved);
    unwind_from(registers);
    const struct module *module = module_set_find(&modules, registers.pc);
    printf("%s %s %s 0x%" PRIx64 "\n", verdict(thread), thread->role,
           module ? path_basename(module->path) : "?", registers.pc - (module ? module->bias : 0));
}

/* Returns the ID of a thread that the instruction created, 0, or -1 at the closing SIGTRAP. */
static pid_t step(struct stepped_thread *thread)
{
    struct registers before = read_registers(thread->tid);
    check(thread, before);
    uint8_t bytes[16];
    struct span code = {before.pc, target.memory.read(&target.memory, before.pc, bytes, 16), bytes};
    struct instruction instruction = {0};
    target.arch->decode(code, before.pc, &instruction);
    if (instruction.flow == FLOW_TRAP)
        return -1;

    require(ptrace(PTRACE_SINGLESTEP, thread->tid, 0, 0) == 0, "step");
    unsigned long newborn = 0;
    if (wait_for_stop(thread->tid) >> 16 == PTRACE_EVENT_CLONE)
        ptrace(PTRACE_GETEVENTMSG, thread->tid, 0, &newborn);
    if (instruction.flow == FLOW_CALL)
        vector_push(&thread->calls, before.pc + instruction.length);
    else if (instruction.flow == FLOW_RETURN && thread->calls.count)
        thread->calls.count--;
    return (pid_t)newborn;
}

static void step_newborn(pid_t tid)
{
    struct stepped_thread thread = {tid, "newborn"};
    wait_for_stop(tid);
    for (int i = 0; i < NEWBORN_STEPS; i++)
        step(&thread);
    vector_free(&thread.calls);
}

/* On aarch64 the thread stands on the trap, not behind it. */
static void pass_trap(pid_t tid)
{
    uint64_t set[64];
    struct iovec vector = {set, sizeof(set)};
    require(ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &vector) == 0, "read the registers");
    if (target.arch == &arch_aarch64)
        set[AARCH64_PC] += target.arch->longest_call;
    require(ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &vector) == 0, "pass the trap");
}

static void step_main(pid_t pid)
{
    pass_trap(pid);
    struct stepped_thread thread = {pid, "main"};
    unwind_from(read_registers(pid));
    require(trace.end == END_OUTERMOST, "unwind the first stack");
    for (size_t i = trace.frames.count - 1; i > 0; i--)
        vector_push(&thread.calls, trace.frames.items[i].pc);
    for (pid_t newborn; (newborn = step(&thread)) >= 0;)
        if (newborn)
            step_newborn(newborn);
    vector_free(&thread.calls);
}

static pid_t launch(char **command)
{
    pid_t pid = fork();
    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(command[0], command);
        _exit(127);
    }
    wait_for_stop(pid);
    ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
    ptrace(PTRACE_CONT, pid, 0, 0);
    require(WSTOPSIG(wait_for_stop(pid)) == SIGTRAP, "reach the first trap");
    return pid;
}

int main(int argc, char **argv)
{
    static struct debug_search search = {.root_dir = -1, .deadline = NO_DEADLINE};
    static struct warnings warnings;
    require(argc == 3, "read the arguments");
    sp_alone = same_string(argv[1], "sp");
    pid_t pid = launch(argv + 2);
    require(!target_open(&target, pid) && !target_read_maps(&target, &maps), "open the program");
    module_set_update(&modules, &target, &maps, &search, NULL, &warnings);
    unwinder = unwinder_new(
        &(struct unwind_world){target.arch, &maps, &modules, NULL, &target.memory, NO_DEADLINE});
    step_main(pid);
    return 0;
}
