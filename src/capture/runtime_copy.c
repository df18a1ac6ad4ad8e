#include "capture/runtime_copy.h"

#include "remote/memory_copier.h"
#include "remote/page_cache.h"

#define LONGEST_REPEATED_COPY (600 * MICROSECOND)

static struct copier *copier_for(struct tracer *tracer, struct thread *threads, size_t count)
{
    struct copier *copier = &tracer->recorder.copier;
    copier->maps = tracer->maps.current;
    copier->threads = threads;
    copier->thread_count = count;
    copier->deadline = tracer->deadline;
    return copier;
}

/* Some runtimes know a thread only by its pointer, which one that runs has yet to show us. */
static void identify_running_threads(struct tracer *tracer)
{
    EACH_TRACEE (tracee, tracer)
        if (tracee->role == ROLE_RUNNING)
            recover_thread_pointer(&tracer->stacks, tracee->thread);
}

/* Returns whether all was copied. These bytes go on top of the stacks'. */
static bool copy(struct tracer *tracer, struct copier *through, enum copy_scope scope)
{
    struct recorder *recorder = &tracer->recorder;
    recorder->round = tracer->workspace->round;
    if (tracer->request->copy_more)
        tracer->request->copy_more(tracer->request->argument, through, scope);
    bool is_whole = !recorder->copier.exhausted;
    recorder->round = EVERY_ROUND;
    recorder->copier.deadline = NO_DEADLINE;
    recorder->copier.exhausted = false;
    return is_whole;
}

static void copy_everything(struct tracer *tracer, enum copy_scope scope)
{
    struct workspace *workspace = tracer->workspace;
    workspace->runtimes_copied =
        copy(tracer, copier_for(tracer, workspace->threads, workspace->thread_count), scope);
    tracer->has_copied = true;
}

void copy_runtimes(struct tracer *tracer)
{
    copy_everything(tracer, tracer->request->options->stop == STOP_ALL ? COPY_ALL : COPY_URGENT);
}

void copy_runtimes_ahead(struct tracer *tracer)
{
    struct workspace *workspace = tracer->workspace;
    const struct capture_request *request = tracer->request;
    if (!request->copy_more || request->copies_all_in_stop)
        return;
    identify_running_threads(tracer);
    size_t logged = workspace->log_count;
    workspace_make_ready(workspace, request->more_bytes);
    // Our own time, since a loaded machine may take the CPU from us at any point.
    int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    copy_everything(tracer, COPY_URGENT);
    workspace->copied_ahead = clock_read(CLOCK_THREAD_CPUTIME_ID) - began > LONGEST_REPEATED_COPY;
    if (!workspace->copied_ahead)
        workspace->log_count = logged;
}

/* Reads whole pages, and records only what is asked for: the rest may be of other threads. */
struct sparing_copier {
    struct copier copier;
    struct recorder *recorder;
    struct page_cache *pages;
};

static size_t read_sparingly(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct sparing_copier *sparing = CONTAINER_OF(self, struct sparing_copier, copier.memory);
    size_t got = sparing->pages->memory.read(&sparing->pages->memory, address, buffer, size);
    return got ? recorder_keep(sparing->recorder, (struct span){address, got, buffer}).size : 0;
}

static void copy_directly(struct copier *self, const struct address_range *ranges, size_t count,
                          struct span *copied)
{
    struct copier *direct = &CONTAINER_OF(self, struct sparing_copier, copier)->recorder->copier;
    direct->copy(direct, ranges, count, copied);
}

void copy_runtimes_of_thread(struct tracer *tracer, struct thread *thread)
{
    if (!tracer->request->copies_threads || !tracer->has_copied)
        return;
    if (!tracer->pages.source)
        page_cache_init(&tracer->pages, &tracer->target->memory);
    page_cache_forget(&tracer->pages);
    struct sparing_copier sparing = {*copier_for(tracer, thread, 1), &tracer->recorder,
                                     &tracer->pages};
    sparing.copier.memory.read = read_sparingly;
    sparing.copier.copy = copy_directly;
    copy(tracer, &sparing.copier, COPY_THREAD);
}

void index_runtime_threads(struct tracer *tracer)
{
    if (!tracer->request->copies_threads)
        return;
    identify_running_threads(tracer);
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &tracer->target->memory);
    AUTO_COPIER struct memory_copier live;
    memory_copier_init(&live, &cache.memory, tracer->snapshot, tracer->deadline);
    live.copier.threads = tracer->workspace->threads;
    live.copier.thread_count = tracer->workspace->thread_count;
    copy(tracer, &live.copier, COPY_INDEX);
}
