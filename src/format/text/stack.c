/* A stack as a table: number, function, source line, module. */
#include "format/text/parts.h"
#include "modules/libc.h"
#include "report/describe.h"
#include "report/fold.h"
#include "report/frame_roles.h"
#include "report/short_name.h"

#include <inttypes.h>
#include <stdio.h>

#define GAP 2
/* Where the columns stand unless a stack needs otherwise, so that most stacks line up. */
#define USUAL_FUNCTION_WIDTH 40
#define USUAL_LINE_WIDTH 26
#define MAX_LINE_WIDTH 32
#define MAX_HOME_WIDTH 28
#define FOLDED_AWAY UINT32_MAX

struct table {
    struct printer *printer;
    const struct report_process *process;
    size_t indent;
    size_t function_column, line_column, home_column;
    struct text function, line; /* of the frame at hand */
    uint32_t *folded;           /* for each frame: FOLDED_AWAY, or how many others it stands for */
};

static const char *frame_mark(const struct report_frame *frame)
{
    if (frame->inlined)
        return " (inlined)";
    if (frame->signal_frame)
        return " (signal handler called)";
    if (frame->via == VIA_INFERRED)
        return " (inferred)";
    return frame->via == VIA_FRAME_POINTER ? " (by frame pointer)" : "";
}

static bool can_fold(bool has_more_to_see, const struct report_frame *frame)
{
    // Where there is nothing else, the runtime's frames are all that there is to see.
    return frame->role >= (has_more_to_see ? FRAME_RUNTIME : FRAME_LIBC) && !frame->signal_frame &&
           !frame->omitted && !frame_is_script(frame);
}

/*
 * A run is shown by the frame that the program called, or at the base by the one that called it.
 * Next to a script it is the interpreter, and only what that is doing at the top is of interest.
 * Returns the frame count where none is to be shown.
 */
static size_t choose_shown(const struct report_stack *stack, const uint32_t *folded, size_t first,
                           size_t end)
{
    const struct report_frame *frames = stack->frames.items;
    size_t count = stack->frames.count, shown = count;
    bool is_called_by_script = end < count && frame_is_script(&frames[end]);
    if (first && (is_called_by_script || frame_is_script(&frames[first - 1])))
        return count;
    for (size_t at = first; at < end; at++) {
        if (!folded[at])
            continue;
        if (!is_called_by_script)
            shown = shown == count || end < count ? at : shown;
        else if (frames[at].role != FRAME_LIBC)
            return frames[at].function || shown == count ? at : shown;
        else
            shown = at;
    }
    return shown;
}

static uint32_t *fold_runs(const struct report_stack *stack)
{
    const struct report_frame *frames = stack->frames.items;
    size_t count = stack->frames.count, repeat_end = 0;
    uint32_t *folded = xcalloc(count + 1, sizeof(*folded));
    bool has_more_to_see = stack->has_own_frames || stack_has_script(stack);
    for (size_t first = 0, end; first < count; first = end) {
        repeat_end = frames[first].repeat_frames ? first + frames[first].repeat_frames : repeat_end;
        size_t members = 0;
        for (end = first; end < count && can_fold(has_more_to_see, &frames[end]) &&
                          (end == first || (!frames[end].repeat_frames && end != repeat_end));
             end++) {
            if (frame_is_hidden(stack, &frames[end]))
                continue;
            folded[end] = FOLDED_AWAY;
            members++;
        }
        size_t shown = choose_shown(stack, folded, first, end);
        if (shown < count)
            folded[shown] = (uint32_t)members - 1;
        end = MAX(end, first + 1);
    }
    return folded;
}

/* glibc's debug information has its internal aliases, such as ___pthread_mutex_lock. */
static void describe_libc_function(struct text *text, const struct report_frame *frame)
{
    const char *symbol = frame->symbol ?: frame->function;
    AUTO_FREE(char) name = xasprintf("%.*s", (int)strcspn(symbol, "@."), symbol);
    bool is_internal =
        *name == '_' &&
        string_matches(name, LIST("__libc_start*", "__restore_rt", "_start", "_exit", "_dl_*",
                                  "__cxa_*", "__clone*", "_int_*", "*lll_*", "__*_chk"));
    const char *shown = is_internal ? name : libc_public_name(name);
    for (const char *const *prefix = LIST("IO_", "new_"); !is_internal && *name == '_' && *prefix;
         prefix++)
        shown += starts_with(shown, *prefix) ? strlen(*prefix) : 0;
    text_add(text, shown);
}

static void describe_frame(struct table *table, const struct report_frame *frame)
{
    text_truncate(&table->function, 0);
    text_truncate(&table->line, 0);
    const char *module =
        frame->module == NO_MODULE ? NULL : table->process->modules.items[frame->module].path;
    if (frame->function && !table->printer->all_frames && is_libc_file(module))
        describe_libc_function(&table->function, frame);
    else
        describe_function(&table->function, table->process, frame);
    describe_line(&table->line, frame->file, frame->line);
}

static void place_columns(struct table *table, const struct report_stack *stack)
{
    size_t function = USUAL_FUNCTION_WIDTH, line = 0, home = 0;
    VECTOR_EACH (frame, &stack->frames) {
        if (frame_is_hidden(stack, frame) ||
            table->folded[frame - stack->frames.items] == FOLDED_AWAY)
            continue;
        describe_frame(table, frame);
        size_t named = printed_width(text_string(&table->function)) + strlen(frame_mark(frame));
        function = MAX(function, named);
        size_t width = printed_width(text_string(&table->line));
        line = MAX(line, MIN(width, MAX_LINE_WIDTH));
        width = printed_width(frame_home(table->process, frame));
        home = MAX(home, MIN(width, MAX_HOME_WIDTH));
    }
    size_t digits = snprintf(NULL, 0, "%" PRIu64, MAX(stack_depth(stack), 11) - 1);
    table->function_column = table->indent + 1 + digits + 1;
    size_t last_home_column = TEXT_COLUMNS - home;
    table->line_column =
        MIN(table->function_column + function + GAP, last_home_column - (line ? line + GAP : 0));
    table->home_column =
        MIN(table->line_column + MAX(line, USUAL_LINE_WIDTH) + GAP, last_home_column);
}

/* Prints a cell in its column, or just after an overlong one, or else on a new line. */
static size_t print_cell(struct table *table, size_t at, size_t column, enum style style,
                         const char *string, size_t width_to_end)
{
    if (!*string)
        return at;
    if (at + GAP + width_to_end > TEXT_COLUMNS) {
        text_add_char(table->printer->out, '\n');
        at = 0;
    }
    column = MIN(column, TEXT_COLUMNS - MIN(width_to_end, TEXT_COLUMNS));
    column = MAX(column, at + GAP);
    print_spaces(table->printer, column - at);
    return column + print_styled(table->printer, style, string);
}

static void print_frame(struct table *table, const struct report_frame *frame, uint64_t number,
                        uint32_t folded)
{
    struct printer *printer = table->printer;
    describe_frame(table, frame);
    char more[32];
    snprintf(more, sizeof(more), " (+%" PRIu32 " folded)", folded);
    const char *mark = folded ? more : frame_mark(frame), *line = text_string(&table->line);
    const char *home = frame_home(table->process, frame);
    size_t home_width = printed_width(home);
    size_t rest = printed_width(line) + (*line && *home ? GAP : 0) + home_width;
    size_t taken = table->function_column + strlen(mark) + GAP + rest;
    shorten_name(&table->function, TEXT_COLUMNS - MIN(taken, TEXT_COLUMNS));

    char label[24];
    snprintf(label, sizeof(label), "#%" PRIu64, number);
    print_spaces(printer, table->indent);
    size_t at = table->indent + print_styled(printer, STYLE_FAINT, label);
    print_spaces(printer, table->function_column - MIN(at, table->function_column));
    at = table->function_column;
    at += print_styled(printer, frame->function ? STYLE_FUNCTION : STYLE_PLAIN,
                       text_string(&table->function));
    at += print_styled(printer, STYLE_FAINT, mark);
    at = print_cell(table, at, table->line_column, STYLE_PLACE, line, rest);
    print_cell(table, at, table->home_column, STYLE_FAINT, home, home_width);
    text_add_char(printer->out, '\n');
}

static void print_arguments(struct table *table, struct arguments *rest, uint64_t number)
{
    text_truncate(&table->line, 0);
    describe_arguments(&table->line, rest, number);
    if (table->line.length)
        print_line(table->printer, STYLE_PLAIN, table->line.bytes, table->function_column + GAP);
}

/* `next` is the number after the first round. */
static void print_repeat(struct table *table, const struct report_frame *first, uint64_t next)
{
    AUTO_TEXT struct text note = {0};
    if (first->repeat_frames == 1)
        text_printf(&note, "↳ frame %" PRIu64 " repeats ", next - 1);
    else
        text_printf(&note, "↳ frames %" PRIu64 "-%" PRIu64 " repeat ", next - first->repeat_frames,
                    next - 1);
    describe_count(&note, first->repeat_times, "time", "times");
    print_line(table->printer, STYLE_HEADING, note.bytes, table->function_column);
}

static void print_left_out(struct table *table, uint64_t count, const char *singular,
                           const char *plural)
{
    if (!count)
        return;
    AUTO_TEXT struct text note = {0};
    text_add(&note, "… ");
    describe_count(&note, count, singular, plural);
    print_line(table->printer, STYLE_FAINT, note.bytes, table->function_column);
}

void print_stack(struct printer *printer, const struct report_process *process,
                 const struct report_stack *stack, struct arguments args, size_t indent)
{
    struct table table = {.printer = printer, .process = process, .indent = indent};
    AUTO_FREE(uint32_t)
    folded = table.folded =
        printer->all_frames ? xcalloc(stack->frames.count + 1, sizeof(*folded)) : fold_runs(stack);
    place_columns(&table, stack);
    const struct report_frame *repeat = NULL;
    uint64_t number = 0, hidden = 0;
    VECTOR_EACH (frame, &stack->frames) {
        repeat = frame->repeat_frames ? frame : repeat;
        if (frame_is_hidden(stack, frame))
            hidden += repeat ? repeat->repeat_times : 1;
        else if (folded[frame - stack->frames.items] != FOLDED_AWAY) {
            print_frame(&table, frame, number, folded[frame - stack->frames.items]);
            print_arguments(&table, &args, number);
        }
        number++;
        if (repeat && frame == repeat + repeat->repeat_frames - 1) {
            print_repeat(&table, repeat, number);
            number += (uint64_t)repeat->repeat_frames * (repeat->repeat_times - 1);
            repeat = NULL;
        }
        print_left_out(&table, frame->omitted, "frame left out (-n 0 shows all)",
                       "frames left out (-n 0 shows all)");
        number += frame->omitted;
    }
    print_left_out(&table, hidden, "dispatch frame of the runtime is hidden",
                   "dispatch frames of the runtime are hidden");
    if (stack->end != END_OUTERMOST) {
        AUTO_FREE(char)
        note = xasprintf("The stack %s: %s.", stack_end_verb(stack->end, false),
                         stack_end_reason(stack->end));
        print_line(printer, STYLE_ALERT, note, table.function_column);
    }
    text_free(&table.function);
    text_free(&table.line);
}
