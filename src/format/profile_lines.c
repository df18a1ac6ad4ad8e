#include "format/profile_lines.h"

#include "base/clock.h"
#include "report/describe.h"
#include "report/frame_roles.h"

#include <time.h>

#define MOST_CLASSES 8
#define MOST_ROWS 8
#define LEAST_SHARE 0.005
#define MOST_STALL_GROUPS 8
#define MOST_TIMES 3

/* Whatever has the same words, summed up. */
struct row {
    const char *words;
    int64_t time;
    size_t class;
};

struct class
{
    const char *words; /* NULL for the main thread */
    int64_t time, active_time;
    size_t index, row_count;
    bool is_programs;
};

struct summary {
    struct profile_lines *lines;
    const struct report_process *process;
    VECTOR(struct class) classes;
    VECTOR(struct row) rows;
    struct key_map by_class, by_row;
};

static void add_line(struct profile_lines *lines, unsigned depth, const char *share,
                     const struct text *words)
{
    vector_push(&lines->list, (struct profile_line){
                                  depth, share, arena_strdup(&lines->arena, text_string(words))});
}

/* Without a name in the program's code, its file must do; without such code, any function. */
static void describe_where(struct text *text, const struct report_process *process, int index,
                           const struct wait *wait)
{
    const struct report_stack *stack = report_stack_at(process, index);
    size_t before = text->length;
    describe_own_place(text, stack, wait);
    const struct report_frame *own = stack ? telling_frame(stack) : NULL;
    for (size_t i = own ? (size_t)(own - stack->frames.items) : 0;
         stack && text->length == before && i < stack->frames.count; i++) {
        const struct report_frame *frame = &stack->frames.items[i];
        if (frame->function && (!own || frame->role <= FRAME_LIBRARY))
            describe_place(text, (struct source_place){frame->function});
    }
    if (text->length != before)
        return;
    text_add(text, stack ? "unnamed code" : "other places");
    if (own && module_name(process, own->module))
        text_printf(text, " of %s", module_name(process, own->module));
}

static void describe_doing(struct text *text, const struct report_process *process,
                           const struct wait *wait, bool is_running)
{
    if (!wait) {
        text_add(text, is_running ? "running" : "not running");
        return;
    }
    describe_wait(text, process, wait);
    VECTOR_EACH (thread, &process->threads)
        if (wait->holder_count == 1 && thread->tid == wait->holders->tid &&
            !wait->holders->any_thread && thread_name(thread))
            text_printf(text, " \"%s\"", thread_name(thread));
}

static struct class *class_of(struct summary *summary, const struct profile_place *place)
{
    struct key key = {{place->of_fibers, place->of_main_thread}, {place->tasks}};
    if (!key_map_find(&summary->by_class, key)) {
        const char *noun = place->of_fibers ? process_fiber_noun(summary->process) : "thread";
        struct arena *arena = &summary->lines->arena;
        key_map_put(&summary->by_class, key, summary->classes.count);
        vector_push(&summary->classes,
                    (struct class){place->of_main_thread ? NULL
                                   : place->tasks
                                       ? arena_printf(arena, "%ss \"%s\"", noun, place->tasks)
                                       : arena_printf(arena, "%ss", noun),
                                   .index = summary->classes.count});
    }
    return &summary->classes.items[*key_map_find(&summary->by_class, key)];
}

static void add_place(struct summary *summary, const struct profile_place *place)
{
    const struct report_stack *stack = report_stack_at(summary->process, place->stack);
    struct class *class = class_of(summary, place);
    class->time += place->time;
    bool is_programs = stack && (stack->has_own_frames || stack_has_script(stack));
    class->is_programs |= is_programs || place->of_main_thread;
    if (place->is_running || (place->wait && is_programs &&
                              (place->wait->class == WAIT_LOCK || place->wait->peer ||
                               wait_has(place->wait, WAIT_STALLED))))
        class->active_time += place->time;
    AUTO_TEXT struct text words = {0};
    // A task that waits in none of the program's code is told by its wait alone.
    if (!place->wait || (stack && telling_frame(stack))) {
        describe_where(&words, summary->process, place->stack, place->wait);
        text_add(&words, ": ");
    }
    describe_doing(&words, summary->process, place->wait, place->is_running);
    struct key key = {{class->index}, {words.bytes}};
    if (!key_map_find(&summary->by_row, key)) {
        key_map_put(&summary->by_row, key, summary->rows.count);
        vector_push(&summary->rows, (struct row){arena_strdup(&summary->lines->arena, words.bytes),
                                                 0, class->index});
        class->row_count++;
    }
    summary->rows.items[*key_map_find(&summary->by_row, key)].time += place->time;
}

static int compare_rows(const void *left_item, const void *right_item)
{
    const struct row *left = left_item, *right = right_item;
    return compare_u64((uint64_t)right->time, (uint64_t)left->time)
               ?: strcmp(left->words, right->words);
}

static int compare_classes(const void *left_item, const void *right_item)
{
    const struct class *left = left_item, *right = right_item;
    return compare_u64((uint64_t)right->active_time, (uint64_t)left->active_time)
               ?: compare_u64(!right->words, !left->words)
               ?: compare_u64(right->is_programs, left->is_programs)
               ?: compare_u64(left->index, right->index);
}

static const char *share_of(struct profile_lines *lines, int64_t part, int64_t whole)
{
    double percent = 100 * (double)part / (double)MAX(whole, 1);
    return percent < 0.5 ? "<1%" : arena_printf(&lines->arena, "%.0f%%", percent);
}

static void describe_class(struct summary *summary, const struct class *class)
{
    struct profile_lines *lines = summary->lines;
    AUTO_TEXT struct text words = {0};
    double count = (double)class->time / (double)MAX(summary->process->profile->duration, 1);
    if (class->words)
        text_printf(&words, "%s, %.*f on average", class->words, count < 0.95 ? 1 : 0, count);
    else
        text_add(&words, "the main thread");
    add_line(lines, 1, "", &words);
    size_t shown = 0;
    int64_t rest = class->time;
    VECTOR_EACH (row, &summary->rows) {
        if (row->class != class->index || shown == MOST_ROWS ||
            (shown && (double)row->time < LEAST_SHARE * (double)class->time))
            continue;
        vector_push(&lines->list,
                    (struct profile_line){2, share_of(lines, row->time, class->time), row->words});
        rest -= row->time;
        shown++;
    }
    text_truncate(&words, 0);
    describe_count(&words, class->row_count - shown, "more place", "more places");
    if (shown < class->row_count)
        add_line(lines, 2, share_of(lines, rest, class->time), &words);
}

static void describe_classes(struct profile_lines *lines, const struct report_process *process)
{
    struct summary summary = {lines, process};
    for (size_t i = 0; i < process->profile->place_count; i++)
        add_place(&summary, &process->profile->places[i]);
    vector_sort(&summary.rows, compare_rows);
    vector_sort(&summary.classes, compare_classes);
    size_t shown = 0;
    VECTOR_EACH (class, &summary.classes) {
        bool is_active =
            (double)class->active_time >= 2 * LEAST_SHARE * (double)process->profile->duration;
        if (shown < MOST_CLASSES && (class->is_programs || is_active || !shown)) {
            describe_class(&summary, class);
            shown++;
        }
    }
    AUTO_TEXT struct text words = {0};
    describe_count(&words, summary.classes.count - shown, "more class of tasks was",
                   "more classes of tasks were");
    text_add(&words, " less active");
    if (shown < summary.classes.count)
        add_line(lines, 1, "", &words);
    vector_free(&summary.classes);
    vector_free(&summary.rows);
    key_map_free(&summary.by_class);
    key_map_free(&summary.by_row);
}

/* "in flushCache (spike.js:4), in execSync". */
static void describe_stall_place(struct text *text, const struct report_process *process,
                                 const struct stall *stall)
{
    const struct report_stack *stack = report_stack_at(process, stall->stack);
    const struct report_frame *own = stack ? telling_frame(stack) : NULL;
    const struct report_frame *call = own && own->function ? library_call_of(stack, own) : NULL;
    text_add(text, " in ");
    if (stall->loops_in.function) {
        describe_place(text, stall->loops_in);
        text_add(text, ", running");
    } else if (call) {
        describe_place(text, (struct source_place){own->function, own->file, own->line});
        text_add(text, ", in ");
        describe_library_call(text, call);
    } else {
        describe_where(text, process, stall->stack, stall->wait);
    }
    if (stall->wait && (stall->wait->peer || stall->wait->class == WAIT_LOCK || !call)) {
        text_add(text, ", ");
        if (stall->wait->peer)
            text_printf(text, "waiting for %s", stall->wait->peer);
        else
            describe_doing(text, process, stall->wait, false);
    }
}

static void describe_moment(struct text *text, int64_t time)
{
    struct tm parts = {0};
    gmtime_r(&(time_t){time / SECOND}, &parts);
    text_printf(text, "%02d:%02d:%02d.%d", parts.tm_hour, parts.tm_min, parts.tm_sec,
                (int)(time % SECOND / (100 * MILLISECOND)));
}

static void describe_length(struct text *text, int64_t length)
{
    if (length < 60 * SECOND)
        text_printf(text, "%.1f s", (double)length / SECOND);
    else
        text_add_duration(text, length);
}

static void describe_stall_group(struct profile_lines *lines, const struct profile *profile,
                                 const char *const *places, size_t first)
{
    AUTO_TEXT struct text words = {0}, times = {0}, shortest = {0}, longest = {0};
    size_t count = 0;
    int64_t least = INT64_MAX, most = 0;
    bool goes_on = false;
    for (size_t i = first; i < profile->stall_count; i++) {
        const struct stall *stall = &profile->stalls[i];
        if (!same_string(places[i], places[first]))
            continue;
        least = MIN(least, stall->duration);
        most = MAX(most, stall->duration);
        goes_on |= stall->goes_on;
        text_add(&times, !count ? "" : count <= MOST_TIMES ? ", " : "");
        if (count < MOST_TIMES)
            describe_moment(&times, stall->began);
        text_add(&times, count++ == MOST_TIMES ? "…" : "");
    }
    describe_length(&shortest, least);
    describe_length(&longest, most);
    describe_count(&words, count, "stall", "stalls");
    text_printf(&words, " of %s", shortest.bytes);
    if (!same_string(shortest.bytes, longest.bytes))
        text_printf(&words, " to %s", longest.bytes);
    text_printf(&words, "%s; from %s UTC%s", places[first], text_string(&times),
                goes_on ? ", and not over" : "");
    add_line(lines, 1, "", &words);
}

static void describe_stalls(struct profile_lines *lines, const struct report_process *process)
{
    const struct profile *profile = process->profile;
    const char **places = arena_alloc(&lines->arena, (profile->stall_count + 1) * sizeof(*places));
    AUTO_VECTOR(struct row) groups = {0};
    AUTO_TEXT struct text words = {0};
    for (size_t i = 0; i < profile->stall_count; i++) {
        text_truncate(&words, 0);
        describe_stall_place(&words, process, &profile->stalls[i]);
        places[i] = arena_strdup(&lines->arena, words.bytes);
        size_t group = 0;
        while (group < groups.count && !same_string(groups.items[group].words, places[i]))
            group++;
        if (group == groups.count)
            vector_push(&groups, (struct row){places[i], 0, i});
        groups.items[group].time += profile->stalls[i].duration;
    }
    vector_sort(&groups, compare_rows);
    for (size_t i = 0; i < MIN(groups.count, MOST_STALL_GROUPS); i++)
        describe_stall_group(lines, profile, places, groups.items[i].class);
    text_truncate(&words, 0);
    text_add(&words, "shorter stalls are left out");
    if (profile->more_stalls || groups.count > MOST_STALL_GROUPS)
        add_line(lines, 1, "", &words);
}

void describe_profile(struct profile_lines *lines, const struct report_process *process,
                      bool with_name)
{
    const struct profile *profile = process->profile;
    if (!profile)
        return;
    AUTO_TEXT struct text words = {0};
    text_add(&words, "Profile of ");
    describe_length(&words, profile->duration);
    text_add(&words, ", from ");
    describe_count(&words, profile->samples, "sample", "samples");
    if (with_name) {
        text_add(&words, " of ");
        describe_process(&words, process);
    }
    add_line(lines, 0, "", &words);
    describe_stalls(lines, process);
    describe_classes(lines, process);
}

void profile_lines_free(struct profile_lines *lines)
{
    vector_free(&lines->list);
    arena_free(&lines->arena);
}
