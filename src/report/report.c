#include "report/report.h"

#include "base/text.h"

const char *const thread_state_names[] = {
    [THREAD_RUNNING] = "running",
    [THREAD_SLEEPING] = "sleeping",
    [THREAD_UNINTERRUPTIBLE] = "uninterruptible",
    [THREAD_STOPPED] = "stopped",
    [THREAD_FROZEN] = "frozen",
    [THREAD_ZOMBIE] = "zombie",
    [THREAD_STATE_UNKNOWN] = "unknown",
    NULL,
};

const char *const thread_read_names[] = {
    [READ_IN_PLACE] = "in_place",
    [READ_SAMPLED] = "sampled",
    [READ_STOPPED] = "stopped",
    [READ_UNKNOWN] = NULL,
};

const char *const fiber_state_names[] = {
    [FIBER_RUNNING] = "running",
    [FIBER_RUNNABLE] = "runnable",
    [FIBER_PARKED] = "parked",
    [FIBER_NEW] = "new",
    [FIBER_DONE] = "done",
    [FIBER_FAILED] = "failed",
    [FIBER_STATE_UNKNOWN] = "unknown",
    NULL,
};

const char *const stack_end_names[] = {
    [END_OUTERMOST] = "outermost",
    [END_NO_RULE] = "no_rule",
    [END_UNREADABLE] = "unreadable",
    [END_LOOP] = "loop",
    [END_FRAME_LIMIT] = "frame_limit",
    [END_NO_REGISTERS] = "no_registers",
    [END_DEADLINE] = "deadline",
    [END_UNCERTAIN] = "uncertain",
    [END_OUTER_ONLY] = "outer_only",
    [END_UNKNOWN] = "unknown",
    NULL,
};

const char *const frame_via_names[] = {
    [VIA_REGISTERS] = "registers",         [VIA_CFI] = "cfi",
    [VIA_FRAME_POINTER] = "frame_pointer", [VIA_RUNTIME] = "runtime",
    [VIA_INFERRED] = "inferred",           NULL,
};

struct frame_names report_frame_names(const struct report_process *process,
                                      const struct report_frame *frame)
{
    return (struct frame_names){
        frame->function, frame->file, frame->origin, frame->assembly,
        frame->module == NO_MODULE ? NULL : process->modules.items[frame->module].path};
}

bool report_is_complete(const struct report *report)
{
    VECTOR_EACH (process, &report->processes)
        if (warnings_incomplete(&process->warnings))
            return false;
    return !warnings_incomplete(&report->warnings);
}

const char *report_tool(const struct report *report)
{
    return report->tool ? report->tool : "stackdump " STACKDUMP_VERSION;
}

bool report_frames_equal(const struct report_frame *left, const struct report_frame *right)
{
    return left->pc == right->pc && left->offset == right->offset &&
           left->module == right->module && left->line == right->line &&
           left->column == right->column && left->via == right->via &&
           left->inlined == right->inlined && left->exact_pc == right->exact_pc &&
           left->signal_frame == right->signal_frame && left->plumbing == right->plumbing &&
           same_string(left->function, right->function) &&
           same_string(left->symbol, right->symbol) && same_string(left->file, right->file) &&
           same_string(left->origin, right->origin) && same_string(left->assembly, right->assembly);
}

void report_process_free(struct report_process *process)
{
    VECTOR_EACH (stack, &process->stacks)
        vector_free(&stack->frames);
    vector_free(&process->stacks);
    vector_free(&process->command);
    vector_free(&process->threads);
    vector_free(&process->fibers);
    vector_free(&process->modules);
    warnings_free(&process->warnings);
}

void report_free(struct report *report)
{
    VECTOR_EACH (process, &report->processes)
        report_process_free(process);
    vector_free(&report->processes);
    vector_free(&report->findings);
    warnings_free(&report->warnings);
    arena_free(&report->arena);
    *report = (struct report){0};
}
