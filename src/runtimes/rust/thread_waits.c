#include "runtimes/rust/thread_waits.h"

#include "arch/syscalls.h"
#include "base/clock.h"
#include "base/text.h"
#include "runtimes/rust/cleanups.h"
#include "symbolize/symbolize.h"
#include "tasks/claims.h"
#include "tasks/wait_forms.h"

#define TELLING_FRAMES 32
/* A lock that is only busy is not worth stopping a sleeper for. */
#define LONG_WAIT (100 * MILLISECOND)

/* A lock's tag has the claims that keep its waiter out. */
enum { ANY_CLAIM = CLAIM_EXCLUSIVE | CLAIM_SHARED, IS_PARKED = 4 /* on a futex of its own */ };

#define LOCK(function, kind, claims)                                                               \
    {                                                                                              \
        NULL, LIST(function), kind, WAIT_LOCK, .tag = (claims)                                     \
    }

static const struct wait_form forms[] = {
    LOCK("std::sys::*::Mutex*::lock_contended", "Mutex", ANY_CLAIM),
    LOCK("std::sys::*::RwLock*::read_contended", "RwLock", CLAIM_EXCLUSIVE),
    LOCK("std::sys::*::RwLock*::write_contended", "RwLock", ANY_CLAIM),
    LOCK("parking_lot::*::RawMutex*::lock_slow", "Mutex", ANY_CLAIM | IS_PARKED),
    LOCK("parking_lot::*::RawRwLock*::lock_shared_slow", "RwLock", CLAIM_EXCLUSIVE | IS_PARKED),
    LOCK("parking_lot::*::RawRwLock*::lock_exclusive_slow", "RwLock", ANY_CLAIM | IS_PARKED),
    {NULL, LIST("std::sy*::Condvar*::wait*", "parking_lot::*::Condvar*::wait*"), "Condvar",
     WAIT_EVENT, "waiting on a Condvar"},
    {NULL, LIST("std::sync::*::Barrier*::wait"), "barrier", WAIT_EVENT, "waiting at a Barrier"},
    {NULL, LIST("std::sync::mp?c::*::recv*", "crossbeam_channel::*::recv*"), "channel", WAIT_EVENT,
     "waiting to receive from a channel"},
    {NULL, LIST("std::sync::mp?c::*::send*", "crossbeam_channel::*::send*"), "channel send",
     WAIT_EVENT, "waiting to send to a channel", WAIT_STALLED | WAIT_ASKS},
    {NULL, LIST("std::thread::scoped::scope*"), "scope", WAIT_EVENT,
     "waiting for the threads of a scope"},
    {NULL,
     LIST("tokio::runtime::*::Context*::park*", "tokio::runtime::blocking::pool::Inner*::run"),
     "idle", WAIT_EVENT, "waiting for tasks", WAIT_IDLE},
    {NULL, LIST("tokio::*::block_on*"), "block_on", WAIT_EVENT, "waiting in block_on"},
    {0},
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

struct frame_facts {
    const struct wait_form
        *form; /* the outermost that this frame has before any of the program's code */
    bool has_own_code;
};

static struct frame_facts look_at(struct module *module, uint64_t address)
{
    struct arena arena = {0};
    struct code_names names = {&arena};
    struct frame_facts facts = {0};
    symbolize_in_module(module, address, &names);
    VECTOR_EACH (name, &names.chain) {
        facts.has_own_code |=
            name->function && strstr(name->function, "::") && !is_library(name->function);
        if (!facts.has_own_code && (!facts.form || same_string(facts.form->kind, "Condvar")))
            facts.form = wait_form_find(forms, NULL, path_of(name->function)) ?: facts.form;
    }
    vector_free(&names.chain);
    arena_free(&arena);
    return facts;
}

struct listing {
    struct process *process;
    const struct instant *instant;
    const struct tasks *tasks;
    struct task_walk *walk; /* or NULL */
    struct hash_map by_address;
    struct value_reader values;
    bool has_guards;
    struct rust_guards guards;
};

/* A Condvar is what many other waits are made of. */
static const struct wait_form *form_of(struct listing *listing, const struct trace *trace)
{
    const struct wait_form *form = NULL;
    for (size_t i = 0; i < MIN(trace->frames.count, TELLING_FRAMES); i++) {
        uint64_t address = trace_frame_address(&trace->frames.items[i]);
        struct module *module = module_set_find(listing->process->modules, address);
        if (module && !hash_map_find(&listing->by_address, address)) {
            struct frame_facts seen = look_at(module, address);
            hash_map_put(&listing->by_address, address,
                         (uintptr_t)arena_copy(&listing->values.arena, &seen, sizeof(seen)));
        }
        const struct frame_facts *facts = hash_map_pointer(&listing->by_address, address);
        form = facts && facts->form ? facts->form : form;
        if (!facts || facts->has_own_code || (form && !same_string(form->kind, "Condvar")))
            break;
    }
    return form;
}

static struct frame_view view_of(struct listing *listing, size_t thread)
{
    return (struct frame_view){&listing->values, &listing->tasks->threads.items[thread].trace, 0,
                               &listing->instant->snapshot->bytes.memory};
}

/* NULL unless it waits on a futex. */
static const struct wait_form *form_of_thread(struct listing *listing, size_t index)
{
    const struct snapshot *snapshot = listing->instant->snapshot;
    return syscall_info(snapshot->arch, snapshot->threads.items[index].syscall.number)->decoder ==
                   DECODE_FUTEX
               ? form_of(listing, view_of(listing, index).trace)
               : NULL;
}

static void find_guards(struct listing *listing)
{
    const struct copier *reader = listing->walk->reader;
    for (size_t i = 0; !listing->has_guards && i < reader->thread_count; i++) {
        if (!reader->threads[i].consistent)
            continue;
        rust_find_guards(view_of(listing, i), i, &listing->guards);
        rust_find_cleanups(view_of(listing, i), i, &listing->guards);
    }
    listing->has_guards = true;
}

/* A guard of the waiter's own counts only if nobody else has one, since it may have been dropped.
 */
static size_t find_holders(struct listing *listing, const struct wait_form *form,
                           struct claim question, struct task_link links[MAX_CLAIMANTS])
{
    const struct copier *reader = listing->walk->reader;
    bool is_std = !(form->tag & IS_PARKED),
         can_tell_mode = is_std && same_string(form->kind, "RwLock");
    find_guards(listing);
    AUTO_OWNER(struct claims, list) claims = {0};
    VECTOR_EACH (guard, &listing->guards.list) {
        bool is_shared = guard->is_shared && (can_tell_mode || !guard->mode_is_a_guess);
        if (question.lock >= guard->lock.start && question.lock < guard->lock.end &&
            !(is_std && guard->may_be_taking))
            claim_add(&claims, (struct claim){question.lock,
                                              (uint64_t)reader->threads[guard->thread].inner_tid,
                                              is_shared ? CLAIM_SHARED : CLAIM_EXCLUSIVE});
    }
    uint64_t tids[MAX_CLAIMANTS];
    size_t count =
        claims_resolve(&claims, question, tids)
            ?: claims_resolve(&claims, (struct claim){question.lock, 0, question.mode}, tids);
    for (size_t i = 0; i < count; i++)
        links[i] = (struct task_link){.thread.inner_tid = (pid_t)tids[i]};
    return count;
}

static void add_wait(struct listing *listing, size_t index, const struct wait_form *form)
{
    struct task_walk *walk = listing->walk;
    const struct thread *thread = &walk->reader->threads[index];
    struct task_link links[MAX_CLAIMANTS];
    struct found_task found = {
        .kind = FOUND_THREAD,
        .task.runtime = RUST_LABEL,
        .key = index + 1,
        .thread.inner_tid = thread->inner_tid,
        .holders = links,
        .is_checked = true,
    };
    struct wait *wait = &found.wait;
    wait_take_form(wait, form);
    wait_may_end(wait, BY_TIMEOUT,
                 syscall_is_timed(syscall_info(walk->reader->arch, thread->syscall.number),
                                  &thread->syscall));
    if (form->tag)
        wait->address = form->tag & IS_PARKED
                            ? rust_find_self(view_of(listing, index), LIST("RawMutex", "RawRwLock"))
                            : thread->syscall.argument[0];
    if (wait->address) {
        char *name =
            (char *)name_of_data(listing->process->modules, wait->address, walk->tasks->arena);
        // The futex is somewhere within a small static, which is just the lock.
        if (name && string_matches(name, LIST("*+0x?")))
            *strrchr(name, '+') = '\0';
        wait->object = name;
        struct claim question = {wait->address, (uint64_t)thread->inner_tid, form->tag & ANY_CLAIM};
        found.holder_count = thread->consistent ? find_holders(listing, form, question, links) : 0;
    }
    walk_add(walk, &found);
}

static struct listing listing_of(struct process *process, const struct instant *instant,
                                 const struct tasks *tasks)
{
    return (struct listing){
        process, instant, tasks,
        .values = {process->modules, instant->unwinder, &process->target->memory, true}};
}

static void listing_free(struct listing *listing)
{
    hash_map_free(&listing->by_address);
    vector_free(&listing->guards.list);
    value_reader_free(&listing->values);
}

void rust_ask_for_registers(struct process *process, const struct instant *instant,
                            const struct tasks *tasks)
{
    struct listing listing = listing_of(process, instant, tasks);
    struct thread *threads = instant->snapshot->threads.items;
    bool is_stuck = false;
    for (size_t i = 0; !is_stuck && i < tasks->threads.count; i++) {
        const struct wait_form *form =
            threads[i].asleep >= LONG_WAIT ? form_of_thread(&listing, i) : NULL;
        is_stuck = form && form->class == WAIT_LOCK;
    }
    for (size_t i = 0; is_stuck && i < tasks->threads.count; i++)
        threads[i].lacks_registers |= threads[i].capture == CAPTURE_IN_PLACE &&
                                      !rust_find_cleanups(view_of(&listing, i), i, &listing.guards);
    listing_free(&listing);
}

void rust_add_thread_waits(struct process *process, struct task_walk *walk)
{
    struct listing listing = listing_of(process, walk->instant, walk->tasks);
    listing.walk = walk;
    for (size_t i = 0; i < walk->reader->thread_count; i++) {
        const struct wait_form *form = form_of_thread(&listing, i);
        if (form)
            add_wait(&listing, i, form);
    }
    listing_free(&listing);
}
