/* The providers that apply to one process, called together. provider.h describes the steps. */
#pragma once

#include "runtimes/provider.h"

struct runtime {
    const struct provider *provider;
    void *state;
};

/* All zeros is an empty set. */
struct runtimes {
    VECTOR(struct runtime) found;
    bool wants_tasks;
};

void runtimes_detect(struct runtimes *runtimes, struct runtime_context *context);
/* Returns about how many bytes the copy will take. */
size_t runtimes_prepare(const struct runtimes *runtimes, struct runtime_context *context);
bool runtimes_will_copy(const struct runtimes *runtimes);
/* The argument is the struct runtimes. */
void runtimes_copy(const void *argument, struct copier *copier);
void runtimes_add_code(const struct runtimes *runtimes, struct runtime_context *context);
void runtimes_list(const struct runtimes *runtimes, struct runtime_context *context,
                   struct tasks *tasks);
void runtimes_free(struct runtimes *runtimes);
