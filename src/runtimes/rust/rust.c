/* Rust: what its threads wait for, and tokio's tasks. Nothing is read in the stop. */
#include "base/text.h"
#include "modules/dwarf_image.h"
#include "runtimes/rust/futures.h"
#include "runtimes/rust/thread_waits.h"
#include "runtimes/rust/tokio.h"
#include "runtimes/rust/workers.h"

#define MAX_SEARCHED (16 * MIB)

struct rust {
    struct process *process;
    VECTOR(struct module *) with_tokio;
};

static bool section_has(const struct module *module, const char *section, const char *text)
{
    struct span span = elf_file_section(module->file, section);
    return span.size && memmem(span.bytes, MIN(span.size, MAX_SEARCHED), text, strlen(text));
}

/* Source paths are kept for panics, even in a stripped program. Its facts are whether it has tokio.
 */
static bool load(struct binary *binary, struct process *process UNUSED)
{
    struct module *module = binary->module;
    GElf_Shdr header;
    IN_MODULE (module, GUARD_FILE) {
        // Older compilers leave no comment, but all that unwinds has this table.
        bool is_rust =
            module->file && (section_has(module, ".comment", "rustc") ||
                             (module->is_executable &&
                              elf_file_find_section(module->file, ".gcc_except_table", &header) &&
                              section_has(module, ".rodata", "library/std/src/")));
        *(bool *)binary->facts = is_rust && section_has(module, ".rodata", "/src/runtime/task/") &&
                                 section_has(module, ".rodata", "tokio");
        return is_rust;
    }
    return false;
}

static void *detect(struct process *process, const struct binaries *binaries)
{
    struct rust *rust = xcalloc(1, sizeof(*rust));
    rust->process = process;
    VECTOR_EACH (binary, &binaries->list)
        if (*(bool *)binary->facts)
            vector_push(&rust->with_tokio, binary->module);
    dwarf_image_want_locations();
    return rust;
}

static struct code_source *keep_registers(UNUSED void *state, const struct instant *instant)
{
    unwinder_keep_registers(instant->unwinder);
    return NULL;
}

static void ask_for_registers(void *state, const struct instant *instant, const struct tasks *tasks)
{
    rust_ask_for_registers(((struct rust *)state)->process, instant, tasks);
}

static void describe(void *state, struct task_walk *walk)
{
    struct rust *rust = state;
    rust_add_thread_waits(rust->process, walk);
    for (size_t i = 0; walk->wants_fibers && i < rust->with_tokio.count; i++) {
        tokio_add_tasks(rust->process, walk, rust->with_tokio.items[i]);
        tokio_observe_workers(walk, rust->with_tokio.items[i]);
    }
}

static void destroy(void *state)
{
    vector_free(&((struct rust *)state)->with_tokio);
    free(state);
}

static bool is_library(const struct frame_names *frame)
{
    const char *name = frame->function;
    return name &&
           string_matches(name + (*name == '<'),
                          LIST("std::*", "core::*", "alloc::*", "tokio::*", "mio::*",
                               "parking_lot*::*", "lock_api::*", "* as core::ops::function::Fn*"));
}

static struct package package_of(const struct frame_names *frame)
{
    const char *registry = package_under(frame->file, "cargo/registry/src/").name;
    const char *crate = registry ? strchr(registry, '/') : NULL;
    return crate ? (struct package){crate + 1, strcspn(crate + 1, "/")} : (struct package){0};
}

const struct runtime rust_runtime = {
    .info = {.labels = LIST(RUST_LABEL, TOKIO_LABEL),
             .noun = "task",
             .wait_labels = LIST("Mutex", "RwLock", "Condvar", "barrier", "channel send", "scope",
                                 "idle", "block_on", "task", "future"),
             .system_files = LIST("/rustc/*"),
             .system_functions = LIST("core::*"),
             .is_library = is_library,
             .package_of = package_of},
    .load = load,
    .facts_size = sizeof(bool),
    .detect = detect,
    .steps.describe = describe,
    .has_threads = true,
    .code = keep_registers,
    .ask_for_registers = ask_for_registers,
    .destroy = destroy,
};
