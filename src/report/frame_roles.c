#include "report/frame_roles.h"

#include "modules/libc.h"
#include "runtimes/known_names.h"

#include <ctype.h>

/* How many of the program's innermost frames can say what a wait is for. */
#define TELLING_FRAMES 8
#define LONGEST_WORD 16

enum frame_role frame_role_of(const struct report_process *process,
                              const struct report_frame *frame)
{
    // These are inlined into the program, or linked into it.
    static const char *const functions[] = {"__*",       "_IO_*",  "_dl_*",  "_int_*",
                                            "pthread_*", "std::*", "_start", "stackdump_fiber_*",
                                            NULL};
    static const char *const files[] = {"/usr/include/*", "/usr/lib/gcc/*", "*/include/c++/*",
                                        NULL};
    struct frame_names names = report_frame_names(process, frame);
    bool is_script = frame_is_script(frame);
    if (frame->signal_frame || is_toolchain_file(names.module) || is_system_frame(&names) ||
        (!is_script && string_matches(frame->function, functions)) ||
        string_matches(frame->file, files))
        return FRAME_LIBC;
    if (is_script_runner(&names))
        return FRAME_LIBRARY;
    if (frame->plumbing || is_runtime_frame(&names))
        return FRAME_RUNTIME;
    if (is_package_frame(&names))
        return FRAME_LIBRARY;
    // A library with source lines is likely to be the user's, wherever it is installed.
    bool is_installed = string_matches(names.module, LIST("/lib*/lib*.so*", "/usr/lib*/lib*.so*"));
    return is_well_known_library(names.module) || (is_installed && !frame->file) ? FRAME_LIBRARY
                                                                                 : FRAME_OWN;
}

/* Whether a function's name, split at underscores and capitals, has one of the words. */
static bool has_word(const char *name, const char *const *words)
{
    for (const char *at = name; at && *at && (!strchr("(<", *at) || at[1] == '*');) {
        char word[LONGEST_WORD] = "";
        size_t length = 0;
        while (isalpha((unsigned char)at[length]) &&
               !(length && isupper((unsigned char)at[length]) &&
                 islower((unsigned char)at[length - 1])))
            length++;
        for (size_t i = 0; i < length && length < sizeof(word); i++)
            word[i] = (char)tolower((unsigned char)at[i]);
        if (string_in(word, words))
            return true;
        at += MAX(length, 1);
    }
    return false;
}

static bool is_a_threads_job(const char *name)
{
    return has_word(name,
                    LIST("thread", "main", "loop", "run", "worker", "monitor", "task", "daemon"));
}

/* Such as LockAcquire, lock_wait or ngx_shmtx_lock. */
static bool names_locking(const char *name)
{
    return has_word(name, LIST("lock", "mutex", "lwlock")) && !is_a_threads_job(name) &&
           !has_word(name, LIST("cond", "condition", "with", "under")) &&
           (has_word(name, LIST("acquire", "wait", "obtain")) ||
            string_matches(name, LIST("*[_:.]lock", "*Lock", "*.lock(*", "*::[Ll]ock(*")));
}

/* An interpreter's frames stand for the script only where the script's own are not known. */
static void demote_script_runners(struct report_stack *stack)
{
    if (!stack_has_script(stack))
        return;
    VECTOR_EACH (frame, &stack->frames)
        if (frame->role == FRAME_LIBRARY &&
            is_script_runner(&(struct frame_names){.function = frame->function}))
            frame->role = FRAME_RUNTIME;
}

void stack_judge(struct report_stack *stack)
{
    demote_script_runners(stack);
    size_t telling = 0;
    const struct report_frame *callee = NULL;
    stack->has_own_frames = stack->takes_a_lock = stack->retries = false;
    VECTOR_EACH (frame, &stack->frames) {
        if (frame->role >= FRAME_RUNTIME)
            continue;
        // What the program has asked of its runtime.
        if (!telling && frame != stack->frames.items && frame[-1].role == FRAME_RUNTIME)
            stack->takes_a_lock = names_locking(frame[-1].function);
        stack->has_own_frames = true;
        if (++telling <= TELLING_FRAMES) {
            stack->takes_a_lock |= names_locking(frame->function);
            stack->retries |= has_word(frame->function, LIST("retry", "busy", "backoff")) &&
                              !is_a_threads_job(frame->function);
        }
        if (frame->role == FRAME_LIBRARY) {
            callee = frame;
            continue;
        }
        // A library that was asked for something else than waiting does not sleep for nothing.
        stack->retries |=
            callee && callee->function && !is_a_threads_job(callee->function) &&
            !has_word(callee->function, LIST("sleep", "usleep", "msleep", "nanosleep", "wait",
                                             "delay", "pause", "poll", "dispatch", "exec"));
        callee = NULL;
        if (telling >= TELLING_FRAMES)
            break;
    }
}

void report_assign_roles(struct report *report)
{
    VECTOR_EACH (process, &report->processes) {
        struct key_map known = {0};
        VECTOR_EACH (stack, &process->stacks) {
            VECTOR_EACH (frame, &stack->frames) {
                struct key key = {{(uint64_t)frame->module, frame->pc, (uintptr_t)frame->origin,
                                   (uintptr_t)frame->assembly},
                                  {frame->function, frame->file}};
                if (!key_map_find(&known, key))
                    key_map_put(&known, key, frame_role_of(process, frame));
                frame->role = (enum frame_role) * key_map_find(&known, key);
            }
            stack_judge(stack);
        }
        key_map_free(&known);
    }
}

const struct report_frame *first_signal_frame(const struct report_stack *stack)
{
    VECTOR_EACH (frame, &stack->frames)
        if (frame->signal_frame)
            return frame;
    return NULL;
}

const struct report_frame *first_own_frame(const struct report_stack *stack,
                                           const struct report_frame *from)
{
    const struct report_frame *library = NULL;
    VECTOR_EACH (frame, &stack->frames) {
        if (frame >= from && frame->role == FRAME_OWN)
            return frame;
        if (frame >= from && frame->role == FRAME_LIBRARY && !library)
            library = frame;
    }
    return library;
}

const struct report_frame *telling_frame(const struct report_stack *stack)
{
    const struct report_frame *own = first_own_frame(stack, stack->frames.items), *named = NULL;
    if (own && own->file)
        return own;
    // Without a line, a name that says what is going on is best, and any name beats an address.
    VECTOR_EACH (frame, &stack->frames) {
        if (!own || frame < own || frame->role > own->role || !frame->function)
            continue;
        if (!stack->takes_a_lock || names_locking(frame->function))
            return frame;
        named = named ? named : frame;
    }
    return named ? named : own;
}
