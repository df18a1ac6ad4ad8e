/* From a place in the JVM's code to Java methods and lines. */
#pragma once

#include "runtimes/hotspot/jvm.h"

/* What one machine frame stands for. */
struct java_place {
    const struct logical_frame *frames; /* innermost first; none for a stub */
    size_t count;
    const char *stub;    /* its name, if it is one */
    uint64_t blob;       /* 0 in the interpreter */
    uint64_t frame_size; /* of that blob */
    bool is_exact;       /* the compiler has recorded this very pc, or need not have */
};

/* These give NULL where there is no such code. What they give lasts as long as the JVM. */
const struct java_place *java_interpreted_place(struct jvm *jvm, uint64_t address,
                                                uint64_t bytecode_pointer);
/* Between the places that the compiler has recorded, it gives the next. */
const struct java_place *java_compiled_place(struct jvm *jvm, uint64_t pc);
/* For a frame that has made a call. Its pc is elsewhere if its code has since been discarded. */
const struct java_place *java_caller_place(struct jvm *jvm, uint64_t pc, struct memory *stack,
                                           uint64_t sp);

/* Whether a frame of one of those places is at a call that directly follows a constructor's. */
bool java_calls_new_object(const struct jvm *jvm, const struct code_name *frame);
