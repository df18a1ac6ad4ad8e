/* Reads the control frames of a thread or a fiber, and later names them. */
#pragma once

#include "base/key_map.h"
#include "remote/page_cache.h"
#include "runtimes/ruby/objects.h"
#include "tasks/script_stack.h"

#define RUBY_LABEL "ruby"

/* What a frame's code is called. It reads the running target, where that does not change. */
struct ruby_namer {
    struct page_cache cache;
    struct remote cached;
    struct remote direct;
    uint64_t symbols;
    struct key_map places; /* by code and instruction */
    struct key_map bodies;
    struct arena arena;
};

/* A call's code is the body of its instruction sequence, or the ID of a method written in C. */
void ruby_read_calls(const struct remote *remote, uint64_t context, struct script_stack *stack);

void ruby_namer_init(struct ruby_namer *namer, const struct ruby_build *build, struct memory *live);
/* `is_running` says that the innermost call may be between two instructions. */
void ruby_name_calls(struct ruby_namer *namer, struct script_stack *stack, bool is_running);
void ruby_namer_free(struct ruby_namer *namer);
