#include "diagnose/locks/libraries.h"

#include "report/describe.h"

#define MOST_FRAMES 16

/* The first that matches any of the frames counts, so a caller comes before what it is built on. */
static const struct {
    const char *const *patterns; /* of a function or of a library's file */
    struct futex_user user;
} users[] = {
    {LIST("__cxa_guard_acquire"),
     {"static_initializer", "a static variable's initializer", WAIT_LOCK}},
    {LIST("*__atomic_futex_unsigned*", "std::*future*::*", "std::*__assoc_sub_state::*"),
     {"future", "a std::future", WAIT_EVENT}},
    {LIST("std::*latch::*"), {"latch", "a std::latch", WAIT_EVENT}},
    {LIST("std::*barrier<*"), {"barrier", "a std::barrier", WAIT_EVENT}},
    {LIST("std::*counting_semaphore<*"), {"semaphore", "a std::counting_semaphore", WAIT_EVENT}},
    {LIST("std::*__atomic_wait*"), {"atomic", "a std::atomic", WAIT_EVENT}},
    {LIST("GOMP_critical*", "omp_set_*lock*", "gomp_mutex_lock*", "__kmpc_critical*"),
     {"openmp_lock", "an OpenMP lock", WAIT_LOCK}},
    {LIST("libgomp*.so*", "gomp_*", "GOMP_*", "__kmp_*", "libomp.so*"),
     {"openmp_team", "its OpenMP team", WAIT_EVENT}},
    // Qt 5 builds the first of these on the second.
    {LIST("QReadWriteLock::*"), {"qt_lock", "a QReadWriteLock", WAIT_LOCK}},
    {LIST("QWaitCondition::wait*"), {"condition_variable", "a QWaitCondition", WAIT_EVENT}},
    {LIST("QSemaphore::*cquire*"), {"semaphore", "a QSemaphore", WAIT_EVENT}},
    {LIST("QBasicMutex::*", "QMutex::*", "QRecursiveMutex::*"), {"qt_lock", "a QMutex", WAIT_LOCK}},
    {LIST("absl::*Notification::*"), {"notification", "an absl::Notification", WAIT_EVENT}},
    {LIST("absl::*CondVar::*", "absl::*Mutex::Await*", "absl::*Mutex::*LockWhen*"),
     {"condition_variable", "an abseil condition", WAIT_EVENT}},
    {LIST("absl::*Mutex::*Lock*"), {"abseil_lock", "an absl::Mutex", WAIT_LOCK}},
};

static const struct futex_user *classify(const struct scene *scene,
                                         const struct report_stack *stack)
{
    // Beyond the program's first frame with a line, a library has only called it back.
    size_t count = 0;
    for (;
         count < MIN(stack->frames.count, MOST_FRAMES) && !stack->frames.items[count].signal_frame;
         count++) {
        const struct report_frame *frame = &stack->frames.items[count];
        if (frame->role == FRAME_OWN &&
            !string_matches(frame->function, LIST("absl::*", "Absl*", "Q*::*", "gomp_*", "GOMP_*",
                                                  "syscall", "*futex*")))
            break;
    }
    for (size_t i = 0; i < ARRAY_SIZE(users); i++)
        for (const struct report_frame *frame = stack->frames.items;
             frame < stack->frames.items + count; frame++)
            if (string_matches(frame->function, users[i].patterns) ||
                string_matches(frame_home(scene->process, frame), users[i].patterns))
                return &users[i].user;
    return NULL;
}

const struct futex_user *futex_user_of(struct scene *scene, size_t thread)
{
    const struct report_stack *stack = scene_stack(scene, thread);
    if (stack && stack->frames.count && !hash_map_find(&scene->locks.users, (uintptr_t)stack))
        hash_map_put(&scene->locks.users, (uintptr_t)stack, (uintptr_t)classify(scene, stack));
    return hash_map_pointer(&scene->locks.users, (uintptr_t)stack);
}
