#include "tasks/builder.h"

#include "tasks/holder_links.h"

#include <inttypes.h>

struct thread_place {
    uint64_t sp;
    size_t thread;
};

struct own_stack {
    ssize_t thread;
    struct saved_stack stack;
};

struct task_builder {
    const struct instant *instant;
    struct tasks *tasks;
    struct thread_finder *threads;
    struct warnings *warnings;
    bool world_stood_still;
    VECTOR(struct thread_place) places; /* by sp */
    VECTOR(struct own_stack) own_stacks;
    struct holder_links links;
    struct trace trace;
};

static struct task_identity task_identity(const struct found_task *found, uint64_t key)
{
    return (struct task_identity){key, found->copy, found->task.runtime};
}

/* A thread is on the stack that it runs on, and on any that a signal handler took it from. */
static void add_places(struct task_builder *builder, size_t thread)
{
    bool entered = true;
    VECTOR_EACH (frame, &builder->tasks->threads.items[thread].trace.frames) {
        if (entered)
            vector_push(&builder->places, (struct thread_place){frame->sp, thread});
        entered = frame->signal_frame;
    }
}

struct task_builder *task_builder_new(const struct instant *instant, struct tasks *tasks,
                                      struct thread_finder *threads, struct warnings *warnings)
{
    struct task_builder *builder = xmalloc(sizeof(*builder));
    *builder = (struct task_builder){instant, tasks, threads, warnings,
                                     snapshot_stood_still(instant->snapshot)};
    for (size_t i = 0; i < tasks->threads.count; i++)
        add_places(builder, i);
    vector_sort_by(&builder->places, .sp);
    return builder;
}

static ssize_t thread_in_extent(const struct task_builder *builder, struct address_range extent)
{
    // Stacks may adjoin, so an sp at either end belongs to neither.
    size_t after = extent.start ? vector_upper_bound(&builder->places, .sp, extent.end - 1) : 0;
    if (!after || builder->places.items[after - 1].sp <= extent.start)
        return NO_THREAD;
    return (ssize_t)builder->places.items[after - 1].thread;
}

/* In the middle of a switch the registers know better than the record. */
static ssize_t thread_by_stack(const struct task_builder *builder, const struct found_task *found,
                               ssize_t named)
{
    const struct thread *threads = builder->threads->threads;
    ssize_t inside = thread_in_extent(builder, found->stack.extent);
    // A thread that was read at another time may have been on another task then.
    if (inside != NO_THREAD)
        return threads[inside].consistent || found->is_current ? inside : NO_THREAD;
    bool is_named = found->is_current && named != NO_THREAD &&
                    (threads[named].consistent || !found->stack.extent.start);
    return is_named ? named : NO_THREAD;
}

/* The thread whose frames are the task's, or NO_THREAD. */
static ssize_t bind_to_thread(struct task_builder *builder, struct found_task *found, ssize_t named)
{
    ssize_t index = found->join ? named : thread_by_stack(builder, found, named);
    if (index == NO_THREAD || builder->tasks->threads.items[index].fiber != NO_FIBER)
        return NO_THREAD;
    struct trace *trace = &builder->tasks->threads.items[index].trace;
    if (found->join)
        return found->join(found, &builder->threads->threads[index], trace) ? index : NO_THREAD;

    found->task.state = FIBER_RUNNING;
    found->wait.kind = NULL;
    if (found->stack.root == ROOT_TOP && found->stack.extent.end)
        end_at_stack_top(builder->instant->unwinder, trace, found->stack.extent.end);
    return index;
}

static const char *why_no_stack(enum fiber_state state)
{
    switch (state) {
    case FIBER_NEW:
        return "it has not started";
    case FIBER_DONE:
    case FIBER_FAILED:
        return "it has ended";
    case FIBER_RUNNING:
        return "it is running, but no thread was seen on its stack";
    default:
        return "its runtime gives no saved context";
    }
}

/* Returns whether the stack, if it has one, is whole. */
static bool set_stack(struct task_builder *builder, struct found_task *found)
{
    struct task *task = &found->task;
    struct trace *trace = &builder->trace;
    *trace = (struct trace){.frames = trace->frames, .end = END_OUTERMOST};
    trace->frames.count = 0;
    if (found_task_has_context(found)) {
        saved_stack_unwind(builder->instant, &found->stack, trace);
        task->sp = found->stack.sp;
        task->base = trace->end == END_OUTERMOST && found->stack.extent.end ? trace->base : 0;
    } else if (found->stack.sp) {
        task->why = "its saved stack pointer lies outside its stack";
        warnings_add(builder->warnings, WARNING_INCOMPLETE, "fiber_context_corrupt",
                     "fiber %s of %s: %s", task->id, task->runtime, task->why);
        return false;
    }
    splice_frames(trace, &builder->tasks->stacks, found->frames, found->frame_count);
    if (found->frames_missing)
        trace->end = END_UNREADABLE;
    if (!trace->frames.count) {
        task->why = task->why ? task->why : why_no_stack(task->state);
        return true;
    }
    struct stack_view view =
        saved_stack_view(&found->stack, &builder->instant->snapshot->bytes.memory);
    task->why = NULL;
    task->stack = tasks_store_stack(builder->tasks,
                                    (struct stack_in_progress){task, NULL, trace, &view.memory});
    return trace->end == END_OUTERMOST;
}

/* Two runtimes in one process may count from 1 alike. */
static const char *make_id(struct tasks *tasks, const struct found_task *found)
{
    const char *id =
        found->id_style == ID_ADDRESS ? arena_printf(tasks->arena, "0x%" PRIx64, found->key)
        : found->copy ? arena_printf(tasks->arena, "%u:%" PRIu64, found->copy + 1, found->key)
                      : arena_printf(tasks->arena, "%" PRIu64, found->key);
    if (key_map_find(&tasks->published_ids, STRING_KEY(id)))
        id = arena_printf(tasks->arena, "%s.%zu", id, tasks->fibers.count);
    if (found->id_style == ID_PUBLISHED)
        key_map_put(&tasks->published_ids, STRING_KEY(id), 0);
    return id;
}

/* A task that has moved may wait for something else by now, so it names no holder. */
static struct wait *make_wait(struct task_builder *builder, const struct found_task *found,
                              bool has_moved)
{
    if (!found->wait.kind)
        return NULL;
    struct arena *arena = builder->tasks->arena;
    struct wait *wait = arena_copy(arena, &found->wait, sizeof(*wait));

    wait->evidence.size = has_moved ? 0 : wait->evidence.size;
    wait_may_end(wait, BY_OUTSIDER, !found->holder_count || has_moved);
    for (size_t i = 0; !has_moved && i < found->holder_count; i++) {
        const struct task_link *link = &found->holders[i];
        wait_may_end(wait, BY_OUTSIDER, !link->is_read);
        if (link->has_ended) {
            wait->holders =
                arena_copy(arena, &(struct holder){.exited = true}, sizeof(struct holder));
            wait->holder_count = 1;
            break;
        }
        holder_links_want(&builder->links, wait, task_identity(found, link->key),
                          thread_finder_find(builder->threads, &link->thread));
    }
    return wait;
}

/* They are spliced in after the walk that owns their names has ended. */
static void add_script_frames(struct arena *arena, struct thread_task *thread,
                              const struct found_task *found)
{
    for (size_t i = 0; i < found->frame_count; i++) {
        struct script_frame kept = found->frames[i];
        if (!kept.anchor && found->kind != FOUND_THREAD)
            continue;
        kept.frame.name.function = arena_strdup(arena, kept.frame.name.function);
        kept.frame.name.file = arena_strdup(arena, kept.frame.name.file);
        kept.frame.assembly = arena_strdup(arena, kept.frame.assembly);
        vector_push(&thread->script_frames, kept);
    }
}

static void add_thread(struct task_builder *builder, const struct found_task *found, size_t index,
                       bool has_moved)
{
    struct thread_task *thread = &builder->tasks->threads.items[index];
    holder_links_offer(&builder->links, task_identity(found, found->key), (ssize_t)index, NO_FIBER);
    thread->task.runtime = found->task.runtime;
    thread->task.name = thread->task.name ? thread->task.name : found->task.name;
    thread->global_lock = thread->global_lock ? thread->global_lock : found->global_lock;
    thread->holds_up_loop |= found->holds_up_loop;
    if (!thread->task.wait)
        thread->task.wait = make_wait(builder, found, has_moved);
    add_script_frames(builder->tasks->arena, thread, found);
    if (found->frames_missing && thread->trace.end == END_OUTERMOST)
        thread->trace.end = END_UNREADABLE;
}

static bool add_fiber(struct task_builder *builder, struct found_task *found, ssize_t named,
                      bool has_moved)
{
    struct tasks *tasks = builder->tasks;
    struct task *task = &found->task;
    holder_links_offer(&builder->links, task_identity(found, found->key), NO_THREAD,
                       (int)tasks->fibers.count);
    task->id = make_id(tasks, found);
    task->stack = NO_STACK;
    ssize_t thread = bind_to_thread(builder, found, named);
    task->wait = make_wait(builder, found, has_moved);
    if (thread != NO_THREAD) {
        task->why = NULL;
        tasks->threads.items[thread].holds_up_loop |= found->holds_up_loop;
        add_script_frames(builder->tasks->arena, &tasks->threads.items[thread], found);
        tasks_add_on_thread(tasks, (size_t)thread, *task);
        return false;
    }
    task->tid = named == NO_THREAD ? 0 : builder->threads->threads[named].tid;
    // A record is copied before its stack, so a stack that ends early may have been torn.
    bool is_whole = set_stack(builder, found);
    bool may_have_run = !builder->world_stood_still && !found->is_checked;
    bool is_doubtful = task->stack != NO_STACK && (has_moved || (!is_whole && may_have_run));
    task->certain &= !is_doubtful;
    vector_push(&tasks->fibers, *task);
    return is_doubtful || (may_have_run && task->state == FIBER_RUNNING && task->stack == NO_STACK);
}

bool task_builder_add(struct task_builder *builder, struct found_task *found, bool has_moved)
{
    ssize_t named = thread_finder_find(builder->threads, &found->thread);
    if (found->kind == FOUND_FIBER)
        return add_fiber(builder, found, named, has_moved);
    if (named != NO_THREAD && found->kind == FOUND_THREAD)
        add_thread(builder, found, (size_t)named, has_moved);
    else if (named != NO_THREAD && found->stack.sp)
        vector_push(&builder->own_stacks, (struct own_stack){named, found->stack});
    return false;
}

static void add_own_stack(struct task_builder *builder, const struct own_stack *own)
{
    struct thread_task *thread = &builder->tasks->threads.items[own->thread];
    if (thread->fiber == NO_FIBER)
        return;
    saved_stack_unwind(builder->instant, &own->stack, &builder->trace);
    thread->own_stack = tasks_store_stack(
        builder->tasks, (struct stack_in_progress){&thread->task, NULL, &builder->trace,
                                                   &builder->instant->snapshot->bytes.memory});
}

void task_builder_finish(struct task_builder *builder)
{
    VECTOR_EACH (own, &builder->own_stacks)
        add_own_stack(builder, own);
    holder_links_finish(&builder->links, builder->tasks);
    vector_free(&builder->places);
    vector_free(&builder->own_stacks);
    vector_free(&builder->trace.frames);
    free(builder);
}
