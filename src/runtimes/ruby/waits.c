#include "runtimes/ruby/waits.h"

#include "base/text.h"

static const char *function_of(const struct script_call *call)
{
    return call->shown.frame.name.function;
}

struct wait ruby_lock_wait(const struct ruby_awaited *lock)
{
    // One of the waiters wakes ten times a second, to look for a deadlock of all threads.
    return (struct wait){lock->kind == AWAITS_MONITOR ? "Monitor" : "Mutex",
                         .address = lock->object, .class = WAIT_LOCK, .polls = true,
                         .evidence = {lock->owner_word, lock->fiber, sizeof(lock->fiber)}};
}

struct ruby_awaited ruby_lock_of_parked(const struct remote *live, const struct script_stack *stack,
                                        uint64_t fiber)
{
    VECTOR_EACH (call, &stack->calls) {
        if (call->instruction ||
            !string_matches(function_of(call),
                            LIST("lock", "*synchronize", "*enter", "sleep", "wait*")))
            continue;
        struct ruby_awaited lock = ruby_awaited_by(live, call);
        // One that waits for a condition has given its lock up.
        if (string_matches(function_of(call), LIST("sleep", "wait*")))
            break;
        if (lock.fiber && lock.fiber != fiber)
            return lock;
    }
    return (struct ruby_awaited){AWAITS_NOTHING};
}

/* Timeout raises an exception in the thread from another. */
static bool is_under_timeout(const struct script_stack *stack)
{
    VECTOR_EACH (call, &stack->calls)
        if (call->shown.frame.name.file && ends_with(call->shown.frame.name.file, "/timeout.rb"))
            return true;
    return false;
}

static void describe_by_method(const struct ruby_thread *thread, const struct remote *live,
                               struct wait *wait)
{
    static const struct {
        const char *type, *method, *kind, *description;
    } forms[] = {
        {"queue", "*", "queue", "waiting in Queue#pop"},
        {"sized_queue", "*", "queue", "waiting in a SizedQueue"},
        {"mutex", "sleep", "condition", "waiting on a ConditionVariable"},
    };
    const struct script_call *call = thread->stack.calls.items;
    uint64_t self = remote_get(live, call->record, FRAME_SELF);
    if (same_string(function_of(call), "sleep"))
        *wait = (struct wait){"sleep", .description = "in sleep", .class = WAIT_TIME};
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
        if (string_matches(function_of(call), LIST(forms[i].method)) &&
            ruby_wrapped(live, self, forms[i].type))
            *wait = (struct wait){forms[i].kind, .address = self,
                                  .description = forms[i].description, .class = WAIT_EVENT};
    wait->timed = !thread->sleeps_for_ever;
}

void ruby_describe_wait(const struct ruby_thread *thread, const struct remote *live,
                        struct found_task *found, struct task_link *link)
{
    const struct ruby_awaited *awaited = &thread->awaited;
    const struct script_call *call = thread->stack.calls.items;
    struct wait *wait = &found->wait;
    bool is_awake = thread->gvl_owner == thread->address;
    if (thread->is_locking && awaited->fiber && awaited->fiber != thread->fiber) {
        *wait = ruby_lock_wait(awaited);
        wait->timed = is_under_timeout(&thread->stack);
        link->key = awaited->thread;
    } else if (thread->wants_gvl && !is_awake) {
        *wait = (struct wait){"GVL",
                              .description = "waiting for the GVL",
                              .class = WAIT_LOCK,
                              .polls = true,
                              .is_global = true,
                              .evidence = {thread->gvl_word, thread->gvl_owner, sizeof(uint64_t)}};
        link->key = thread->gvl_owner;
    } else if (is_awake || !thread->stack.calls.count) {
        return;
    } else if (awaited->kind == AWAITS_THREAD &&
               string_in(function_of(call), LIST("join", "value"))) {
        *wait =
            (struct wait){"join", .description = "waiting in Thread#join", .class = WAIT_TASK,
                          .timed = !thread->sleeps_for_ever || is_under_timeout(&thread->stack)};
        link->key = awaited->thread;
    } else {
        describe_by_method(thread, live, wait);
    }
    wait->certain = link->key;
    found->holders = link;
    found->holder_count = link->key != 0;
}
