/*
 * One self-contained page. The report goes in as JSON, which page/page.js describes and shows. No
 * text from the target is ever parsed as markup.
 */
#include "base/escape.h"
#include "format/finding_classes.h"
#include "format/overview.h"
#include "format/profile_lines.h"
#include "format/views/call_tree.h"
#include "format/views/views.h"
#include "report/describe.h"
#include "report/group/gathered_warnings.h"

/* Made from page/ by the build. The data goes between the two. */
extern const char html_page_start[], html_page_end[];

struct page {
    struct text *out;
    struct process_list shown;
    struct hash_map carriers; /* pid -> the thread that stands for the process, if not its first */
    struct text words;        /* the string being put together */
    struct text inert, quoted;
};

/* Writes the words as a JSON string, and empties them. */
static void put_words(struct page *page, const char *after)
{
    text_truncate(&page->inert, 0);
    text_truncate(&page->quoted, 0);
    text_add_inert(&page->inert, text_string(&page->words));
    text_add_json(&page->quoted, text_string(&page->inert));
    // Only a "<" could end the script element.
    for (const char *at = page->quoted.bytes; *at;) {
        size_t plain = strcspn(at, "<");
        text_add_bytes(page->out, at, plain);
        if (*(at += plain)) {
            text_add(page->out, "\\u003c");
            at++;
        }
    }
    text_add(page->out, after);
    text_truncate(&page->words, 0);
}

static void put_string(struct page *page, const char *string, const char *after)
{
    text_add(&page->words, string ? string : "");
    put_words(page, after);
}

/* Each item of a list is followed by a comma, which the last must lose. */
static void end_list(struct page *page, const char *after)
{
    if (page->out->bytes[page->out->length - 1] == ',')
        text_truncate(page->out, page->out->length - 1);
    text_printf(page->out, "]%s", after);
}

/* What identifies a task in the wait graph, whichever process refers to it. */
static void put_key(struct page *page, const struct report_process *process, pid_t pid, pid_t tid,
                    const char *fiber)
{
    text_printf(&page->words, "%s/%d/", process->host ? process->host : "", pid);
    if (fiber)
        text_printf(&page->words, "fiber %s", fiber);
    else
        text_printf(&page->words, "%d", tid);
    put_words(page, ",");
}

static void put_findings(struct page *page, const struct report *report)
{
    struct finding_classes classes = {0};
    classify_findings(report, true, &classes);
    text_add(page->out, "\"findings\":[");
    VECTOR_EACH (class, &classes.list) {
        text_printf(page->out, "[%d,", class->example->certain);
        put_string(page, class->example->name, ",");
        put_string(page, class->example->summary, ",");
        put_string(page, class->context, "],");
    }
    end_list(page, ",\n");
    finding_classes_free(&classes);
}

static void put_overview(struct page *page)
{
    struct overview overview = {0};
    overview_build(&overview, &page->shown);
    text_add(page->out, "\"overview\":[");
    VECTOR_EACH (line, &overview.lines) {
        text_add_char(page->out, '[');
        put_string(page, line->who, ",");
        put_string(page, line->place, ",");
        put_string(page, line->activity, "],");
    }
    end_list(page, ",\n");
    overview_free(&overview);
}

static void put_profiles(struct page *page, const struct report *report)
{
    struct profile_lines lines = {0};
    VECTOR_EACH (process, &page->shown.list)
        describe_profile(&lines, *process, page->shown.list.count > 1);
    text_add(page->out, "\"profile\":[");
    VECTOR_EACH (line, &lines.list) {
        text_printf(page->out, "[%u,", line->depth);
        put_string(page, line->share, ",");
        put_string(page, line->words, "],");
    }
    end_list(page, ",\n\"flame\":[");
    AUTO_TEXT struct text folded = {0};
    if (lines.list.count)
        format_folded(&folded, report, &(struct format_options){.group = true});
    for (char *rest = folded.bytes, *line; (line = strsep(&rest, "\n")) && *line;)
        put_string(page, line, ",");
    end_list(page, ",\n");
    profile_lines_free(&lines);
}

static void put_causes(struct page *page, const struct report *report)
{
    AUTO_FREE(bool) is_shown = xcalloc(report->processes.count, sizeof(*is_shown));
    VECTOR_EACH (process, &page->shown.list)
        is_shown[*process - report->processes.items] = true;
    text_add(page->out, "\"causes\":[");
    VECTOR_EACH (finding, &report->findings) {
        for (size_t i = 0; i < finding->task_count; i++) {
            const struct task_ref *task = &finding->tasks[i];
            if ((size_t)task->process < report->processes.count && is_shown[task->process])
                put_key(page, &report->processes.items[task->process], task->pid, task->tid,
                        task->fiber);
        }
    }
    end_list(page, ",\n");
}

static void put_warnings(struct page *page, const struct report *report)
{
    struct warnings all = {0};
    gather_warnings(report, &all);
    text_add(page->out, "\"warnings\":[");
    VECTOR_EACH (warning, &all.list)
        put_string(page, warning->message, ",");
    end_list(page, ",\n");
    warnings_free(&all);
}

static void put_task_key(struct page *page, const struct listed_task *task)
{
    put_key(page, task->process, task->process->pid, task->thread ? task->thread->tid : 0,
            task->thread ? NULL : task->fiber->id);
}

static void put_label(struct page *page, const struct listed_task *task, const char *after)
{
    describe_task(&page->words, task);
    if (page->shown.list.count > 1) {
        text_add(&page->words, " of ");
        describe_process(&page->words, task->process);
    }
    put_words(page, after);
}

static void put_holder(struct page *page, const struct report_process *process,
                       const struct holder *holder, const struct hash_map *threads)
{
    text_add_char(page->out, '[');
    const uint64_t *next =
        holder->any_thread ? hash_map_find(&page->carriers, (uint64_t)holder->pid) : NULL;
    put_key(page, process, holder->pid, next ? (pid_t)*next : holder->tid, holder->fiber);
    bool is_ours = holder->pid == process->pid && !holder->fiber && !holder->exited;
    struct listed_task task = {process, is_ours ? hash_map_pointer(threads, holder->tid) : NULL};
    if (task.thread) {
        put_label(page, &task, ",");
        describe_activity(&page->words, &task);
    } else {
        holder_describe(&page->words, holder, process);
        put_words(page, ",");
        text_add(&page->words, holder->exited ? "has exited" : holder->stopped ? "is stopped" : "");
    }
    put_words(page, "],");
}

/* An event loop watches a pipe or a socket by which its own process wakes it. */
static bool is_own_alarm(const struct report_process *process, const struct wait *wait,
                         const struct holder *holder)
{
    return holder->any_thread && holder->pid == process->pid && same_string(wait->kind, "poll");
}

/* A request goes into a process, and comes out of the thread that has passed it on. */
static void find_carriers(struct page *page, const struct report *report)
{
    VECTOR_EACH (process, &page->shown.list)
        VECTOR_EACH (thread, &(*process)->threads)
            if (thread->wait && thread->wait->peer && thread->wait->holder_count)
                hash_map_put(&page->carriers, (uint64_t)(*process)->pid, (uint64_t)thread->tid);
    VECTOR_EACH (finding, &report->findings)
        for (size_t i = 0; finding->kind == FINDING_CHAIN && i < finding->task_count; i++)
            if (finding->tasks[i].tid)
                hash_map_put(&page->carriers, (uint64_t)finding->tasks[i].pid,
                             (uint64_t)finding->tasks[i].tid);
}

static void put_wait(struct page *page, const struct listed_task *task,
                     const struct hash_map *threads)
{
    const struct wait *wait = task->thread ? task->thread->wait : task->fiber->wait;
    size_t others = 0;
    for (size_t i = 0; wait && i < wait->holder_count; i++)
        others += !is_own_alarm(task->process, wait, &wait->holders[i]);
    if (!others)
        return;
    text_printf(page->out, "[%d,", wait_is_certain(wait));
    put_task_key(page, task);
    put_label(page, task, ",");
    put_string(page, wait->description ? wait->description : wait->kind, ",[");
    for (size_t i = 0; i < wait->holder_count; i++)
        if (!is_own_alarm(task->process, wait, &wait->holders[i]))
            put_holder(page, task->process, &wait->holders[i], threads);
    end_list(page, "],");
}

static void put_waits(struct page *page)
{
    text_add(page->out, "\"waits\":[");
    VECTOR_EACH (shown, &page->shown.list) {
        const struct report_process *process = *shown;
        struct hash_map threads = {0};
        VECTOR_EACH (thread, &process->threads)
            hash_map_put(&threads, thread->tid, (uintptr_t)thread);
        VECTOR_EACH (thread, &process->threads)
            put_wait(page, &(struct listed_task){process, thread}, &threads);
        VECTOR_EACH (fiber, &process->fibers)
            put_wait(page, &(struct listed_task){process, NULL, fiber}, &threads);
        hash_map_free(&threads);
    }
    end_list(page, ",\n");
}

static void put_node(struct page *page, const struct call_tree *tree, const struct call_node *node)
{
    text_printf(page->out, "[%zu,%d,", node->parent, node->is_remark);
    put_string(page, node->function, ",");
    describe_node_marks(&page->words, node);
    put_words(page, ",");
    describe_line(&page->words, node->file, node->line);
    put_words(page, ",");
    put_string(page, node->home, ",[");
    VECTOR_EACH (index, &node->tasks) {
        const struct listed_task *task = &tree->list.tasks.items[*index];
        put_label(page, task, ",");
        describe_activity(&page->words, task);
        put_words(page, ",");
    }
    end_list(page, "],");
}

void format_html(struct text *out, const struct report *report,
                 const struct format_options *options __attribute__((unused)))
{
    struct page page = {out};
    latest_dumps(report, &page.shown);
    text_add(out, html_page_start);
    text_add(out, "{\"title\":");
    describe_report(&page.words, report, &page.shown);
    put_words(&page, ",\n\"tool\":");
    put_string(&page, report_tool(report), ",\n");
    put_findings(&page, report);
    put_profiles(&page, report);
    put_overview(&page);
    put_causes(&page, report);
    put_warnings(&page, report);
    find_carriers(&page, report);
    put_waits(&page);
    hash_map_free(&page.carriers);

    struct call_tree tree = call_tree_build(&page.shown);
    text_add(out, "\"nodes\":[");
    VECTOR_EACH (node, &tree.nodes)
        put_node(&page, &tree, node);
    end_list(&page, "}");
    call_tree_free(&tree);

    text_add(out, html_page_end);
    vector_free(&page.shown.list);
    text_free(&page.words);
    text_free(&page.inert);
    text_free(&page.quoted);
}
