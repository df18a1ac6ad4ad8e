#include "tasks/task_walk.h"

#include "base/clock.h"
#include "base/text.h"
#include "remote/page_cache.h"
#include "tasks/builder.h"
#include "tasks/thread_marks.h"

#define TASKS_BETWEEN_CLOCK_READS 256
#define MAX_STACK_COPY (64 * MIB)
/* A thread's stack is known only by its mapping, which may have merged with its neighbours. */
#define MAX_OWN_STACK_COPY MIB

#define MAX_THREADS (1 << 20)

enum pass_kind {
    PASS_REHEARSAL, /* before the stop, to learn what to copy in bulk */
    PASS_STOP,      /* in the tracer */
    PASS_RECHECK,   /* just after the release, if it has fibers that may have run meanwhile */
    PASS_FINAL,
};

enum verdict { NO_RECORD, RECORD_MOVED, RECORD_FITS };

struct pass {
    struct task_walk walk;
    enum pass_kind kind;
    enum copy_scope scope; /* in the stop */
    struct walker *walker;
    struct thread_finder threads;
    struct task_builder *builder;
    VECTOR(struct address_range) stacks; /* to be copied */
    size_t stack_bytes;
    size_t tasks;
    int64_t deadline;
    bool is_spent;
    bool stood_still;  /* in the final pass: no thread ran during the copy */
    uint8_t *verdicts; /* in the final pass: an enum verdict for each thread */
    struct warnings dropped;
    char *records; /* of walk_read_threads */
    size_t record_count;
};

static struct pass *pass_of(struct task_walk *walk)
{
    return CONTAINER_OF(walk, struct pass, walk);
}

/* Empty if there is nothing to copy, or the saved context makes no sense. */
static struct address_range used_stack(const struct found_task *found, const struct maps *maps)
{
    const struct saved_stack *stack = &found->stack;
    uint64_t low = found->copy_from ? found->copy_from : stack->sp, size = 0;
    if (found->kind == FOUND_OWN_STACK) {
        const struct mapping *mapping = low ? maps_find_from(maps, low) : NULL;
        size = mapping ? MIN(mapping->end - low, MAX_OWN_STACK_COPY) : 0;
    } else if (low && !stack->bytes.size && low >= stack->extent.start && low < stack->extent.end) {
        size = MIN(stack->extent.end - low, MAX_STACK_COPY);
    }
    return (struct address_range){low, low + size};
}

static void copy_stacks(struct pass *pass)
{
    if (pass->stacks.count)
        pass->walk.reader->copy(pass->walk.reader, pass->stacks.items, pass->stacks.count, NULL);
    pass->stacks.count = 0;
}

static uint64_t fingerprint_of(const struct found_task *found)
{
    uint64_t hash = hash_mix(hash_string(found->copy, found->task.runtime), found->key);
    hash = hash_mix(hash, found->fingerprint);
    hash = hash_mix(hash_mix(hash, found->stack.sp), found->stack.pc);
    hash = hash_mix(hash_mix(hash, found->task.state), found->wait.address);
    for (size_t i = 0; i < found->holder_count; i++) {
        const struct task_link *link = &found->holders[i];
        hash = hash_mix(hash_mix(hash, link->key), link->thread.pointer + link->thread.inner_tid);
    }
    return hash;
}

static enum mark_fit fit_of(struct pass *pass, const struct found_task *found)
{
    ssize_t index = thread_finder_find(&pass->threads, &found->thread);
    if (index == NO_THREAD)
        return FIT_NO_MARK;
    enum mark_fit fit =
        pass->stood_still ? FIT_WHOLE : thread_mark_fit(&pass->walk.reader->threads[index], found);
    pass->verdicts[index] =
        MAX(pass->verdicts[index], fit >= FIT_OTHER_HOLDERS ? RECORD_FITS : RECORD_MOVED);
    return fit;
}

bool walk_saw_move(struct task_walk *walk, const struct found_task *found)
{
    const struct walker *walker = pass_of(walk)->walker;
    if (pass_of(walk)->kind != PASS_FINAL || found->is_checked)
        return false;
    if (found->kind == FOUND_THREAD)
        return fit_of(pass_of(walk), found) < FIT_OTHER_HOLDERS;
    if (!walker->was_rechecked)
        return false;

    return !vector_find(&walker->fingerprints, ITSELF, fingerprint_of(found));
}

static void note_thread(struct pass *pass, const struct found_task *found)
{
    ssize_t index = thread_finder_find(&pass->threads, &found->thread);
    if (index == NO_THREAD)
        return;
    struct thread *thread = &pass->walk.reader->threads[index];
    if (pass->scope != COPY_THREAD)
        vector_push(&pass->walker->threads,
                    (struct known_thread){(uint64_t)thread->tid, found->key});
    if (pass->scope != COPY_INDEX && thread->stands_still)
        thread_mark(thread, found);
}

static void add_final(struct pass *pass, struct found_task *found)
{
    if (found->describe)
        found->describe(found);
    bool has_moved = found->kind == FOUND_THREAD && !found->is_checked
                         ? fit_of(pass, found) != FIT_WHOLE
                         : walk_saw_move(&pass->walk, found);
    pass->walk.moved += task_builder_add(pass->builder, found, has_moved);
}

bool walk_add(struct task_walk *walk, struct found_task *found)
{
    struct pass *pass = pass_of(walk);
    if (++pass->tasks % TASKS_BETWEEN_CLOCK_READS == 0) {
        // A stack is copied soon after its record, since threads in the kernel are not stopped.
        copy_stacks(pass);
        pass->is_spent |= deadline_passed(pass->deadline);
    }
    pass->is_spent |= pass->tasks > MAX_TASKS;
    if (pass->is_spent) {
        pass->tasks--;
        return false;
    }
    if (pass->kind == PASS_FINAL) {
        add_final(pass, found);
    } else if (pass->kind == PASS_RECHECK) {
        vector_push(&pass->walker->fingerprints, fingerprint_of(found));
    } else {
        pass->walker->has_fibers |= pass->kind == PASS_REHEARSAL && found->kind == FOUND_FIBER;
        if (pass->kind == PASS_STOP && found->kind == FOUND_THREAD)
            note_thread(pass, found);
        struct address_range stack = used_stack(found, walk->reader->maps);
        pass->stack_bytes += stack.end - stack.start;
        if (stack.start < stack.end)
            vector_push(&pass->stacks, stack);
    }
    return true;
}

void walk_warn_of_loss(struct task_walk *walk, const char *code, const char *format, ...)
{
    if (pass_of(walk)->kind != PASS_FINAL)
        return;
    const struct snapshot *snapshot = walk->instant->snapshot;
    walk->is_torn = snapshot->runtimes_copied && !snapshot_stood_still(snapshot);
    AUTO_TEXT struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    warnings_add(walk->warnings, WARNING_INCOMPLETE, code, "%s%s", message.bytes,
                 walk->is_torn ? "; a thread ran during the copy, so dump again or use --stop all"
                               : "");
}

const struct thread *walk_thread(struct task_walk *walk, const struct thread_ref *ref)
{
    ssize_t index = thread_finder_find(&pass_of(walk)->threads, ref);
    return index == NO_THREAD ? NULL : &walk->reader->threads[index];
}

struct thread_task *walk_task(struct task_walk *walk, const struct thread *thread)
{
    return &walk->tasks->threads.items[thread - walk->reader->threads];
}

struct trace *walk_trace(struct task_walk *walk, const struct thread *thread)
{
    return &walk_task(walk, thread)->trace;
}

bool thread_keys_add(struct thread_keys *keys, uint64_t key)
{
    if (hash_map_find(&keys->seen, key) || keys->list.count == MAX_THREADS)
        return false;
    hash_map_put(&keys->seen, key, 0);
    vector_push(&keys->list, key);
    return true;
}

/* A thread that stood still has left a mark, which counts even if the list has lost its record. */
static bool list_threads(struct pass *pass, struct thread_keys *keys)
{
    const struct copier *reader = pass->walk.reader;
    const struct walker *walker = pass->walker;
    if (pass->scope == COPY_THREAD) {
        uint64_t tid = (uint64_t)reader->threads->tid;
        for (size_t i = vector_upper_bound(&walker->threads, .tid, tid);
             i-- > 0 && walker->threads.items[i].tid == tid;)
            thread_keys_add(keys, walker->threads.items[i].key);
        return true;
    }
    bool is_whole = walker->steps->threads->list(walker->state, &pass->walk, keys);
    for (size_t i = 0; pass->kind == PASS_FINAL && i < reader->thread_count; i++)
        for (size_t j = 0; j < THREAD_MARKS; j++)
            if (same_string(reader->threads[i].marks[j].runtime, walker->steps->threads->runtime))
                thread_keys_add(keys, reader->threads[i].marks[j].key);
    return is_whole;
}

static struct thread_record *record_at(const struct pass *pass, size_t index)
{
    const struct thread_reader *reader = pass->walker->steps->threads;
    return (struct thread_record *)(pass->records + index * reader->size + reader->offset);
}

/* Into the first free place. NULL if it is of no thread that we know. */
static struct thread_record *read_thread(struct pass *pass, uint64_t key)
{
    const struct thread_reader *reader = pass->walker->steps->threads;
    memset(pass->records + pass->record_count * reader->size, 0, reader->size);
    struct thread_record *record = record_at(pass, pass->record_count);
    record->found = (struct found_task){FOUND_THREAD, .task.runtime = reader->runtime, .key = key};
    record->thread = reader->find(pass->walker->state, &pass->walk, record);
    if (!record->thread && record->found.kind == FOUND_THREAD && pass->kind != PASS_REHEARSAL)
        return NULL;
    record->found.thread.inner_tid = record->thread ? record->thread->inner_tid : 0;
    record->is_late = pass->scope == COPY_THREAD && !pass->walk.reader->threads->consistent;
    if (pass->scope != COPY_INDEX)
        reader->read(pass->walker->state, &pass->walk, record);
    return record;
}

static void copy_threads(struct pass *pass)
{
    const struct thread_reader *reader = pass->walker->steps->threads;
    if (reader->begin)
        reader->begin(pass->walker->state, &pass->walk.reader->memory);
    struct thread_keys keys = {0};
    list_threads(pass, &keys);
    pass->records = xmalloc(reader->size);
    VECTOR_EACH (key, &keys.list) {
        struct thread_record *record = read_thread(pass, *key);
        if (record)
            walk_add(&pass->walk, &record->found);
        if (record && reader->release)
            reader->release(record);
    }
    vector_free(&keys.list);
    hash_map_free(&keys.seen);
}

void *walk_read_threads(struct task_walk *walk, size_t *count, bool *is_broken)
{
    struct pass *pass = pass_of(walk);
    const struct thread_reader *reader = pass->walker->steps->threads;
    struct thread_keys keys = {0};
    if ((*is_broken = !list_threads(pass, &keys)))
        walk_warn_of_loss(
            walk, "runtime_unreadable",
            "the list of %s threads cannot be read whole: it is damaged, or kept changing",
            reader->runtime);
    pass->records = xcalloc(keys.list.count, reader->size);
    VECTOR_EACH (key, &keys.list) {
        struct thread_record *record = read_thread(pass, *key);
        if (record)
            record->has_moved = walk_saw_move(walk, &record->found);
        pass->record_count += record != NULL;
    }
    vector_free(&keys.list);
    hash_map_free(&keys.seen);
    *count = pass->record_count;
    return pass->records;
}

void walk_check_scripts(struct task_walk *walk, const struct interpreter_loop *loop,
                        const char *language)
{
    struct pass *pass = pass_of(walk);
    for (size_t i = 0; !pass->stood_still && i < walk->reader->thread_count; i++) {
        struct trace *trace = &walk->tasks->threads.items[i].trace;
        if (pass->verdicts[i] == RECORD_FITS ||
            !(trace->frames.count ? trace_is_in_loop(trace, loop) : pass->verdicts[i]))
            continue;
        if (trace->frames.count && trace->end == END_OUTERMOST)
            trace->end = END_UNREADABLE;
        walk->is_torn |= trace->frames.count;
        warnings_add(walk->warnings, WARNING_INCOMPLETE, "script_frames_missing",
                     "the %s frames of thread %d are missing, since it did not stand still while "
                     "they were read; dump again, or use --stop all",
                     language, walk->reader->threads[i].tid);
    }
}

const char *walk_keep(struct task_walk *walk, const char *string)
{
    return pass_of(walk)->kind == PASS_FINAL ? arena_strdup(walk->tasks->arena, string) : NULL;
}

static void begin(struct pass *pass, struct walker *walker, enum pass_kind kind,
                  struct copier *reader)
{
    *pass = (struct pass){
        .walk = {reader, &pass->dropped, walker->wants_fibers},
        .kind = kind,
        .walker = walker,
        .threads = {reader->threads, reader->thread_count, reader->arch},
        .deadline = reader->deadline,
    };
}

static void run(struct pass *pass)
{
    const struct walk_steps *steps = pass->walker->steps;
    void *state = pass->walker->state;
    if (steps->threads && pass->kind != PASS_FINAL)
        copy_threads(pass);
    if (steps->gather && pass->kind <= PASS_STOP) {
        if (steps->copies_later ? pass->scope == COPY_ALL : pass->scope != COPY_INDEX)
            steps->gather(state, &pass->walk);
    } else if (steps->copy) {
        steps->copy(state, &pass->walk);
    }
    if (steps->describe && pass->kind == PASS_FINAL)
        steps->describe(state, &pass->walk);
    for (size_t i = 0; steps->threads && steps->threads->release && i < pass->record_count; i++)
        steps->threads->release(record_at(pass, i));
    free(pass->records);
    copy_stacks(pass);
    if (pass->builder)
        task_builder_finish(pass->builder);
    vector_free(&pass->stacks);
    free(pass->verdicts);
    thread_finder_free(&pass->threads);
    warnings_free(&pass->dropped);
}

/* A pass over the running target leaves most of the time to what follows. */
static int64_t share_of(int64_t deadline)
{
    int64_t now = clock_now();
    return now + (deadline - now) / 4;
}

size_t walker_rehearse(struct walker *walker, struct target *target,
                       const struct snapshot *snapshot, int64_t deadline)
{
    if (!walker->steps->follows_pointers || target->core)
        return 0;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &target->memory);
    read_plan_init(&walker->plan, &cache.memory);
    AUTO_COPIER struct memory_copier reader;
    memory_copier_init(&reader, &walker->plan.memory, snapshot, share_of(deadline));
    struct pass pass;
    begin(&pass, walker, PASS_REHEARSAL, &reader.copier);
    run(&pass);
    return read_plan_finish(&walker->plan) + pass.stack_bytes;
}

void walker_copy(struct walker *walker, struct copier *copier, enum copy_scope scope)
{
    bool is_planned =
        walker->steps->follows_pointers && (scope == COPY_ALL || scope == COPY_URGENT);
    struct planned_copier planned = {0};
    if (is_planned)
        planned_copier_fetch(&planned, &walker->plan, copier);
    struct pass pass;
    begin(&pass, walker, PASS_STOP, is_planned ? &planned.copier : copier);
    pass.scope = scope;
    if (scope != COPY_THREAD)
        walker->threads.count = 0;
    run(&pass);
    if (scope != COPY_THREAD)
        vector_sort_by(&walker->threads, .tid);
    // Whatever was left out, the capture must know that it is missing.
    copier->exhausted |= pass.is_spent && pass.tasks < MAX_TASKS;
    planned_copier_free(&planned);
}

void walker_recheck(struct walker *walker, struct target *target, const struct snapshot *snapshot,
                    int64_t deadline)
{
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &target->memory);
    AUTO_COPIER struct memory_copier reader;
    memory_copier_init(&reader, walker->steps->follows_pointers ? &cache.memory : &target->memory,
                       snapshot, share_of(deadline));
    reader.copier.may_change = true;
    struct pass pass;
    begin(&pass, walker, PASS_RECHECK, &reader.copier);
    run(&pass);
    vector_sort_by(&walker->fingerprints, ITSELF);
    walker->was_rechecked = true;
}

bool walker_list(struct walker *walker, const struct instant *instant, struct tasks *tasks,
                 struct warnings *warnings, int64_t deadline)
{
    AUTO_COPIER struct memory_copier reader;
    memory_copier_init_snapshot(&reader, instant->snapshot);
    struct pass pass;
    begin(&pass, walker, PASS_FINAL, &reader.copier);
    pass.deadline = deadline;
    pass.walk.instant = instant;
    pass.walk.tasks = tasks;
    pass.stood_still = snapshot_stood_still(instant->snapshot);
    pass.verdicts = xcalloc(reader.copier.thread_count + 1, sizeof(*pass.verdicts));
    // After a copy that was cut short, what is missing is no fault of the runtime's.
    if (instant->snapshot->runtimes_copied)
        pass.walk.warnings = warnings;
    pass.builder = task_builder_new(instant, tasks, &pass.threads, warnings);
    run(&pass);
    if (pass.is_spent)
        warnings_add(warnings, WARNING_INCOMPLETE, "fibers_incomplete",
                     "only the first %zu fibers are listed: %s", pass.tasks,
                     pass.tasks >= MAX_TASKS ? "that is the limit" : "raise --timeout");
    // They would have held still in a longer stop.
    return pass.walk.is_torn ||
           (walker->has_fibers && instant->snapshot->copied_ahead && pass.walk.moved);
}

void walker_free(struct walker *walker)
{
    read_plan_free(&walker->plan);
    vector_free(&walker->threads);
    vector_free(&walker->fingerprints);
}
