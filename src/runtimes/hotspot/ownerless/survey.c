#include "runtimes/hotspot/ownerless/survey.h"

#include "runtimes/hotspot/frames.h"
#include "runtimes/hotspot/waits.h"

/* An interpreted frame keeps its variables in its caller's, and a compiled one has inlined some. */
#define FRAME_REACH 512

void java_survey_init(struct java_survey *survey, const struct java_model *model,
                      struct task_walk *walk, const struct java_threads *threads)
{
    *survey = (struct java_survey){model->jvm, walk};
    page_cache_init(&survey->cache, &model->jvm->process->target->memory);
    survey->heap = java_heap_of(model, &survey->cache.memory);
    VECTOR_EACH (java, threads) {
        const struct thread_task *task = walk_task(walk, java->record.thread);
        struct surveyed_thread thread = {java, {task->task.tid}, &task->trace, task->task.wait};
        VECTOR_EACH (frame, &task->trace.frames) {
            const char *function = java_frame_function(&walk->tasks->stacks, frame);
            thread.runs_program = thread.runs_program || (function && !java_is_library(function));
        }
        vector_push(&survey->threads, thread);
    }
}

void java_survey_free(struct java_survey *survey)
{
    page_cache_free(&survey->cache);
    vector_free(&survey->threads);
}

const struct trace_frame *java_find_frame(const struct java_survey *survey,
                                          const struct surveyed_thread *thread,
                                          const char *const *patterns)
{
    VECTOR_EACH (frame, &thread->trace->frames)
        if (string_matches(java_frame_function(&survey->walk->tasks->stacks, frame), patterns))
            return frame;
    return NULL;
}

uint64_t java_find_in_frame(struct java_heap *heap, const struct surveyed_thread *thread,
                            const struct trace_frame *frame, const char *const *classes,
                            const char *link, uint64_t target)
{
    const struct maps *maps = heap->model->jvm->process->maps;
    uint64_t end = frame ? MIN(frame->sp + FRAME_REACH, thread->java->stack.end) : 0;
    for (uint64_t at = frame ? frame->sp : 0; at < end; at += sizeof(uint32_t)) {
        uint64_t word = remote_word(&heap->memory, at);
        uint64_t candidates[] = {
            at % WORD ? 0 : java_decode_wide(heap, word),
            heap->model->has_narrow_references ? java_decode_narrow(heap, (uint32_t)word) : 0};
        for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
            const struct mapping *mapping =
                candidates[i] % WORD ? NULL : maps_find(maps, candidates[i]);
            if (mapping && mapping->writable && java_is_a(heap, candidates[i], classes) &&
                (!link || java_follow(heap, candidates[i], link) == target))
                return candidates[i];
        }
    }
    return 0;
}

struct address_range java_frames_of(const struct surveyed_thread *thread)
{
    const struct java_thread *java = thread->java;
    uint64_t sp = java->last_java_frame.sp
                      ?: thread->trace->frames.count ? thread->trace->frames.items->sp
                                                     : 0;
    return (struct address_range){sp < java->stack.start ? java->stack.end : sp, java->stack.end};
}

struct observation *java_survey_observe(struct java_survey *survey, struct observation seen)
{
    return observe(survey->walk->tasks->arena, &survey->walk->tasks->observed, seen);
}
