#include "runtimes/hotspot/live_objects.h"

bool java_visit_live_objects(struct java_heap *heap, struct heap_search *search,
                             const struct java_threads *threads, const struct java_census *census)
{
    // ZGC's heap is shared memory, in which a read would fill a hole.
    if (heap->model->zgc.kind)
        return false;
    struct java_graph graph = {heap, census};
    struct object_graph described = java_graph_describe(&graph, &search->process->target->memory,
                                                        &search->pages.present, search->deadline);
    graph.marking = marking_new(&described);
    java_graph_add_statics(&graph);
    VECTOR_EACH (thread, threads) {
        marking_add_root(graph.marking, java_thread_object(heap, thread));
        const struct thread *native = thread->record.thread;
        marking_add_stack(graph.marking, native,
                          stack_in_use(search->process, native, &graph.arena));
    }
    search->is_cut_short |= !marking_run(graph.marking);
    marking_free(graph.marking);
    java_graph_free(&graph);
    return true;
}
