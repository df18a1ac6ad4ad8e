#include "report/describe.h"

#include "base/clock.h"
#include "report/frame_roles.h"
#include "report/short_name.h"
#include "runtimes/known_names.h"

#include <ctype.h>
#include <inttypes.h>

const char *stack_end_reason(enum stack_end end)
{
    switch (end) {
    case END_OUTERMOST:
        return "it has no more frames";
    case END_NO_RULE:
        return "nothing says how to unwind the last frame";
    case END_UNREADABLE:
        return "the caller's frame could not be read";
    case END_LOOP:
        return "the frames form a loop";
    case END_FRAME_LIMIT:
        return "there are too many frames";
    case END_NO_REGISTERS:
        return "a register that the walk needs is not known";
    case END_DEADLINE:
        return "time ran out";
    case END_UNCERTAIN:
        return "frames may be missing or guessed, for want of a file, of a runtime's records, or "
               "of a register that only --stop all reads";
    case END_OUTER_ONLY:
        return "the thread was running, and could not be caught between two calls; allow perf "
               "events (CAP_PERFMON), or use --stop all, which the process may notice";
    case END_UNKNOWN:
        break;
    }
    return "the reason is one that this version does not know";
}

const char *stack_end_verb(enum stack_end end, bool is_plural)
{
    if (end == END_UNCERTAIN)
        return is_plural ? "are uncertain" : "is uncertain";
    if (end == END_OUTER_ONLY)
        return is_plural ? "have only their outer frames" : "has only its outer frames";
    return is_plural ? "end early" : "ends early";
}

const char *module_name(const struct report_process *process, int module)
{
    const char *path = module == NO_MODULE ? NULL : process->modules.items[module].path;
    return path ? path_basename(path) : NULL;
}

void describe_function(struct text *text, const struct report_process *process,
                       const struct report_frame *frame)
{
    const char *module = module_name(process, frame->module);
    if (frame->function)
        text_add(text, frame->function);
    else if (module)
        text_printf(text, "%s+0x%" PRIx64, module, frame->offset);
    else
        text_printf(text, "0x%" PRIx64, frame->pc);
}

void describe_line(struct text *text, const char *file, unsigned line)
{
    if (file)
        text_add(text, path_basename(file));
    if (file && line)
        text_printf(text, ":%u", line);
}

const char *frame_home(const struct report_process *process, const struct report_frame *frame)
{
    const char *module = module_name(process, frame->module);
    if (frame->assembly)
        return path_basename(frame->assembly);
    if (module)
        return module;
    return frame->origin ? frame->origin : "";
}

#define MAX_HOLDERS_NAMED 4
#define CALL_COLUMNS 40

const char *process_fiber_noun(const struct report_process *process)
{
    // A runtime's fibers are listed together.
    const char *first = fiber_noun(process->fibers.count ? process->fibers.items->runtime : NULL);
    return !process->fibers.count ||
                   same_string(first, fiber_noun(vector_last(&process->fibers)->runtime))
               ? first
               : "fiber";
}

void describe_fibers(struct text *text, uint64_t count, const char *noun)
{
    describe_count(text, count, noun, noun);
    text_add(text, count == 1 ? "" : "s");
}

void describe_fiber_id(struct text *text, const struct task *fiber, bool starts_sentence)
{
    const char *noun = fiber_noun(fiber->runtime);
    text_printf(text, "%c%s %s", starts_sentence ? toupper(*noun) : *noun, noun + 1, fiber->id);
}

void holder_describe(struct text *text, const struct holder *holder,
                     const struct report_process *process)
{
    pid_t pid = process->pid;
    bool foreign = holder->pid != pid;
    if (holder->fiber)
        text_printf(text, "%s %s", process_fiber_noun(process), holder->fiber);
    else if (holder->any_thread && !foreign)
        text_add(text, "this process");
    else if (holder->any_thread || (foreign && holder->tid == holder->pid))
        text_printf(text, "process %d", holder->pid);
    else if (!holder->tid)
        text_add(text, "a thread");
    else if (foreign)
        text_printf(text, "%d of process %d", holder->tid, holder->pid);
    else
        text_printf(text, "%d", holder->tid);

    if (foreign && holder->command)
        text_printf(text, " (%s)", holder->command);
    if (holder->exited)
        text_add(text, " (exited)");
    else if (holder->stopped)
        text_add(text, " (stopped)");
    else if (holder->uninterruptible)
        text_add(text, " (uninterruptible)");
}

static const char *introduction(const struct wait *wait)
{
    if (wait->class == WAIT_PEER)
        return ", other end in ";
    if (wait->class != WAIT_LOCK)
        return ": ";
    // The kernel names those who have a file lock, and only the list may be incomplete.
    return wait_is_certain(wait) || wait->holders->any_thread ? ", held by "
                                                              : ", probably held by ";
}

void wait_describe_holders(struct text *text, const struct wait *wait,
                           const struct report_process *process)
{
    size_t named = MIN(wait->holder_count, MAX_HOLDERS_NAMED);
    for (size_t i = 0; i < named; i++) {
        if (!i && wait->relation)
            text_printf(text, ", %s ", wait->relation);
        else
            text_add(text, !i ? introduction(wait) : i + 1 == wait->holder_count ? " and " : ", ");
        holder_describe(text, &wait->holders[i], process);
    }
    if (named < wait->holder_count)
        text_printf(text, " and %zu more", wait->holder_count - named);
}

void describe_wait(struct text *text, const struct report_process *process, const struct wait *wait)
{
    if (wait->description)
        text_add(text, wait->description);
    else
        text_printf(text, "waiting for %s%s%s", wait->kind ? wait->kind : "something",
                    wait->object ? " " : "", wait->object ? wait->object : "");
    wait_describe_holders(text, wait, process);
}

void describe_count(struct text *text, uint64_t count, const char *singular, const char *plural)
{
    text_add_count(text, count);
    text_add_char(text, ' ');
    text_add(text, count == 1 ? singular : plural);
}

void describe_shown(struct text *text, size_t shown, size_t filtered_out, const char *noun)
{
    if (filtered_out) {
        text_add_count(text, shown);
        text_add(text, " of ");
    }
    describe_fibers(text, shown + filtered_out, noun);
}

void describe_process(struct text *text, const struct report_process *process)
{
    text_printf(text, "%s (pid %d)", process->name ? process->name : "process", process->pid);
    if (process->host)
        text_printf(text, " on %s", process->host);
}

void describe_time(struct text *text, int64_t time)
{
    if (!time) {
        text_add(text, "an unknown time");
        return;
    }
    time_t seconds = time / SECOND;
    struct tm parts;
    char words[40];
    gmtime_r(&seconds, &parts);
    text_add_bytes(text, words, strftime(words, sizeof(words), "%F %T UTC", &parts));
}

void describe_sleep(struct text *text, int64_t asleep)
{
    static const struct {
        int64_t seconds;
        const char *name;
    } units[] = {{86400, "d"}, {3600, "h"}, {60, "min"}, {1, "s"}};
    int64_t seconds = asleep / SECOND;
    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        if (seconds < units[i].seconds)
            continue;
        text_printf(text, ", for %" PRId64 " %s", seconds / units[i].seconds, units[i].name);
        int64_t rest =
            i + 1 < ARRAY_SIZE(units) ? seconds % units[i].seconds / units[i + 1].seconds : 0;
        if (rest)
            text_printf(text, " %" PRId64 " %s", rest, units[i + 1].name);
        return;
    }
}

void describe_command(struct text *text, const struct report_process *process, size_t limit)
{
    size_t start = text->length;
    VECTOR_EACH (word, &process->command) {
        size_t room = limit - MIN(text->length - start, limit), length = strlen(*word);
        // A title is padded with spaces.
        while (length && (*word)[length - 1] == ' ')
            length--;
        bool is_cut = length > room;
        // Not in the middle of a character.
        for (length = MIN(length, room); length && ((*word)[length] & 0xc0) == 0x80;)
            length--;
        text_printf(text, "%s%.*s%s", word == process->command.items ? "" : " ", (int)length, *word,
                    is_cut ? "…" : "");
        if (is_cut)
            return;
    }
}

void describe_stop(struct text *text, const struct report_process *process)
{
    text_add(text, "stopped");
    if (process->stop_signal)
        text_printf(text, " by %s", process->stop_signal);
    if (process->stop_terminal)
        text_printf(text, ", as a background job of %s", process->stop_terminal);
}

void describe_place(struct text *text, struct source_place place)
{
    enum { FUNCTION_COLUMNS = 60 };
    AUTO_TEXT struct text name = {0};
    const char *function = place.function ?: "an unnamed function";
    // The path of a package says less than the file that follows.
    bool has_long_path = strlen(function) > FUNCTION_COLUMNS && !strpbrk(function, "<[ ");
    text_add(&name, has_long_path ? path_basename(function) : function);
    shorten_name(&name, FUNCTION_COLUMNS);
    text_add(text, name.bytes);
    if (!place.file)
        return;
    text_add(text, " (");
    describe_line(text, place.file, place.line);
    text_add_char(text, ')');
}

void describe_library_call(struct text *text, const struct report_frame *call)
{
    AUTO_TEXT struct text name = {0};
    const char *brief =
        strpbrk(call->function, "<[") ? call->function : path_basename(call->function);
    for (const char *dot = strchr(brief, '.'); call->origin && dot && strchr(dot + 1, '.');
         dot = strchr(brief, '.'))
        brief = dot + 1;
    text_add(&name, brief);
    shorten_name(&name, CALL_COLUMNS);
    text_add(text, text_string(&name));
}

void describe_size(struct text *text, uint64_t bytes)
{
    if (bytes >= GIB)
        text_printf(text, "%.1f GiB", (double)bytes / GIB);
    else
        text_printf(text, "%.0f MiB", (double)bytes / MIB);
}

void describe_heap(struct text *text, const struct heap_use *heap)
{
    text_add(text, "its heap holds ");
    describe_size(text, heap->used);
    if (!heap->limit)
        return;
    text_add(text, " of ");
    describe_size(text, heap->limit);
}

void describe_own_place(struct text *text, const struct report_stack *stack,
                        const struct wait *wait)
{
    const struct report_frame *own = stack ? telling_frame(stack) : NULL;
    if (!own || !own->function)
        return;
    describe_place(text, (struct source_place){own->function, own->file, own->line});
    const struct report_frame *call = library_call_of(stack, own);
    if (!call)
        return;
    AUTO_TEXT struct text name = {0};
    describe_library_call(&name, call);
    const char *words = wait && wait->description ? wait->description : "";
    bool is_named =
        strstr(words, name.bytes) ||
        (call->role == FRAME_RUNTIME && string_matches(words, LIST("waiting in *", "parked in *")));
    if (!is_named)
        text_printf(text, " → %s", name.bytes);
}

bool describe_title(struct text *text, const struct report_process *process)
{
    enum { TITLE_BYTES = 60 };
    bool has_title = process->command.count == 1 && strchr(process->command.items[0], ' ');
    if (has_title)
        describe_command(text, process, TITLE_BYTES);
    return has_title;
}

void describe_arguments(struct text *text, struct arguments *rest, uint64_t frame)
{
    for (bool is_first = true; rest->count && rest->items->frame <= frame;
         rest->items++, rest->count--) {
        const struct argument *argument = rest->items;
        if (argument->frame < frame)
            continue;
        bool is_lost = same_string(argument->value, OPTIMIZED_OUT);
        text_add(text, is_first ? "" : ", ");
        text_add(text, argument->name);
        text_add_char(text, '=');
        text_add(text, is_lost ? "<" OPTIMIZED_OUT ">" : argument->value);
        is_first = false;
    }
}

const char *thread_state_words(const struct report_thread *thread)
{
    return thread->state == THREAD_RUNNING && thread->holds_up_loop && !thread->wait
               ? "running, holding up its event loop"
               : thread_state_names[thread->state];
}
