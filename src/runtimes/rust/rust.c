/* Rust: what its threads wait for, and tokio's tasks. Nothing is read in the stop. */
#include "base/text.h"
#include "modules/dwarf_image.h"
#include "runtimes/rust/futures.h"
#include "runtimes/rust/thread_waits.h"
#include "runtimes/rust/tokio.h"

#define MAX_SEARCHED (16 * MIB)

struct rust {
    struct process *process;
    VECTOR(struct module *) with_tokio;
};

struct search {
    struct module *module;
    bool is_rust, has_tokio;
};

static bool section_has(const struct module *module, const char *section, const char *text)
{
    struct span span = elf_file_section(module->file, section);
    return span.size && memmem(span.bytes, MIN(span.size, MAX_SEARCHED), text, strlen(text));
}

/* Source paths are kept for panics, even in a stripped program. */
static void search_module(void *argument)
{
    struct search *search = argument;
    const struct module *module = search->module;
    GElf_Shdr header;
    // Older compilers leave no comment, but all that unwinds has this table.
    search->is_rust = section_has(module, ".comment", "rustc") ||
                      (module->is_executable &&
                       elf_file_find_section(module->file, ".gcc_except_table", &header) &&
                       section_has(module, ".rodata", "library/std/src/"));
    search->has_tokio = search->is_rust && section_has(module, ".rodata", "/src/runtime/task/") &&
                        section_has(module, ".rodata", "tokio");
}

static struct search search_once(struct module *module)
{
    static const char key;
    struct search search = {module};
    if (!module_recall(module, &key, &search, sizeof(search)) && module->file &&
        module_guarded(module, search_module, &search))
        module_remember(module, &key, &search, sizeof(search));
    return search;
}

static void *detect(struct process *process)
{
    struct rust rust = {process};
    bool is_present = false;
    VECTOR_EACH (module, &process->modules->loaded) {
        struct search search = search_once(*module);
        if (search.has_tokio)
            vector_push(&rust.with_tokio, *module);
        is_present |= search.is_rust;
    }
    if (!is_present)
        return NULL;
    dwarf_image_want_locations();
    struct rust *kept = xmalloc(sizeof(*kept));
    *kept = rust;
    return kept;
}

static struct code_source *keep_registers(void *state, const struct instant *instant)
{
    (void)state;
    unwinder_keep_registers(instant->unwinder);
    return NULL;
}

static void list(void *state, struct task_walk *walk)
{
    struct rust *rust = state;
    rust_add_thread_waits(rust->process, walk);
    for (size_t i = 0; walk->wants_fibers && i < rust->with_tokio.count; i++)
        tokio_add_tasks(rust->process, walk, rust->with_tokio.items[i]);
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

static bool is_package(const struct frame_names *frame)
{
    return string_matches(frame->file, LIST("*cargo/registry/*.rs"));
}

const struct runtime rust_runtime = {
    .info = {.labels = LIST(RUST_LABEL, TOKIO_LABEL),
             .wait_labels = LIST("Mutex", "RwLock", "Condvar", "barrier", "channel send", "scope",
                                 "idle", "block_on", "task", "future"),
             .is_library = is_library,
             .is_package = is_package},
    .detect = detect,
    .walk = list,
    .reads_afterwards = true,
    .has_threads = true,
    .code = keep_registers,
    .destroy = destroy,
};
