/* Reads PHP's chain of calls. Their names are read with them, since a request's end frees them. */
#pragma once

#include "remote/record.h"
#include "runtimes/php/layout.h"
#include "tasks/script_stack.h"

#define PHP_LABEL "php"

/* Set `remote`. The names that it gives last until it is freed. */
struct php_reader {
    struct remote remote;
    struct hash_map functions;
    struct arena names;
};

/*
 * From `frame` outwards, to the end of the chain or to the frame at the bottom of a fiber, which it
 * returns. That one's caller is in the stack that has resumed the fiber.
 */
uint64_t php_read_calls(struct php_reader *reader, uint64_t frame, struct script_stack *stack);
/* A frame that is running has its place in a register, and stores it only now and then. */
void php_place_running_call(struct php_reader *reader, const struct php_build *build,
                            const struct thread *thread, struct script_stack *stack);
void php_reader_free(struct php_reader *reader);
