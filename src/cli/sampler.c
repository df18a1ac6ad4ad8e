#include "cli/sampler.h"

#include "base/clock.h"
#include "base/cpus.h"
#include "base/guard.h"
#include "cli/footprint.h"
#include "cli/messages.h"

#include <signal.h>
#include <sys/resource.h>

#define LEAST_INTERVAL (10 * MILLISECOND)
#define LONGEST_NAP (100 * MILLISECOND)
/* The time between samples is this many times what one costs. */
#define PER_HOLD 125
#define PER_CPU_TIME 3
#define PER_CPU_TIME_IF_CROWDED 20
#define PER_CPU_TIME_WITH_FIBERS 50

static volatile bool *is_interrupted; /* shared with the worker */

static void note_interrupt(int number UNUSED)
{
    *is_interrupted = true;
}

void sampler_catch_interrupt(void)
{
    is_interrupted = guard_lasting_memory(sizeof(*is_interrupted));
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
}

/* With that of the tracers. */
static int64_t cpu_time(void)
{
    struct rusage children = {0};
    getrusage(RUSAGE_CHILDREN, &children);
    return clock_read(CLOCK_PROCESS_CPUTIME_ID) +
           (children.ru_utime.tv_sec + children.ru_stime.tv_sec) * SECOND +
           (children.ru_utime.tv_usec + children.ru_stime.tv_usec) * MICROSECOND;
}

/* The mean of the holds that the later report has in addition, in the process that had it worst. */
static int64_t hold_between(const struct report *earlier, const struct report *later)
{
    int64_t longest = 0;
    for (size_t i = 0; i < MIN(earlier->processes.count, later->processes.count); i++) {
        struct pause was = earlier->processes.items[i].pause, is = later->processes.items[i].pause;
        if (earlier->processes.items[i].pid == later->processes.items[i].pid &&
            is.stops > was.stops)
            longest = MAX(longest, (is.total - was.total) / (int64_t)(is.stops - was.stops));
    }
    return longest;
}

static bool has_fibers(const struct report *report)
{
    VECTOR_EACH (process, &report->processes)
        if (process->fibers.count)
            return true;
    return false;
}

static void show_time_left(int64_t left, uint64_t samples)
{
    AUTO_TEXT struct text line = {0};
    text_add(&line, "sampling for another ");
    text_add_duration(&line, MAX(left / SECOND, 1) * SECOND);
    text_add(&line, "; samples so far: ");
    text_add_count(&line, samples);
    text_add(&line, "; Ctrl-C ends it early");
    show_progress(line.bytes);
}

/* One slow sample must not leave a gap, so the pace follows an average. */
struct pace {
    int64_t cost, hold;
    int64_t next, next_with_fibers;
};

static void set_pace(struct pace *pace, int64_t began, int64_t cost, int64_t hold)
{
    pace->cost += (cost - pace->cost) / 8;
    pace->hold += (hold - pace->hold) / 8;
    int64_t interval =
        MAX(MAX(LEAST_INTERVAL, PER_HOLD * pace->hold),
            pace->cost * (count_idle_cpus() > 0 ? PER_CPU_TIME : PER_CPU_TIME_IF_CROWDED));
    // A steady beat could keep in step with the program's own timers.
    pace->next = began + interval * (int64_t)(80 + hash_mix(0, (uint64_t)began) % 41) / 100;
}

static void nap_until(int64_t time, int64_t end, uint64_t samples, int64_t *shown)
{
    for (int64_t now; (now = clock_now()) < time && !*is_interrupted;) {
        if (now - *shown >= LONGEST_NAP) {
            show_time_left(end - now, samples);
            *shown = now;
        }
        clock_sleep(MIN(time - now, LONGEST_NAP));
    }
}

struct error *sample_until(struct dumper *dumper, const struct dump_settings *settings,
                           struct progress *progress, int64_t duration, struct report *report)
{
    // It also reads the symbols, which would otherwise delay the first samples.
    struct error *error =
        sample_with_backstop(dumper, settings, &(struct sampling){NULL, true}, report);
    if (error)
        return error;
    struct pace pace = {.next_with_fibers = has_fibers(report) ? 0 : NO_DEADLINE};
    struct report last = {0};
    int64_t end = clock_now() + duration, shown = 0;
    bool is_over = false;
    for (uint64_t samples = 0; !is_over; samples++) {
        int64_t began = clock_now(), cpu = cpu_time();
        is_over = began >= end || *is_interrupted;
        struct sampling sampling = {&last, pace.next_with_fibers != NO_DEADLINE &&
                                               (began >= pace.next_with_fibers || is_over)};
        struct report next = {0};
        error = sample_with_backstop(dumper, settings, &sampling, &next);
        footprint_relax();
        if (!error)
            progress_sample(progress, &next, sampling.with_fibers);
        int64_t cost = cpu_time() - cpu;
        pace.next_with_fibers =
            sampling.with_fibers ? began + PER_CPU_TIME_WITH_FIBERS * cost : pace.next_with_fibers;
        set_pace(&pace, began, sampling.with_fibers ? pace.cost : cost, hold_between(&last, &next));
        is_over |= error != NULL;
        error_free(error);
        report_free(&last);
        last = next;
        nap_until(is_over ? 0 : MIN(pace.next, end), end, samples, &shown);
    }
    report_free(&last);
    show_progress(NULL);
    return NULL;
}
