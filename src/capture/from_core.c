/* A snapshot from a core file, which already is one in all but form. */
#include "capture/capture.h"

#include "capture/syscall_rules.h"
#include "target/core.h"

static struct thread thread_from_core(const struct target *target, const struct core_thread *saved)
{
    struct thread thread = unread_thread(saved->tid);
    thread.inner_tid = saved->tid;
    thread.consistent = true;
    // A core names only the process.
    if (saved->tid == target->identity.pid)
        strncpy(thread.name, target->identity.name, sizeof(thread.name) - 1);

    struct cpu_state cpu;
    if (!target->arch->decode_cpu_state(saved->regset.bytes, saved->regset.size, &cpu) ||
        !cpu.registers.pc) {
        thread.capture = CAPTURE_NO_STACK;
        thread.kernel_worker = true;
        thread.state = THREAD_SLEEPING;
        return thread;
    }
    recover_syscall(target, NULL, &cpu);
    thread.capture = CAPTURE_SAVED;
    thread.state = THREAD_RUNNING;
    thread.registers = cpu.registers;
    thread.thread_pointer = saved->thread_pointer ? saved->thread_pointer : cpu.thread_pointer;
    if (cpu.syscall.number != NO_SYSCALL && was_interrupted(cpu.syscall_result)) {
        thread.state = THREAD_SLEEPING;
        thread.syscall = cpu.syscall;
        resolve_restart(target, thread.tid, &thread.syscall);
    }
    return thread;
}

void capture_from_core(const struct target *target, struct snapshot *snapshot,
                       struct warnings *warnings)
{
    const struct core *core = target->core;
    VECTOR_EACH (saved, &core->notes.threads)
        vector_push(&snapshot->threads, thread_from_core(target, saved));
    snapshot_sort_threads(snapshot, target->identity.pid);
    VECTOR_EACH (span, &core->all.spans)
        copied_bytes_add(&snapshot->bytes, *span);
    copied_bytes_seal(&snapshot->bytes);
    VECTOR_EACH (mapping, &core->maps.list)
        vector_push(&snapshot->maps.list, *mapping);
    snapshot->time = core->time;
    snapshot->runtimes_copied = true;
    warnings_add_all(warnings, &core->warnings);
}
