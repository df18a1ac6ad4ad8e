#include "cli/watch/watch.h"

#include "base/clock.h"
#include "base/guard.h"
#include "cli/footprint.h"
#include "cli/lasting.h"
#include "cli/messages.h"
#include "cli/startup.h"
#include "cli/watch/watched.h"
#include "diagnose/progress/progress.h"

#include <errno.h>

/* A process cannot be read for a while before it is known to have ended. */
#define TIME_TO_END (500 * MILLISECOND)

/* What a worker must know of those before it. */
struct tally {
    size_t taken;
    size_t written;
    size_t lost;
    int status;
    int64_t start, due;
    struct heartbeat heartbeat;
    bool owes_stall; /* its dump has not been made */
};

struct watch {
    struct watch_settings *settings;
    struct watched watched;
    struct dumper *dumper;
    struct progress *progress;
    struct tally *tally;
    bool finished;
    char *last_complaint; /* so that a full disk does not fill the log too */
};

/* Frees the error. */
static void lose_dump(struct watch *watch, struct error *error)
{
    if (!same_string(error->message, watch->last_complaint))
        print_message("%s", error->message);
    free(watch->last_complaint);
    watch->last_complaint = xstrdup(error->message);
    watch->tally->lost++;
    if (error->os_code == EPIPE || error->os_code == EBADF) {
        watch->finished = true;
        watch->tally->status = EXIT_NO_REPORT;
    }
    error_free(error);
}

static struct error *write_report(struct watch *watch, struct report *report)
{
    struct watch_settings *settings = watch->settings;
    const struct view *view = &settings->view;
    AUTO_TEXT struct text out = {0};
    if (watch->tally->written && !settings->archive.path && !view->output &&
        view->format == &formats[0])
        text_add_char(&out, '\n');
    view_render(view, report, &out);
    return settings->archive.path ? archive_add(&settings->archive, &out) : view_write(view, &out);
}

static void deliver(struct watch *watch, struct report *report)
{
    const struct view *view = &watch->settings->view;
    struct error *error = view_check_threads(view, report);
    if (error) {
        // The threads that were asked for have ended, or never were.
        watch->finished = true;
        if (watch->tally->taken > 1)
            error_free(error);
        else
            watch->tally->status = fail(error);
        return;
    }
    int status = view_status(view, report);
    if (status == EXIT_INCOMPLETE && watched_wait(&watch->watched, 0))
        status = EXIT_COMPLETE;
    watch->tally->status = MAX(watch->tally->status, status);
    watch->finished = status == EXIT_HANG_FOUND;

    if ((error = write_report(watch, report))) {
        lose_dump(watch, error);
        return;
    }
    view_print_gaps(view, report);
    watch->tally->written++;
    free(watch->last_complaint);
    watch->last_complaint = NULL;
}

/* One dump cannot tell stuck from slow, and a stall may have no second. */
static void take_dump(struct watch *watch, const char *stall)
{
    struct dump_settings *settings = &watch->settings->dump;
    struct report report = {0};
    watched_pids(&watch->watched, &settings->pids);
    settings->options.is_hung = stall;
    struct error *error =
        stall ? dump_repeatedly(watch->dumper, settings, watch->progress, 0, &report)
              : dump_with_backstop(watch->dumper, settings, &report);
    footprint_relax();
    if (!error && !stall)
        progress_add(watch->progress, &report);
    report.trigger = stall ? stall : "interval";
    size_t written = watch->tally->written;
    watch->tally->taken++;
    if (error && error->kind == ERROR_GONE && !watch->watched.processes.count)
        watch->finished = true;
    if (error && !watch->finished && !watched_wait(&watch->watched, clock_now() + TIME_TO_END))
        lose_dump(watch, error);
    else if (error)
        error_free(error);
    else if (!watched_is_mistaken(&watch->watched, &report))
        deliver(watch, &report);
    if (stall && watch->tally->written > written && watch->settings->archive.path)
        print_message("the dump is in %s/%s", watch->settings->archive.path,
                      watch->settings->archive.newest);
    report_free(&report);
    dumper_forget_pauses(watch->dumper);
    watch->finished |= watch->tally->taken == watch->settings->count;
}

/* Returns the report's trigger, which the caller frees. */
static char *announce_stall(const struct heartbeat *heartbeat)
{
    AUTO_TEXT struct text age = {0};
    text_add_duration(&age, clock_now() - heartbeat->last_beat);
    print_message("%s has not %s for %s", heartbeat->path,
                  heartbeat->seen.st_nlink ? "changed" : "appeared", age.bytes);
    return xasprintf("heartbeat stalled for %s", age.bytes);
}

/* Processes that are chosen by name come and go, so only a dump that finds none ends the watch. */
static bool goes_on(const struct watch *watch)
{
    return !watch->finished &&
           (watch->watched.processes.count || watch->settings->dump.selectors.count);
}

/* Dumps are due at whole intervals from the start. One that is missed is not made up for. */
static int64_t next_due(int64_t start, int64_t interval)
{
    return start + ((clock_now() - start) / interval + 1) * interval;
}

static void keep_watch(struct watch *watch)
{
    struct tally *tally = watch->tally;
    struct heartbeat *heartbeat = &tally->heartbeat;
    int64_t interval = watch->settings->interval;
    while (goes_on(watch)) {
        tally->owes_stall |= heartbeat->path && heartbeat_has_stalled(heartbeat);
        AUTO_FREE(char) stall = tally->owes_stall ? announce_stall(heartbeat) : NULL;
        if (stall || deadline_passed(tally->due)) {
            take_dump(watch, stall);
            tally->owes_stall = false;
            tally->due = interval ? next_due(tally->start, interval) : NO_DEADLINE;
        }
        int64_t next_look = heartbeat->path ? heartbeat_next_look(heartbeat) : NO_DEADLINE;
        if (goes_on(watch))
            watched_wait(&watch->watched, MIN(tally->due, next_look));
    }
}

static int final_status(const struct watch *watch)
{
    if (!watch->tally->lost || watch->tally->status > EXIT_INCOMPLETE)
        return watch->tally->status;
    print_message("%zu of %zu dumps were lost", watch->tally->lost, watch->tally->taken);
    return watch->tally->written ? EXIT_INCOMPLETE : EXIT_NO_REPORT;
}

/* False, with a message, if there is nothing to watch or nowhere to write. */
static bool prepare(struct watch *watch)
{
    struct watch_settings *settings = watch->settings;
    VECTOR_EACH (id, &settings->dump.pids.ids) {
        struct error *error = watched_add(&watch->watched, *id);
        if (error) {
            fail(error);
            watch->tally->status = EXIT_INCOMPLETE;
        }
    }
    AUTO_OWNER(struct tids, list) selected = {0};
    struct watched_process group = {.start_time = clock_read(CLOCK_REALTIME)};
    VECTOR_EACH (selector, &settings->dump.selectors) {
        struct error *error = select_processes(*selector, &selected);
        if (error)
            fail(error);
        group.tag = (uint32_t)hash_string(group.tag, selector->value);
    }
    if (!watch->watched.processes.count && !selected.list.items)
        return false;
    group.pid = selected.list.items ? selected.list.items[0] : 0;
    const struct watched_process *first =
        watch->watched.processes.count ? watch->watched.processes.items : &group;
    if (settings->heartbeat.path)
        heartbeat_start(&settings->heartbeat, first->start_time);
    watch->tally->heartbeat = settings->heartbeat;
    watch->tally->start = clock_now();
    watch->tally->due = settings->interval ? watch->tally->start : NO_DEADLINE;
    // The worker stays, and with it the symbol tables that it has read.
    continue_in_worker();
    struct error *error = settings->archive.path
                              ? archive_open(&settings->archive, first->pid, first->tag)
                              : view_check_output(&settings->view);
    if (error)
        fail(error);
    return !error;
}

int watch_run(struct watch_settings *settings)
{
    struct watch watch = {
        .settings = settings,
        .dumper = dumper_new(&settings->dump.options),
        .progress = progress_new(&settings->view.rules),
        .tally = guard_lasting_memory(sizeof(struct tally)),
    };
    int status = EXIT_NO_REPORT;
    if (prepare(&watch)) {
        keep_watch(&watch);
        status = final_status(&watch);
    }
    archive_close(&settings->archive);
    free(watch.last_complaint);
    progress_free(watch.progress);
    dumper_free(watch.dumper);
    watched_free(&watch.watched);
    return status;
}
