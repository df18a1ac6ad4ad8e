#include "runtimes/rust/thread_waits.h"

#include "arch/syscalls.h"
#include "base/text.h"
#include "runtimes/rust/guards.h"
#include "symbolize/symbolize.h"

#define TELLING_FRAMES 32
#define MAX_HOLDERS 16

enum access { NO_LOCK, EXCLUSIVE, SHARED };

struct form {
    const char *function;
    const char *kind;
    const char *words; /* NULL for a lock, and for a wait that another form further out explains */
    enum access access;
    bool is_parked; /* its futex is the thread's own, and not in the lock */
};

static const struct form forms[] = {
    {"std::sys::*::Mutex*::lock_contended", "Mutex", NULL, EXCLUSIVE},
    {"std::sys::*::RwLock*::read_contended", "RwLock", NULL, SHARED},
    {"std::sys::*::RwLock*::write_contended", "RwLock", NULL, EXCLUSIVE},
    {"parking_lot::*::RawMutex*::lock_slow", "Mutex", NULL, EXCLUSIVE, true},
    {"parking_lot::*::RawRwLock*::lock_shared_slow", "RwLock", NULL, SHARED, true},
    {"parking_lot::*::RawRwLock*::lock_exclusive_slow", "RwLock", NULL, EXCLUSIVE, true},
    {"std::sy*::Condvar*::wait*", "Condvar", "waiting on a Condvar"},
    {"parking_lot::*::Condvar*::wait*", "Condvar", "waiting on a Condvar"},
    {"std::sync::*::Barrier*::wait", "barrier", "waiting at a Barrier"},
    {"std::sync::mp?c::*::recv*", "channel", "waiting to receive from a channel"},
    {"std::sync::mp?c::*::send*", "channel send", "waiting to send to a channel"},
    {"crossbeam_channel::*::recv*", "channel", "waiting to receive from a channel"},
    {"crossbeam_channel::*::send*", "channel send", "waiting to send to a channel"},
    {"std::thread::scoped::scope*", "scope", "waiting for the threads of a scope"},
    {"tokio::runtime::*::Context*::park*", "idle", "waiting for tasks"},
    {"tokio::runtime::blocking::pool::Inner*::run", "idle", "waiting for tasks"},
    {"tokio::*::block_on*", "block_on", "waiting in block_on"},
};

/* The newer kind of symbol puts a method's type in angle brackets. */
static const char *path_of(const char *function)
{
    return function && *function == '<' ? function + 1 : function;
}

static bool is_library(const char *function)
{
    return string_matches(path_of(function), LIST("std::*", "core::*", "alloc::*", "parking_lot*",
                                                  "lock_api::*", "tokio::*", "crossbeam_*"));
}

struct sight {
    const struct form
        *form; /* the outermost that this frame has before any of the program's code */
    bool has_own_code;
};

static struct sight look_at(struct module *module, uint64_t address)
{
    struct arena arena = {0};
    struct code_names names = {&arena};
    struct sight sight = {0};
    symbolize_in_module(module, address, &names);
    VECTOR_EACH (name, &names.chain) {
        sight.has_own_code |=
            name->function && strstr(name->function, "::") && !is_library(name->function);
        for (size_t i = 0; !sight.has_own_code && i < ARRAY_SIZE(forms); i++)
            if (string_matches(path_of(name->function), LIST(forms[i].function)) &&
                (!sight.form || same_string(sight.form->kind, "Condvar")))
                sight.form = &forms[i];
    }
    vector_free(&names.chain);
    arena_free(&arena);
    return sight;
}

struct listing {
    struct process *process;
    struct task_walk *walk;
    struct hash_map sights;
    struct value_reader values;
    bool has_guards;
    struct rust_guards guards;
};

/* A Condvar is what many other waits are made of. */
static const struct form *form_of(struct listing *listing, const struct trace *trace)
{
    const struct form *form = NULL;
    for (size_t i = 0; i < MIN(trace->frames.count, TELLING_FRAMES); i++) {
        uint64_t address = trace_frame_address(&trace->frames.items[i]);
        struct module *module = module_set_find(listing->process->modules, address);
        if (module && !hash_map_find(&listing->sights, address)) {
            struct sight seen = look_at(module, address);
            hash_map_put(&listing->sights, address,
                         (uintptr_t)arena_copy(&listing->values.arena, &seen, sizeof(seen)));
        }
        const struct sight *sight = hash_map_pointer(&listing->sights, address);
        form = sight && sight->form ? sight->form : form;
        if (!sight || sight->has_own_code || (form && !same_string(form->kind, "Condvar")))
            break;
    }
    return form;
}

static struct frame_view view_of(struct listing *listing, const struct thread *thread)
{
    return (struct frame_view){&listing->values, walk_trace(listing->walk, thread), 0,
                               &listing->walk->instant->snapshot->bytes.memory};
}

/* A guard of the waiter's own counts only if nobody else has one, since it may have been dropped.
 */
static size_t find_holders(struct listing *listing, size_t waiter, enum access access,
                           struct wait *wait, struct task_link links[MAX_HOLDERS])
{
    const struct copier *reader = listing->walk->reader;
    for (size_t i = 0; !listing->has_guards && i < reader->thread_count; i++)
        if (reader->threads[i].consistent)
            rust_find_guards(view_of(listing, &reader->threads[i]), i, &listing->guards);
    listing->has_guards = true;
    size_t count = 0, writers = 0;
    bool has_own = false;
    VECTOR_EACH (guard, &listing->guards.list) {
        if (wait->address < guard->lock.start || wait->address >= guard->lock.end)
            continue;
        pid_t tid = reader->threads[guard->thread].inner_tid;
        has_own |= guard->thread == waiter && !(guard->is_shared && access == SHARED);
        if (guard->thread == waiter || (guard->is_shared && access == SHARED) ||
            count == MAX_HOLDERS || (count && links[count - 1].thread.inner_tid == tid))
            continue;
        writers += !guard->is_shared;
        links[count++] = (struct task_link){.thread.inner_tid = tid};
    }
    if (!count && has_own)
        links[count++] = (struct task_link){.thread.inner_tid = reader->threads[waiter].inner_tid};
    return writers && count > 1 ? 0 : count;
}

static void add_wait(struct listing *listing, size_t index, const struct form *form)
{
    struct task_walk *walk = listing->walk;
    const struct thread *thread = &walk->reader->threads[index];
    struct task_link links[MAX_HOLDERS];
    struct found_task found = {
        .kind = FOUND_THREAD,
        .task.runtime = RUST_LABEL,
        .key = index + 1,
        .thread.inner_tid = thread->inner_tid,
        .wait = {form->kind, .description = form->words,
                 .class = form->access ? WAIT_LOCK : WAIT_EVENT,
                 .timed = syscall_is_timed(syscall_info(walk->reader->arch, thread->syscall.number),
                                           &thread->syscall),
                 .stalled = same_string(form->kind, "channel send"),
                 .is_idle = same_string(form->kind, "idle")},
        .holders = links,
        .is_checked = true,
    };
    struct wait *wait = &found.wait;
    if (form->access)
        wait->address = form->is_parked ? rust_find_self(view_of(listing, thread),
                                                         LIST("RawMutex", "RawRwLock"))
                                        : thread->syscall.argument[0];
    if (wait->address) {
        char *name =
            (char *)name_of_data(listing->process->modules, wait->address, walk->tasks->arena);
        // The futex is somewhere within a small static, which is just the lock.
        if (name && string_matches(name, LIST("*+0x?")))
            *strrchr(name, '+') = '\0';
        wait->object = name;
        found.holder_count =
            thread->consistent ? find_holders(listing, index, form->access, wait, links) : 0;
    }
    walk_add(walk, &found);
}

void rust_add_thread_waits(struct process *process, struct task_walk *walk)
{
    struct listing listing = {
        process, walk,
        .values = {process->modules, walk->instant->unwinder, &process->target->memory, true}};
    for (size_t i = 0; i < walk->reader->thread_count; i++) {
        const struct thread *thread = &walk->reader->threads[i];
        const struct form *form =
            syscall_info(walk->reader->arch, thread->syscall.number)->decoder == DECODE_FUTEX
                ? form_of(&listing, walk_trace(walk, thread))
                : NULL;
        if (form)
            add_wait(&listing, i, form);
    }
    hash_map_free(&listing.sights);
    vector_free(&listing.guards.list);
    value_reader_free(&listing.values);
}
