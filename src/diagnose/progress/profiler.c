#include "diagnose/progress/profiler.h"

#include "diagnose/progress/stall_log.h"
#include "report/copy.h"
#include "report/group/classes.h"
#include "report/task_view.h"

#include <ctype.h>

#define MOST_PLACES 4000
#define LONGEST_NAME 256

struct profiler {
    struct report_process store; /* for its stacks and modules */
    struct arena arena;
    struct key_map stacks; /* by signature */
    VECTOR(struct profile_place) places;
    struct key_map by_place;
    struct stall_log stalls;
    uint64_t samples;
    int64_t first_time, last_time, last_time_with_fibers;
};

/* One dump that is being added. */
struct sample {
    struct profiler *profiler;
    struct stack_copy copy;
    struct hash_map stacks; /* from the dump's to the store's */
};

struct profiler *profiler_new(void)
{
    return xcalloc(1, sizeof(struct profiler));
}

static int stored_stack(struct sample *sample, const struct task_view *view)
{
    struct profiler *profiler = sample->profiler;
    if (!view->stack)
        return NO_STACK;
    int index = (int)(view->stack - view->process->stacks.items);
    if (!hash_map_find(&sample->stacks, (uint64_t)index)) {
        AUTO_TEXT struct text signature = {0};
        add_stack_signature(&signature, view->process, view->stack);
        struct key key = STRING_KEY(text_string(&signature));
        if (!key_map_find(&profiler->stacks, key) && profiler->places.count < MOST_PLACES)
            key_map_put(&profiler->stacks, key, (uint64_t)copy_stack(&sample->copy, index));
        const uint64_t *stored = key_map_find(&profiler->stacks, key);
        hash_map_put(&sample->stacks, (uint64_t)index, stored ? *stored : (uint64_t)NO_STACK);
    }
    return (int)*hash_map_find(&sample->stacks, (uint64_t)index);
}

/* Without its numbers, so that "pool-2-thread-17" is among "pool-*-thread-*". */
static void name_class(const struct task_view *view, bool is_main, char name[LONGEST_NAME])
{
    const char *own = view->thread ? thread_name(view->thread) : view->fiber->entry ?: view->fiber->name;
    bool is_function = view->fiber && view->fiber->entry;
    size_t length = 0;
    for (const char *at = own ?: ""; *at && length + 1 < LONGEST_NAME; at++) {
        bool is_number = !is_function && !is_main && isdigit((unsigned char)*at);
        if (!is_number || !length || name[length - 1] != '*')
            name[length++] = (char)(is_number ? '*' : *at);
    }
    name[length] = '\0';
}

/* Descriptors, ports, sizes, children and the addresses of channels differ from time to time. */
static struct wait generalize(const struct wait *wait, struct text *description)
{
    struct wait general = *wait;
    bool names_task = wait->class == WAIT_LOCK || wait->class == WAIT_TASK;
    const char *words = wait->description ?: "waiting";
    general.unanswered = 0;
    general.holder_count = names_task ? MIN(wait->holder_count, 1) : 0;
    if (wait->peer)
        text_printf(description, "waiting for %s", wait->peer);
    else if (!names_task && wait->syscall && strchr(words, '('))
        text_printf(description, "in %s", wait->syscall);
    else if (!names_task && (strstr(words, " 0x") || wait->descriptor))
        text_printf(description, "waiting on %s", wait->kind);
    else
        text_add(description, words);
    if (!names_task && wait->holder_count && wait->holders->command)
        text_printf(description, ", other end in %s", wait->holders->command);
    general.description = description->bytes;
    if (!names_task && !same_string(general.description, words)) {
        general.object = NULL;
        general.address = 0;
    }
    return general;
}

static void add_task(struct sample *sample, const struct task_view *view, int64_t time)
{
    struct profiler *profiler = sample->profiler;
    bool is_running = view->thread ? view->thread->state == THREAD_RUNNING && !view->wait
                                   : view->fiber->state == FIBER_RUNNING && !view->wait;
    bool is_main = view->thread && view->thread->tid == view->process->pid;
    char name[LONGEST_NAME];
    name_class(view, is_main, name);
    AUTO_TEXT struct text description = {0};
    struct wait wait = view->wait ? generalize(view->wait, &description) : (struct wait){0};
    int stack = stored_stack(sample, view);
    struct key key = {
        {view->fiber ? 2 : is_main, is_running, (uint64_t)stack,
         wait.holder_count ? hash_string((uint64_t)wait.holders->tid, wait.holders->fiber) : 0},
        {name, wait.description}};
    bool is_lumped =
        profiler->places.count >= MOST_PLACES && !key_map_find(&profiler->by_place, key);
    if (is_lumped)
        key = (struct key){{key.word[0], is_running, (uint64_t)(stack = NO_STACK)},
                           {profiler->places.count < 2 * (size_t)MOST_PLACES ? name : ""}};
    if (!key_map_find(&profiler->by_place, key)) {
        key_map_put(&profiler->by_place, key, profiler->places.count);
        vector_push(&profiler->places,
                    (struct profile_place){
                        *key.string[0] ? arena_strdup(&profiler->arena, name) : NULL, view->fiber,
                        is_main, is_running, stack,
                        copy_wait(&profiler->arena, view->wait && !is_lumped ? &wait : NULL)});
    }
    struct profile_place *place = &profiler->places.items[*key_map_find(&profiler->by_place, key)];
    place->samples++;
    place->time += time;
}

void profiler_add(struct profiler *profiler, const struct report *report, int index,
                  const struct history *history, bool has_fibers)
{
    const struct report_process *process = &report->processes.items[index];
    struct sample sample = {profiler, {process, &profiler->store, &profiler->arena}};
    // A dump stands for the time since the one before it, so the first only starts the clock.
    bool is_first = !profiler->samples++ || process->time < profiler->last_time;
    size_t count = is_first ? 0 : process->threads.count + (has_fibers ? process->fibers.count : 0);
    for (size_t i = 0; i < count; i++) {
        struct task_view view = task_view_at(process, i);
        if (view.thread ? view.thread->state != THREAD_ZOMBIE : view.fiber->state <= FIBER_NEW)
            add_task(&sample, &view,
                     process->time -
                         (view.thread ? profiler->last_time : profiler->last_time_with_fibers));
    }
    stall_log_add(&profiler->stalls, report, index, history);
    profiler->first_time = profiler->first_time ?: process->time;
    profiler->last_time = process->time;
    profiler->last_time_with_fibers =
        has_fibers || is_first ? process->time : profiler->last_time_with_fibers;
    hash_map_free(&sample.copy.stacks);
    hash_map_free(&sample.stacks);
}

void profiler_finish(const struct profiler *profiler, struct report *report, int index,
                     bool is_of_dumps)
{
    struct arena *arena = &report->arena;
    struct report_process *process = &report->processes.items[index];
    if (profiler->samples < 2)
        return;
    struct profile *profile = process->profile = arena_alloc(arena, sizeof(*profile));
    *profile = (struct profile){
        MAX(profiler->last_time - profiler->first_time, 0), profiler->samples - 1,
        arena_alloc(arena, (profiler->places.count + 1) * sizeof(*profile->places)),
        .is_of_dumps = is_of_dumps};
    struct stack_copy copy = {&profiler->store, process, arena};
    VECTOR_EACH (kept, &profiler->places) {
        struct profile_place *place = &profile->places[profile->place_count++];
        *place = *kept;
        place->tasks = arena_strdup(arena, kept->tasks);
        place->stack = copy_stack(&copy, kept->stack);
        place->wait = copy_wait(arena, kept->wait);
    }
    hash_map_free(&copy.stacks);
    stall_log_finish(&profiler->stalls, arena, process);
}

void profiler_free(struct profiler *profiler)
{
    if (!profiler)
        return;
    stall_log_free(&profiler->stalls);
    report_process_free(&profiler->store);
    arena_free(&profiler->arena);
    key_map_free(&profiler->stacks);
    key_map_free(&profiler->by_place);
    vector_free(&profiler->places);
    free(profiler);
}
