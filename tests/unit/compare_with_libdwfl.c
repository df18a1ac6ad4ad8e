/*
 * compare_with_libdwfl PID: takes one snapshot, and walks each thread in it with our step loop and
 * with dwfl_getthread_frames. Prints two lines for each: ours|libdwfl TID PC...
 */
#include "base/clock.h"
#include "capture/capture.h"
#include "unwind/unwinder.h"

#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <stdio.h>

static struct target target;
static struct snapshot snapshot;
static struct module_set modules;
static struct warnings warnings;

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "compare_with_libdwfl: cannot %s\n", what);
        exit(2);
    }
}

static pid_t next_thread(Dwfl *dwfl, void *argument, void **current)
{
    (void)dwfl, (void)argument;
    struct thread *thread = *current ? (struct thread *)*current + 1 : snapshot.threads.items;
    *current = thread;
    return thread < snapshot.threads.items + snapshot.threads.count ? thread->tid : 0;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *argument)
{
    (void)dwfl, (void)argument;
    return memory_read_u64(&snapshot.bytes.memory, address, word);
}

static bool set_registers(Dwfl_Thread *to, void *argument)
{
    const struct registers *registers = &((const struct thread *)argument)->registers;
    for (int number = 0; number < MAX_REGISTERS; number++)
        if (register_known(registers, number))
            dwfl_thread_state_registers(to, number, 1, &registers->value[number]);
    dwfl_thread_state_register_pc(to, registers->pc);
    return dwfl_thread_state_registers(to, (int)target.arch->return_address_column, 1,
                                       &registers->pc);
}

static int print_frame(Dwfl_Frame *frame, void *argument)
{
    (void)argument;
    Dwarf_Addr pc;
    if (!dwfl_frame_pc(frame, &pc, NULL))
        return DWARF_CB_ABORT;
    printf(" 0x%" PRIx64, pc);
    return DWARF_CB_OK;
}

static Dwfl *attach_libdwfl(pid_t pid)
{
    static const Dwfl_Callbacks files = {dwfl_linux_proc_find_elf, dwfl_build_id_find_debuginfo};
    static const Dwfl_Thread_Callbacks threads = {
        .next_thread = next_thread,
        .memory_read = read_word,
        .set_initial_registers = set_registers,
    };
    Dwfl *dwfl = dwfl_begin(&files);
    require(dwfl_linux_proc_report(dwfl, pid) == 0 && dwfl_report_end(dwfl, NULL, NULL) == 0 &&
                dwfl_attach_state(dwfl, NULL, pid, &threads, NULL),
            "set up libdwfl");
    return dwfl;
}

int main(int argc, char **argv)
{
    static struct debug_search search = {.root_dir = -1, .deadline = NO_DEADLINE};
    struct capture_options options = {.stop = STOP_ALL, .max_pause = 60 * SECOND};
    struct capture_request request = {&options, clock_now() + 100 * SECOND, 8 * MIB};
    require(argc == 2 && !target_open(&target, (pid_t)strtol(argv[1], NULL, 10)), "open it");
    snapshot_init(&snapshot, target.arch);
    require(!capture_survey(&target, &snapshot) &&
                !capture(&target, &request, &snapshot, &warnings),
            "take a snapshot");
    module_set_update(&modules, &target, &snapshot.maps, &search, NULL, &warnings);

    struct unwinder *unwinder = unwinder_new(&(struct unwind_world){
        target.arch, &snapshot.maps, &modules, NULL, &target.memory, NO_DEADLINE});
    Dwfl *dwfl = attach_libdwfl(target.identity.pid);
    struct trace trace = {0};
    VECTOR_EACH (thread, &snapshot.threads) {
        unwind_thread(unwinder, &snapshot, thread, &trace);
        printf("ours %d", thread->tid);
        VECTOR_EACH (frame, &trace.frames)
            printf(" 0x%" PRIx64, frame->pc);
        printf("\nlibdwfl %d", thread->tid);
        dwfl_getthread_frames(dwfl, thread->tid, print_frame, NULL);
        printf("\n");
    }
    vector_free(&trace.frames);
    dwfl_end(dwfl);
    unwinder_free(unwinder);
    return 0;
}
