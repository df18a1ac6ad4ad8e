#include "runtimes/ruby/waits.h"

#include "base/text.h"
#include "tasks/wait_forms.h"

static const char *function_of(const struct script_call *call)
{
    return call->shown.frame.name.function;
}

struct wait ruby_lock_wait(const struct ruby_awaited *lock)
{
    // One of the waiters wakes ten times a second, to look for a deadlock of all threads.
    return (struct wait){lock->kind == AWAITS_MONITOR ? "Monitor" : "Mutex", WAIT_LOCK,
                         .traits = WAIT_POLLS, .address = lock->object,
                         .evidence = {lock->owner_word, lock->fiber, sizeof(lock->fiber)}};
}

struct ruby_awaited ruby_lock_of_parked(const struct remote *live, const struct script_stack *stack,
                                        uint64_t fiber)
{
    VECTOR_EACH (call, &stack->calls) {
        const char *file = call->shown.frame.name.file;
        if ((file && !starts_with(file, "<internal:")) ||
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

/* By the C type of the object, and the method. */
static const struct wait_form forms[] = {
    {"queue", LIST("*"), "queue", WAIT_EVENT, "waiting in Queue#pop"},
    {"Thread::Queue", LIST("*"), "queue", WAIT_EVENT, "waiting in Queue#pop"},
    {"Thread::SizedQueue", LIST("*"), "queue", WAIT_EVENT, "waiting in a SizedQueue"},
    {"sized_queue", LIST("*"), "queue", WAIT_EVENT, "waiting in a SizedQueue"},
    {"mutex", LIST("sleep"), "condition", WAIT_EVENT, "waiting on a ConditionVariable"},
    {"condvar", LIST("wait"), "condition", WAIT_EVENT, "waiting on a ConditionVariable"},
    {NULL, LIST("sleep"), "sleep", WAIT_TIME, "in sleep"},
    {0},
};

static void describe_by_method(const struct ruby_thread *thread, const struct remote *live,
                               struct wait *wait)
{
    const struct script_call *call = thread->stack.calls.items;
    uint64_t self = remote_get(live, call->record, FRAME_SELF);
    char type[RUBY_TYPE_NAME_SIZE];
    const struct wait_form *form =
        wait_form_find(forms, ruby_wrapped_type(live, self, type), function_of(call));
    if (!form)
        return;
    wait_take_form(wait, form);
    wait->address = form->place ? self : 0;
    wait_may_end(wait, BY_TIMEOUT, !thread->sleeps_for_ever);
}

void ruby_describe_wait(const struct ruby_thread *thread, const struct remote *live,
                        struct found_task *found, struct task_link *link)
{
    const struct ruby_awaited *awaited = &thread->awaited;
    const struct script_call *call = thread->stack.calls.items;
    struct wait *wait = &found->wait;
    bool is_awake = thread->gvl_owner == found->key;
    if (thread->is_locking && awaited->fiber && awaited->fiber != thread->fiber) {
        *wait = ruby_lock_wait(awaited);
        wait_may_end(wait, BY_TIMEOUT, is_under_timeout(&thread->stack));
        link->key = awaited->thread;
    } else if (thread->wants_gvl && !is_awake) {
        *wait = (struct wait){"GVL", WAIT_LOCK, "waiting for the GVL", WAIT_POLLS | WAIT_GLOBAL,
                              .evidence = {thread->gvl_word, thread->gvl_owner, sizeof(uint64_t)}};
        link->key = thread->gvl_owner;
    } else if (is_awake || !thread->stack.calls.count) {
        return;
    } else if (awaited->kind == AWAITS_THREAD &&
               string_in(function_of(call), LIST("join", "value"))) {
        wait_set(wait, WAIT_TASK, "join", "waiting in Thread#join");
        wait_may_end(wait, BY_TIMEOUT,
                     !thread->sleeps_for_ever || is_under_timeout(&thread->stack));
        link->key = awaited->thread;
    } else {
        describe_by_method(thread, live, wait);
    }
    link->is_read = true;
    found->holders = link;
    found->holder_count = link->key != 0;
}
