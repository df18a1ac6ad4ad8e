/* The output of elfutils' eu-stack. Its parsers take the rest of a frame's line for its name. */
#include "base/escape.h"
#include "format/views/listing.h"
#include "format/views/views.h"
#include "symbolize/demangle.h"

#include <inttypes.h>

/* Each stack needs a TID line of its own. No thread has an ID this high. */
#define FIRST_MADE_UP_TID 5000001

struct writer {
    const struct eu_stack_options *options;
    struct arena arena;
    VECTOR(bool) reached_limit; /* for each stack of the process at hand */
    size_t next_tid;
};

/* `shown` is one of the frames that share an address, and `real` the one that is not inlined. */
static const char *frame_name(struct writer *writer, const struct report_frame *shown,
                              const struct report_frame *real)
{
    const struct eu_stack_options *options = writer->options;
    const char *symbol = real->symbol;
    bool mangled = symbol && (starts_with(symbol, "_Z") || starts_with(symbol, "_R"));
    if (options->debug_name && shown->function && (shown != real || !mangled))
        return shown->function;
    if (!symbol || (real->origin && real->function))
        return real->function;
    return mangled && !options->raw ? demangle(&writer->arena, symbol) : symbol;
}

static void write_after(struct text *out, const char *prefix, const char *string)
{
    if (string) {
        text_add(out, prefix);
        text_add_inert(out, string);
    }
}

static void write_frame(struct text *out, struct writer *writer,
                        const struct report_process *process, const struct report_frame *frame,
                        const struct report_frame *real)
{
    const struct eu_stack_options *options = writer->options;
    const struct report_module *module =
        frame->module == NO_MODULE ? NULL : &process->modules.items[frame->module];
    bool is_return_address = frame->pc && !frame->exact_pc && !frame->signal_frame;
    text_printf(out, " 0x%0*" PRIx64, address_digits(process), frame->pc);
    if (options->activation)
        text_add(out, is_return_address ? " - 1" : "    ");
    if (!options->quiet)
        write_after(out, " ", frame_name(writer, frame, real));
    if (options->module && module)
        write_after(out, " - ", module->path);
    if (options->build_id && module && module->build_id) {
        write_after(out, "\n    [", module->build_id);
        text_printf(out, "]@0x%" PRIx64 "+0x%" PRIx64, module->base,
                    frame->pc - is_return_address - module->base);
    }
    if (options->source && frame->file) {
        write_after(out, "\n    ", frame->file);
        if (frame->line)
            text_printf(out, ":%u", frame->line);
        if (frame->line && frame->column)
            text_printf(out, ":%u", frame->column);
    }
    text_add_char(out, '\n');
}

static void write_stack(struct text *out, const struct report_process *process,
                        const struct report_stack *stack __attribute__((unused)),
                        const struct unrolled_stack *unrolled, void *argument)
{
    struct writer *writer = argument;
    const struct unrolled_frame *frames = unrolled->frames.items;
    uint64_t number = 0, limit = writer->options->max_frames ?: UINT64_MAX;
    for (size_t at = 0, real = 0; at < unrolled->frames.count && number < limit; at++) {
        real = MAX(real, at);
        while (frames[real].frame->inlined && !frames[real].left_out &&
               real + 1 < unrolled->frames.count)
            real++;
        text_printf(out, "#%-2" PRIu64, number++);
        write_frame(out, writer, process, frames[at].frame, frames[real].frame);
        if (!writer->options->inlines)
            at = real;
        number += frames[at].left_out;
    }
    vector_push(&writer->reached_limit, number >= limit);
}

static void write_process(struct text *out, struct writer *writer,
                          const struct report_process *process, struct warnings *cut)
{
    struct task_list list = {0};
    list_tasks(&list, process);
    writer->reached_limit.count = 0;
    struct stack_texts stacks = write_stacks(process, &list, write_stack, writer);
    if (!writer->options->one_thread)
        text_printf(out, "PID %d - %s\n", process->pid,
                    writer->options->is_core ? "core" : "process");
    VECTOR_EACH (task, &list.tasks) {
        if (!is_real_thread(task) && (task->stack == NO_STACK || writer->options->one_thread))
            continue;
        size_t tid = is_real_thread(task) ? (size_t)task->thread->tid : writer->next_tid++;
        text_printf(out, "TID %zu:\n", tid);
        if (task->stack == NO_STACK)
            continue;
        text_add(out, text_string(&stacks.list.items[task->stack]));
        if (cut && writer->reached_limit.items[task->stack])
            warnings_add(cut, WARNING_INCOMPLETE, "frame_limit",
                         "tid %zu: shown max number of frames (%zu, use -n 0 for unlimited)", tid,
                         writer->options->max_frames);
    }
    stack_texts_free(&stacks);
    vector_free(&list.tasks);
}

void write_eu_stack(struct text *out, const struct report *report,
                    const struct eu_stack_options *options, struct warnings *cut)
{
    struct writer writer = {options, .next_tid = FIRST_MADE_UP_TID};
    VECTOR_EACH (process, &report->processes)
        write_process(out, &writer, process, cut);
    vector_free(&writer.reached_limit);
    arena_free(&writer.arena);
}

void format_eu_stack(struct text *out, const struct report *report,
                     const struct format_options *options __attribute__((unused)))
{
    write_eu_stack(out, report, &(struct eu_stack_options){0}, NULL);
}
