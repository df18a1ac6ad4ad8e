#include "runtimes/hotspot/ownerless/observe.h"

#include "runtimes/hotspot/ownerless/connections.h"
#include "runtimes/hotspot/ownerless/executors.h"
#include "runtimes/hotspot/ownerless/exits.h"
#include "runtimes/hotspot/ownerless/reachability.h"
#include "runtimes/hotspot/ownerless/stalls.h"

void java_observe(const struct java_heap *at_stop, struct task_walk *walk,
                  const struct java_threads *threads)
{
    struct jvm *jvm = at_stop->model->jvm;
    if (!layout_has_feature(&jvm->layout, FEATURE_OBJECTS))
        return;
    struct java_survey survey;
    java_survey_init(&survey, at_stop->model, walk, threads);
    java_observe_stalls(&survey, at_stop->is_collecting);
    struct observations *observed = &walk->tasks->observed;
    size_t before = observed->list.count;
    if (java_heap_is_sound(&survey.heap)) {
        java_observe_exit(&survey);
        java_observe_executors(&survey);
        java_observe_connections(&survey);
    }
    // What was read while a collector moved it says nothing.
    if (!java_heap_is_current(&survey.heap))
        observed->list.count = before;
    else if (walk->wants_fibers)
        java_observe_abandoned_waits(&survey);
    java_survey_free(&survey);
}
