/* Which Ruby is loaded, and where the members of its structs are. */
#pragma once

#include "modules/module_set.h"
#include "remote/layout.h"
#include "runtimes/runtime.h"
#include "snapshot/memory.h"
#include "tasks/interpreter_runs.h"

enum ruby_field {
    VM_RACTORS,
    VM_MAIN_RACTOR,
    RACTOR_NODE,
    RACTOR_THREADS,
    RACTOR_GVL_OWNER,
    RACTOR_GVL_QUEUE,
    THREAD_RACTOR,
    THREAD_CONTEXT,
    THREAD_NATIVE,
    THREAD_GVL_NODE,
    THREAD_STATUS,
    THREAD_LOCKING,
    THREAD_NAME,
    NATIVE_PTHREAD,
    NATIVE_TID,
    CONTEXT_STACK,
    CONTEXT_STACK_WORDS,
    CONTEXT_FRAME,
    CONTEXT_FIBER,
    CONTEXT_THREAD,
    CONTEXT_MACHINE_TOP,
    CONTEXT_MACHINE_SIZE,
    FIBER_CONTEXT,
    FRAME_WHOLE,
    FRAME_PC,
    FRAME_CODE,
    FRAME_SELF,
    FRAME_ENVIRONMENT,
    METHOD_DEFINITION,
    DEFINITION_ID,
    CODE_BODY,
    BODY_LENGTH,
    BODY_INSTRUCTIONS,
    BODY_PATH,
    BODY_LABEL,
    BODY_LINES,
    BODY_LINE_COUNT,
    BODY_RANKS,
    OBJECT_TYPE,
    OBJECT_FLAG_1,
    STRING_LENGTH,
    STRING_EMBEDDED_LENGTH,
    STRING_POINTER,
    STRING_EMBEDDED,
    ARRAY_POINTER,
    ARRAY_EMBEDDED,
    DATA_TYPE,
    DATA_TYPED_FLAG,
    DATA_POINTER,
    MUTEX_FIBER,
    MONITOR_MUTEX,
    RUBY_FIELD_COUNT,
};

struct ruby_build {
    struct interpreter_loop loop;
    uint64_t vm_pointer;
    struct layout layout;
};

/* Its facts are a struct ruby_build. */
bool ruby_load(struct binary *binary, struct process *process);
