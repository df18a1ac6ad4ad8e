#include "report/build/build.h"

#include "report/build/gaps.h"
#include "report/build/stacks.h"
#include "report/own_code.h"
#include "report/redact/secrets.h"
#include "target/core.h"

static enum thread_read read_of(const struct thread *thread)
{
    return thread->capture == CAPTURE_IN_PLACE  ? READ_IN_PLACE
           : thread->capture == CAPTURE_SAMPLED ? READ_SAMPLED
           : thread->capture == CAPTURE_STOPPED ? READ_STOPPED
                                                : READ_UNKNOWN;
}

/* A runtime's holders are all in its own process. */
static struct wait *own_wait(const struct report_process *process, struct wait *wait)
{
    for (size_t i = 0; wait && i < wait->holder_count; i++)
        wait->holders[i].pid = process->pid;
    return wait;
}

static void add_thread(struct stack_builder *builder, const struct target *target,
                       const struct thread *thread, const struct thread_task *known)
{
    struct report_thread entry = {
        .tid = thread->tid,
        .inner_tid = target->in_pid_namespace ? thread->inner_tid : 0,
        .name = thread->name[0] ? arena_strdup(builder->arena, thread->name) : NULL,
        .runtime = known->task.runtime,
        .runtime_name = known->task.name,
        .global_lock = known->global_lock,
        .holds_up_loop = known->holds_up_loop,
        .state = thread->state,
        .read = read_of(thread),
        .ptraced = thread->capture == CAPTURE_STOPPED,
        .consistent = thread->consistent,
        .fiber = known->fiber,
        .has_asleep = thread->has_asleep,
        .asleep = thread->asleep,
        .before = thread->before,
        .after = thread->after,
        .wait = own_wait(builder->process, known->task.wait),
        .args = known->task.args,
        .kernel_stack = arena_strdup(builder->arena, thread->kernel_stack),
    };
    entry.stack = stack_builder_add(builder, known->task.stack);
    entry.own_stack = stack_builder_add(builder, known->own_stack);
    if (entry.stack == NO_STACK)
        entry.why = why_thread_has_no_stack(thread);
    vector_push(&builder->process->threads, entry);
    if (thread->tracer)
        builder->process->tracer_pid = thread->tracer;
}

static void take_fibers(struct stack_builder *builder, struct tasks *tasks)
{
    struct report_process *process = builder->process;
    memcpy(&process->fibers, &tasks->fibers, sizeof(process->fibers));
    memset(&tasks->fibers, 0, sizeof(tasks->fibers));
    VECTOR_EACH (fiber, &process->fibers) {
        fiber->stack = stack_builder_add(builder, fiber->stack);
        fiber->why = fiber->stack != NO_STACK ? NULL
                     : fiber->why             ? fiber->why
                                              : "its runtime gave none";
        own_wait(process, fiber->wait);
    }
}

static struct report_process identify(const struct report_input *input, struct arena *arena)
{
    const struct identity *identity = &input->target->identity;
    struct report_process process = {
        .host = arena_strdup(arena, identity->host),
        .pid = identity->pid,
        .inner_pid = input->target->in_pid_namespace ? identity->inner_pid : 0,
        .ppid = identity->ppid,
        .name = arena_strdup(arena, identity->name),
        .arch = input->snapshot->arch->name,
        .time = input->snapshot->time,
        .boot_id = arena_strdup(arena, identity->boot_id),
        .start_ticks = identity->start_ticks,
        .has_rank = identity->has_rank,
        .rank = identity->rank,
        .executable_deleted = input->executable && input->executable->deleted &&
                              !starts_with(input->executable->path, "/memfd:"),
        .from_core = input->target->core != NULL,
        .pause = input->snapshot->pause,
        .counts_stops = true,
        .tracer_name = arena_strdup(arena, input->snapshot->tracer_name),
    };
    const struct core_notes *notes = process.from_core ? &input->target->core->notes : NULL;
    if (notes && notes->signal) {
        process.fatal_signal = arena_printf(arena, "SIG%s", sigabbrev_np(notes->signal));
        process.fatal_tid = notes->threads.items[0].tid;
        process.has_fault_address = notes->has_fault_address;
        process.fault_address = notes->fault_address;
    }
    VECTOR_EACH (word, &identity->command)
        vector_push(&process.command, arena_strdup(arena, *word));
    if (!input->shows_secrets)
        mask_secrets(process.command.items, process.command.count, arena);
    return process;
}

void report_add_process(struct report *report, const struct report_input *input)
{
    vector_push(&report->processes, identify(input, &report->arena));
    struct report_process *process = vector_last(&report->processes);
    struct stack_builder builder = {&input->tasks->stacks, input->names, process, &report->arena};
    for (size_t i = 0; i < input->snapshot->threads.count; i++)
        add_thread(&builder, input->target, &input->snapshot->threads.items[i],
                   &input->tasks->threads.items[i]);
    take_fibers(&builder, input->tasks);
    process->main_package = input->tasks->main_package;
    process->observed = input->tasks->observed;
    process->keeper_count = input->tasks->kept_alive_by.count;
    if (process->keeper_count)
        process->kept_alive_by = arena_copy(&report->arena, input->tasks->kept_alive_by.items,
                                            process->keeper_count * sizeof(struct keeper));
    judge_stacks(process);

    warnings_add_all(&process->warnings, input->warnings);
    VECTOR_EACH (module, &builder.modules)
        warnings_add_all(&process->warnings, &(*module)->warnings);
    warn_of_gaps(process, input->snapshot);
    stack_builder_free(&builder);
}
