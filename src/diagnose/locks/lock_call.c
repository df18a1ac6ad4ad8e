#include "diagnose/locks/lock_call.h"
#include "report/describe.h"

#include <elf.h>

#define MAX_LIBC_FRAMES 12

#define MAX_LIBRARY_FRAMES 16

#define ROW(names, kind, class, noun, call)                                                        \
    {                                                                                              \
        NULL, (names), kind, class, "waiting on " noun "[ ({object})]", .tag = (call)              \
    }
#define EVENT(names, kind, noun) ROW((names), kind, WAIT_EVENT, noun, IN_OTHER_WAIT)
#define LOCK(names, kind, noun) ROW((names), kind, WAIT_LOCK, noun, IN_OTHER_WAIT)

static const struct wait_form libc_forms[] = {
    ROW(LIST("syscall_cancel*", "syscall_cp*"), "futex", WAIT_EVENT, "a futex", IN_LIBC),
    ROW(LIST("syscall*"), "futex", WAIT_EVENT, "a futex", IN_FOREIGN_CODE),
    ROW(LIST("lll_lock_wait_private*"), "futex", WAIT_LOCK, "a lock inside the C library",
        IN_INTERNAL_LOCK),
    ROW(LIST("pthread_mutex_*", "mtx_*"), "mutex", WAIT_LOCK, "a mutex", IN_MUTEX),
    ROW(LIST("pthread_rwlock_*"), "rwlock", WAIT_LOCK, "an rwlock", IN_RWLOCK),
    ROW(LIST("pthread_*join*", "thrd_join*"), "join", WAIT_TASK, "a thread", IN_JOIN),
    {NULL, LIST("pthread_cond_destroy*"), "condition_destroy", WAIT_TASK,
     "waiting to destroy the condition variable[ {object}]", .tag = IN_OTHER_WAIT},
    ROW(LIST("pthread_cond_*", "cnd_*"), "condition_variable", WAIT_EVENT, "a condition variable",
        IN_CONDITION),
    EVENT(LIST("sem_*wait*", "new_sem_wait*"), "semaphore", "a semaphore"),
    EVENT(LIST("pthread_barrier_wait*"), "barrier", "a barrier"),
    ROW(LIST("pthread_once*"), "once", WAIT_LOCK, "a pthread_once routine", IN_ONCE),
    {0},
};

/* Of functions and of libraries' files. A caller comes before what it is built on. */
static const struct wait_form library_forms[] = {
    ROW(LIST("__cxa_guard_acquire"), "static_initializer", WAIT_LOCK,
        "a static variable's initializer", IN_INITIALIZER),
    EVENT(LIST("*__atomic_futex_unsigned*", "std::*future*::*", "std::*__assoc_sub_state::*"),
          "future", "a std::future"),
    EVENT(LIST("std::*latch::*"), "latch", "a std::latch"),
    EVENT(LIST("std::*barrier<*"), "barrier", "a std::barrier"),
    EVENT(LIST("std::*counting_semaphore<*"), "semaphore", "a std::counting_semaphore"),
    EVENT(LIST("std::*__atomic_wait*"), "atomic", "a std::atomic"),
    LOCK(LIST("GOMP_critical*", "omp_set_*lock*", "gomp_mutex_lock*", "__kmpc_critical*"),
         "openmp_lock", "an OpenMP lock"),
    EVENT(LIST("libgomp*.so*", "gomp_*", "GOMP_*", "__kmp_*", "libomp.so*"), "openmp_team",
          "its OpenMP team"),
    LOCK(LIST("QReadWriteLock::*"), "qt_lock", "a QReadWriteLock"),
    EVENT(LIST("QWaitCondition::wait*"), "condition_variable", "a QWaitCondition"),
    EVENT(LIST("QSemaphore::*cquire*"), "semaphore", "a QSemaphore"),
    LOCK(LIST("QBasicMutex::*", "QMutex::*", "QRecursiveMutex::*"), "qt_lock", "a QMutex"),
    EVENT(LIST("absl::*Notification::*"), "notification", "an absl::Notification"),
    EVENT(LIST("absl::*CondVar::*", "absl::*Mutex::Await*", "absl::*Mutex::*LockWhen*"),
          "condition_variable", "an abseil condition"),
    LOCK(LIST("absl::*Mutex::*Lock*"), "abseil_lock", "an absl::Mutex"),
    {0},
};

const struct wait_form *libc_form(const char *function)
{
    return wait_form_find(libc_forms, NULL, function);
}

bool frame_may_be_libc(const struct process_dump *dump, const struct report_frame *frame)
{
    if (frame->module == NO_MODULE)
        return false;
    return is_libc_file(dump->process->modules.items[frame->module].path) ||
           !target_auxv(dump->target, AT_BASE);
}

static struct lock_frames find_in_libc(const struct process_dump *dump,
                                       const struct report_stack *stack)
{
    const struct report_frame *top = stack->frames.items;
    size_t count = stack->frames.count;
    // A 32-bit program enters the kernel through the vDSO.
    if (count > 1 && same_string(top->function, "__kernel_vsyscall")) {
        top++;
        count--;
    }
    if (!count || !frame_may_be_libc(dump, top))
        return (struct lock_frames){IN_FOREIGN_CODE, libc_forms};
    // Before glibc 2.34, libpthread is a file of its own.
    for (size_t i = 0; i < MIN(count, MAX_LIBC_FRAMES) && frame_may_be_libc(dump, &top[i]) &&
                       !top[i].signal_frame;
         i++) {
        const struct wait_form *form = libc_form(libc_public_name(top[i].function));
        if (form && form->tag != IN_LIBC)
            return (struct lock_frames){form->tag, form};
    }
    bool is_libc = is_libc_file(dump->process->modules.items[top->module].path);
    return (struct lock_frames){is_libc         ? IN_LIBC
                                : top->function ? IN_FOREIGN_CODE
                                                : IN_UNNAMED_CODE,
                                libc_forms};
}

static const struct wait_form *find_in_libraries(const struct process_dump *dump,
                                                 const struct report_stack *stack)
{
    const struct wait_form *best = NULL;
    for (size_t i = 0; i < MIN(stack->frames.count, MAX_LIBRARY_FRAMES); i++) {
        const struct report_frame *frame = &stack->frames.items[i];
        // Beyond the program's first frame with a line, a library has only called it back.
        if (frame->signal_frame ||
            (frame->role == FRAME_OWN &&
             !string_matches(frame->function, LIST("absl::*", "Absl*", "Q*::*", "gomp_*", "GOMP_*",
                                                   "syscall", "*futex*"))))
            break;
        const struct wait_form *form =
            wait_form_find(library_forms, NULL, frame->function)
                ?: wait_form_find(library_forms, NULL, frame_home(dump->process, frame));
        best = form && (!best || form < best) ? form : best;
    }
    return best;
}

struct lock_frames lock_frames_of(struct process_dump *dump, size_t thread)
{
    const struct report_stack *stack = dump_stack(dump, thread);
    if (!stack)
        return (struct lock_frames){IN_FOREIGN_CODE, libc_forms};
    const struct lock_frames *known = hash_map_pointer(&dump->locks.frames, (uintptr_t)stack);
    if (known)
        return *known;
    struct lock_frames frames = find_in_libc(dump, stack);
    frames.library = find_in_libraries(dump, stack);
    hash_map_put(&dump->locks.frames, (uintptr_t)stack,
                 (uintptr_t)arena_copy(dump->arena, &frames, sizeof(frames)));
    return frames;
}
