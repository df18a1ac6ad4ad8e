/* The output of gdb's `thread apply all bt`. */
#include "base/escape.h"
#include "format/views/listing.h"
#include "format/views/views.h"
#include "report/describe.h"

#include <inttypes.h>

#define MOST_UNROLLED_WITH_ARGUMENTS 1000

static void write_frame(struct text *out, const struct report_process *process,
                        const struct report_frame *frame, bool shares_address,
                        const char *arguments)
{
    if (frame->signal_frame) {
        text_add(out, "<signal handler called>\n");
        return;
    }
    // Parsers count on four fields, so a frame needs its address or its line.
    bool has_line = frame->file && frame->line;
    if (!has_line || (frame->pc && !shares_address))
        text_printf(out, "0x%0*" PRIx64 " in ", address_digits(process), frame->pc);
    text_add_inert(out, frame->function ? frame->function : "??");
    text_add(out, " (");
    text_add_inert(out, arguments);
    text_add_char(out, ')');

    const char *path =
        frame->module == NO_MODULE ? NULL : process->modules.items[frame->module].path;
    if (has_line) {
        text_add(out, " at ");
        text_add_inert(out, frame->file);
        text_printf(out, ":%u", frame->line);
    } else if (path && strstr(path_basename(path), ".so")) {
        text_add(out, " from ");
        text_add_inert(out, path);
    }
    text_add_char(out, '\n');
}

struct writing {
    bool is_filtered; /* as gstack does it */
    struct arguments args;
};

static void write_stack(struct text *out, const struct report_process *process,
                        const struct report_stack *stack, const struct unrolled_stack *unrolled,
                        void *argument)
{
    struct writing *writing = argument;
    AUTO_TEXT struct text args = {0};
    uint64_t number = 0;
    bool after_inlined = false;
    VECTOR_EACH (entry, &unrolled->frames) {
        text_printf(out, "#%-2" PRIu64 " ", number);
        text_truncate(&args, 0);
        describe_arguments(&args, &writing->args, number);
        write_frame(out, process, entry->frame, after_inlined, text_string(&args));
        after_inlined = entry->frame->inlined && !entry->left_out;
        number += 1 + entry->left_out;
    }
    if (stack->end != END_OUTERMOST && !writing->is_filtered)
        text_printf(out, "Backtrace stopped: %s\n", stack_end_reason(stack->end));
}

static void write_heading(struct text *out, const struct listed_task *task, size_t number)
{
    const char *name = task->thread ? thread_name(task->thread) : task->fiber->name;
    text_printf(out, "Thread %zu (", number);
    if (task->thread) {
        text_printf(out, task->is_own_stack ? "Own stack of %d" : "LWP %d", task->thread->tid);
    } else {
        text_add(out, "Fiber ");
        text_add_inert(out, task->fiber->id);
    }
    if (name) {
        text_add(out, " \"");
        text_add_inert(out, name);
        text_add_char(out, '"');
    }
    text_add(out, "):\n");
}

/* gdb starts with the newest thread. Returns how many numbers it used. */
static size_t write_process(struct text *out, const struct report_process *process, size_t numbered,
                            bool filtered)
{
    struct task_list list = {0};
    list_tasks(&list, process);
    struct stack_texts stacks =
        write_stacks(process, &list, write_stack, &(struct writing){filtered});
    AUTO_OWNER(struct unrolled_stack, frames) unrolled = {0};
    size_t count = list.tasks.count;
    for (size_t index = count; index-- > 0;) {
        const struct listed_task *task = &list.tasks.items[index];
        if (!filtered)
            text_add_char(out, '\n');
        if (!filtered || count > 1)
            write_heading(out, task, numbered + index + 1);
        struct writing own = {filtered, task->thread ? task->thread->args : task->fiber->args};
        if (task->stack != NO_STACK && own.args.count && !task->is_own_stack) {
            const struct report_stack *stack = report_stack_at(process, task->stack);
            unroll_stack(stack, MOST_UNROLLED_WITH_ARGUMENTS, &unrolled);
            write_stack(out, process, stack, &unrolled, &own);
        } else if (task->stack != NO_STACK) {
            text_add(out, text_string(&stacks.list.items[task->stack]));
        }
    }
    stack_texts_free(&stacks);
    vector_free(&list.tasks);
    return count;
}

void format_gdb(struct text *out, const struct report *report,
                const struct format_options *options __attribute__((unused)))
{
    size_t numbered = 0;
    VECTOR_EACH (process, &report->processes)
        numbered += write_process(out, process, numbered, false);
}

void write_gstack(struct text *out, const struct report *report)
{
    VECTOR_EACH (process, &report->processes)
        write_process(out, process, 0, true);
}
