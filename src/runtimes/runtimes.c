#include "runtimes/runtimes.h"

#include "runtimes/provider_list.h"

#define DECLARE(name) extern const struct provider name;
#define POINT_TO(name) &(name),
EACH_PROVIDER(DECLARE)
static const struct provider *const providers[] = {EACH_PROVIDER(POINT_TO) NULL};

void runtimes_detect(struct runtimes *runtimes, struct runtime_context *context)
{
    runtimes->wants_tasks = context->options->fibers != FIBERS_NONE;
    for (const struct provider *const *provider = providers; *provider; provider++) {
        void *state = (*provider)->detect(context);
        if (state)
            vector_push(&runtimes->found, (struct runtime){*provider, state});
    }
}

size_t runtimes_prepare(const struct runtimes *runtimes, struct runtime_context *context)
{
    size_t bytes = 0;
    VECTOR_EACH (runtime, &runtimes->found)
        if (runtimes->wants_tasks && runtime->provider->prepare)
            bytes += runtime->provider->prepare(runtime->state, context);
    return bytes;
}

bool runtimes_will_copy(const struct runtimes *runtimes)
{
    VECTOR_EACH (runtime, &runtimes->found)
        if (runtime->provider->copy)
            return runtimes->wants_tasks;
    return false;
}

void runtimes_copy(const void *argument, struct copier *copier)
{
    const struct runtimes *runtimes = argument;
    VECTOR_EACH (runtime, &runtimes->found)
        if (runtime->provider->copy)
            runtime->provider->copy(runtime->state, copier);
}

void runtimes_add_code(const struct runtimes *runtimes, struct runtime_context *context)
{
    VECTOR_EACH (runtime, &runtimes->found)
        if (runtime->provider->add_code)
            runtime->provider->add_code(runtime->state, context);
}

void runtimes_list(const struct runtimes *runtimes, struct runtime_context *context,
                   struct tasks *tasks)
{
    VECTOR_EACH (runtime, &runtimes->found)
        if (runtimes->wants_tasks && runtime->provider->list)
            runtime->provider->list(runtime->state, context, tasks);
}

void runtimes_free(struct runtimes *runtimes)
{
    VECTOR_EACH (runtime, &runtimes->found)
        runtime->provider->destroy(runtime->state);
    vector_free(&runtimes->found);
}
