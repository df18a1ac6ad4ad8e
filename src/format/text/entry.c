#include "format/text/entry.h"

#include "report/describe.h"
#include "report/group/ranges.h"
#include "report/intern.h"
#include "runtimes/known_names.h"

#include <assert.h>

#define MAX_NAMES 6
#define MAX_THREAD_RANGES 64
#define MAX_FIBER_RANGES 4
#define MAX_WAITS 8
#define MAX_COMMANDS 3
#define MAX_WAITS_ACROSS_PROCESSES 3

/* Which half of an entry's tasks is being described. */
enum side { THREADS, FIBERS };

void entry_add_task(struct entry *entry, const struct report_process *process, bool is_fiber,
                    size_t index)
{
    const struct report_thread *thread = is_fiber ? NULL : &process->threads.items[index];
    int fiber = thread ? thread->fiber : (int)index;
    vector_push(&entry->tasks,
                (struct entry_task){process, thread,
                                    fiber == NO_FIBER ? NULL : &process->fibers.items[fiber]});
}

/* Then IDs would mean nothing. */
static bool spans_processes(const struct entry *entry)
{
    return entry->tasks.items->process != vector_last(&entry->tasks)->process;
}

static const struct wait *wait_of(const struct entry_task *task, enum side side)
{
    return side == THREADS ? task->thread->wait : task->fiber->wait;
}

static void describe_ids(struct text *text, const struct entry *entry, enum side side)
{
    struct arena arena = {0};
    struct name_set ids = {0};
    VECTOR_EACH (task, &entry->tasks) {
        if (side == THREADS)
            name_set_add(&ids, arena_printf(&arena, "%d", task->thread->tid));
        else if (task->fiber->id[strspn(task->fiber->id, "0123456789")])
            name_set_add_whole(&ids, task->fiber->id);
        else
            name_set_add(&ids, task->fiber->id);
    }
    name_set_describe(&ids, text, "", side == THREADS ? MAX_THREAD_RANGES : MAX_FIBER_RANGES);
    name_set_free(&ids);
    arena_free(&arena);
}

static void describe_names(struct text *text, const struct entry *entry, enum side side)
{
    struct name_set names = {0};
    VECTOR_EACH (task, &entry->tasks)
        name_set_add(&names, side == THREADS ? thread_name(task->thread) : task->fiber->name);
    if (names.names.count)
        text_add_char(text, ' ');
    name_set_describe(&names, text, "\"", MAX_NAMES);
    name_set_free(&names);
}

/* `Thread 4243 "ingest"` or `64 threads "worker" (4245-4308)`. */
static void describe_tasks(struct text *text, const struct entry *entry, enum side side)
{
    const struct entry_task *first = entry->tasks.items;
    size_t count = entry->tasks.count;
    if (count == 1) {
        if (side == THREADS)
            text_printf(text, "Thread %d", first->thread->tid);
        else
            describe_fiber_id(text, first->fiber, !first->thread);
        if (side == THREADS && first->thread->inner_tid)
            text_printf(text, " (%d inside)", first->thread->inner_tid);
    } else {
        describe_fibers(text, count,
                        side == THREADS ? "thread" : fiber_noun(first->fiber->runtime));
    }
    describe_names(text, entry, side);
    if (count > 1 && !spans_processes(entry)) {
        text_add(text, " (");
        describe_ids(text, entry, side);
        text_add_char(text, ')');
    }
}

/* The tasks of an entry that wait for the very same thing. */
struct shared_wait {
    char *words;
    size_t order; /* in which the classes were met */
    struct entry members;
};

struct shared_waits {
    VECTOR(struct shared_wait) list;
};

static int compare_shared_waits(const void *left_item, const void *right_item)
{
    const struct shared_wait *left = left_item, *right = right_item;
    int order = compare_u64(right->members.tasks.count, left->members.tasks.count);
    return order ? order : compare_u64(left->order, right->order);
}

static void classify_waits(const struct entry *entry, enum side side, struct shared_waits *classes)
{
    struct intern_table distinct = {0};
    AUTO_TEXT struct text words = {0};
    VECTOR_EACH (task, &entry->tasks) {
        if (!wait_of(task, side))
            continue;
        text_truncate(&words, 0);
        describe_wait(&words, task->process, wait_of(task, side));
        size_t index = intern(&distinct, text_string(&words));
        if (index >= classes->list.count)
            vector_push(&classes->list, (struct shared_wait){xstrdup(text_string(&words)), index});
        vector_push(&classes->list.items[index].members.tasks, *task);
    }
    intern_table_free(&distinct);
    vector_sort(&classes->list, compare_shared_waits);
}

static void shared_waits_free(struct shared_waits *classes)
{
    VECTOR_EACH (class, &classes->list) {
        free(class->words);
        vector_free(&class->members.tasks);
    }
    vector_free(&classes->list);
}

static void print_shared_waits(struct printer *printer, const struct entry *entry, enum side side,
                               const struct shared_waits *classes)
{
    AUTO_TEXT struct text line = {0};
    size_t shown =
        MIN(classes->list.count, spans_processes(entry) ? MAX_WAITS_ACROSS_PROCESSES : MAX_WAITS);
    for (size_t i = 0; i < shown; i++) {
        const struct shared_wait *class = &classes->list.items[i];
        text_truncate(&line, 0);
        if (spans_processes(entry))
            text_printf(&line, "%zu of them", class->members.tasks.count);
        else
            describe_ids(&line, &class->members, side);
        text_printf(&line, ": %s", class->words);
        print_line(printer, STYLE_PLAIN, line.bytes, entry->indent + 2);
    }
    if (shown < classes->list.count) {
        text_truncate(&line, 0);
        text_add(&line, "… and ");
        describe_count(&line, classes->list.count - shown, "other wait", "other waits");
        text_add(&line, " (--no-group shows all)");
        print_line(printer, STYLE_FAINT, line.bytes, entry->indent + 2);
    }
}

/* `wait` is the one that all share, or NULL. */
static void describe_state(struct text *text, const struct entry *entry, enum side side,
                           const char *wait)
{
    const struct entry_task *first = entry->tasks.items;
    const char *state = side == THREADS ? thread_state_words(first->thread)
                                        : fiber_state_names[first->fiber->state];
    bool implied = side == THREADS && first->thread->state == THREAD_SLEEPING;
    if (wait && implied)
        text_add(text, wait);
    else
        text_printf(text, "%s%s%s", state, wait ? ", " : "", wait ? wait : "");
    if (side == THREADS && first->thread->global_lock)
        text_printf(text, ", holding the %s", first->thread->global_lock);
    if (side == FIBERS && entry->mark_uncertain && !first->fiber->certain)
        text_add(text, " (uncertain)");
}

static int64_t least_sleep(const struct entry *entry, enum side side)
{
    int64_t least = INT64_MAX;
    VECTOR_EACH (task, &entry->tasks)
        least =
            MIN(least, side == FIBERS ? fiber_waited(task->fiber) : thread_waited(task->thread));
    return least;
}

static void print_commands(struct printer *printer, const struct entry *entry, size_t indent)
{
    struct intern_table commands = {0};
    AUTO_TEXT struct text key = {0};
    VECTOR_EACH (task, &entry->tasks) {
        if (task != entry->tasks.items && task->process == task[-1].process)
            continue;
        text_truncate(&key, 0);
        describe_command(&key, task->process, KIB);
        size_t known = commands.strings.count;
        if (intern(&commands, text_string(&key)) == known && known < MAX_COMMANDS)
            print_command(printer, task->process, indent);
    }
    if (commands.strings.count > MAX_COMMANDS) {
        AUTO_FREE(char)
        line = xasprintf("… and %zu other commands", commands.strings.count - MAX_COMMANDS);
        print_line(printer, STYLE_FAINT, line, indent);
    }
    intern_table_free(&commands);
}

/* Who the tasks are and what they do, then their waits one by one if those differ. */
static void print_heading(struct printer *printer, const struct entry *entry, enum side side)
{
    bool on_threads = side == FIBERS && entry->tasks.items->thread;
    size_t indent = entry->indent + (on_threads ? 2 : 0);
    AUTO_TEXT struct text heading = {0};
    text_add(&heading, on_threads ? "on " : "");
    describe_tasks(&heading, entry, side);
    if (entry->whereabouts && !on_threads)
        text_printf(&heading, " in %s", entry->whereabouts);
    text_add(&heading, ": ");

    struct shared_waits classes = {0};
    classify_waits(entry, side, &classes);
    bool shared =
        classes.list.count == 1 && classes.list.items->members.tasks.count == entry->tasks.count;
    describe_state(&heading, entry, side, shared ? classes.list.items->words : NULL);
    describe_sleep(&heading, least_sleep(entry, side));
    print_line(printer, on_threads ? STYLE_PLAIN : STYLE_HEADING, heading.bytes, indent);
    if (!shared)
        print_shared_waits(printer, entry, side, &classes);
    shared_waits_free(&classes);
}

static void print_fiber_origin(struct printer *printer, const struct task *fiber, size_t indent)
{
    AUTO_TEXT struct text line = {0};
    const struct source_place *creator = &fiber->created_by;
    if (fiber->entry && fiber->stack == NO_STACK)
        text_printf(&line, "starts in %s", fiber->entry);
    if (creator->function)
        text_printf(&line, "%screated by %s", line.length ? ", " : "", creator->function);
    if (creator->function && creator->file) {
        text_add(&line, " (");
        describe_line(&line, creator->file, creator->line);
        text_add_char(&line, ')');
    }
    if (line.length)
        print_line(printer, STYLE_PLAIN, line.bytes, indent);
}

static void print_kernel_stack(struct printer *printer, const char *functions, size_t indent)
{
    AUTO_TEXT struct text line = {0};
    text_add(&line, "in the kernel:");
    const char *separator = " ";
    for (size_t length; *(functions += strspn(functions, "\n")); functions += length) {
        length = strcspn(functions, "\n");
        text_printf(&line, "%s%.*s", separator, (int)length, functions);
        separator = " ← ";
    }
    print_line(printer, STYLE_PLAIN, line.bytes, indent);
}

static void print_task_stack(struct printer *printer, const struct entry_task *task, size_t indent)
{
    assert(task->thread || task->fiber);
    int stack = task->thread ? task->thread->stack : task->fiber->stack;
    const char *why = task->thread ? task->thread->why : task->fiber->why;
    if (stack != NO_STACK) {
        print_stack(printer, task->process, report_stack_at(task->process, stack),
                    task->thread ? task->thread->args : task->fiber->args, indent);
        return;
    }
    AUTO_FREE(char) line = xasprintf("no stack: %s", why ? why : "the report does not say why");
    print_line(printer, STYLE_PLAIN, line, indent);
}

void print_entry(struct printer *printer, const struct entry *entry)
{
    const struct entry_task *first = entry->tasks.items;
    const struct report_thread *thread = first->thread;
    size_t indent = entry->indent + 2;
    if (thread)
        print_heading(printer, entry, THREADS);
    if (first->fiber)
        print_heading(printer, entry, FIBERS);
    if (entry->whereabouts)
        print_commands(printer, entry, indent);
    if (thread && thread_has_moved(thread) && thread->read == READ_UNKNOWN)
        print_line(printer, STYLE_ALERT,
                   "moved while being read, so this stack may be wrong (--stop all prevents that)",
                   indent);
    else if (thread && thread_has_moved(thread))
        print_line(printer, STYLE_FAINT, "ran during the dump, and was read after the others",
                   indent);
    if (thread && thread->kernel_stack && *thread->kernel_stack)
        print_kernel_stack(printer, thread->kernel_stack, indent);
    print_task_stack(printer, first, indent);
    if (first->fiber)
        print_fiber_origin(printer, first->fiber, indent);
    if (thread && thread->own_stack != NO_STACK) {
        print_line(printer, STYLE_PLAIN, "switched away from the thread's own stack:", indent);
        print_stack(printer, first->process, report_stack_at(first->process, thread->own_stack),
                    (struct arguments){0}, indent);
    }
    text_add_char(printer->out, '\n');
}
