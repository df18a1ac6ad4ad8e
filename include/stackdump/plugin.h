/*
 * The interface of `stackdump --plugin FILE`: a shared library that lists a runtime's tasks, such
 * as an interpreter's coroutines. It runs inside stackdump, never in the target, and exports
 *
 *     const struct stackdump_plugin stackdump_plugin = {STACKDUMP_PLUGIN_HEADER, "name", ...};
 *
 * Every struct starts with its size, and later releases only add fields at the ends, where zero
 * means "not given". So a plug-in works with older and newer releases without being rebuilt.
 */
#ifndef STACKDUMP_PLUGIN_H
#define STACKDUMP_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if a plug-in could not work with an older stackdump, which then refuses it. */
#define STACKDUMP_PLUGIN_VERSION 1

enum stackdump_task_state {
    STACKDUMP_TASK_NEW = 1,
    STACKDUMP_TASK_RUNNING = 2,
    STACKDUMP_TASK_RUNNABLE = 3,
    STACKDUMP_TASK_PARKED = 4,
    STACKDUMP_TASK_DONE = 5,
    STACKDUMP_TASK_FAILED = 6
};

enum stackdump_task_flags {
    /* The wait can end without the holder: by a timeout, say. It is then no certain deadlock. */
    STACKDUMP_TASK_WAIT_TIMED = 1,
    /* The task may have been abandoned, for all that memory tells. */
    STACKDUMP_TASK_UNCERTAIN = 2,
    /* It has more frames, which could not be read. */
    STACKDUMP_TASK_FRAMES_MISSING = 4
};

/* A logical frame: one that has a name and no machine code. */
struct stackdump_frame {
    uint32_t size; /* sizeof(struct stackdump_frame) */
    uint32_t line;
    const char *function;
    const char *file;
};

/* All but `size` and `id` may be left zero. */
struct stackdump_task {
    uint32_t size;  /* sizeof(struct stackdump_task) */
    uint32_t state; /* enum stackdump_task_state */
    uint64_t id;    /* not 0, and unique among the plug-in's tasks */
    const char *name;
    uint32_t flags; /* enum stackdump_task_flags */
    int32_t thread; /* that it runs on or is bound to, by the ID that gettid gives in the target */

    /* Innermost first. */
    const struct stackdump_frame *frames;
    size_t frame_count;

    /*
     * For a suspended task with a machine stack of its own, which stackdump walks and shows before
     * the logical frames: the registers as they will be when its switch returns.
     */
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    uint64_t stack_end; /* the address above its stack */

    const char *wait_kind; /* a word such as "mutex" */
    const char *wait_name;
    uint64_t wait_address;
    uint64_t wait_holder;       /* the id of the only task that can end the wait */
    int64_t wait_holder_thread; /* or the only thread */
};

/* What stackdump does for a plug-in. Valid during the call that it was passed to. */
struct stackdump_host {
    uint32_t size;
    uint32_t elf_machine; /* the target's, such as EM_X86_64 */

    /* Copies `size` bytes of the target. Returns 1, or 0 if any of them cannot be read. */
    int (*read)(struct stackdump_host *host, uint64_t address, void *buffer, size_t size);
    /* The same for a C string, which is cut to fit and always terminated. */
    int (*read_string)(struct stackdump_host *host, uint64_t address, char *buffer, size_t size);
    /*
     * In `detect` only: the address of a symbol, or 0. `module` is how the library's file name
     * starts. With NULL, the program's own symbols and all exported ones are searched.
     */
    uint64_t (*find_symbol)(struct stackdump_host *host, const char *module, const char *name);
    /* In `list` only. Copies all that it keeps. Returns 0 when `list` must give up and return. */
    int (*add_task)(struct stackdump_host *host, const struct stackdump_task *task);
    /* Tells the user why tasks are missing, which makes the report incomplete. */
    void (*warn)(struct stackdump_host *host, const char *message);
};

/* Whether this stackdump has a member that a later version of this header added. */
#define STACKDUMP_HOST_HAS(host, member) ((host)->size > offsetof(struct stackdump_host, member))

struct stackdump_plugin {
    uint32_t size;
    uint32_t version;
    const char *name; /* labels its tasks in reports */

    /* Called once a dump, while the target runs. Returns any state, or NULL: not my runtime. */
    void *(*detect)(struct stackdump_host *host);

    /*
     * Reads the tasks and calls add_task for each. It is called several times a dump: as a
     * rehearsal while the target runs, then while it is stopped, where all that it reads is kept,
     * and last on that copy. Only the last call's tasks and warnings count. So it must depend on
     * nothing but the state and what it reads, change neither, and never block.
     */
    void (*list)(const void *state, struct stackdump_host *host);

    /* Frees the state. May be NULL. */
    void (*destroy)(void *state);
};

#define STACKDUMP_PLUGIN_HEADER sizeof(struct stackdump_plugin), STACKDUMP_PLUGIN_VERSION

extern const struct stackdump_plugin stackdump_plugin __attribute__((visibility("default")));

#ifdef __cplusplus
}
#endif

#endif
