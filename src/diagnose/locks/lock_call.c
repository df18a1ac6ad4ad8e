#include "diagnose/locks/lock_call.h"

#include <elf.h>

#define MAX_LIBC_FRAMES 12

static const struct {
    const char *prefix;
    enum lock_call call;
} known_functions[] = {
    {"syscall_cancel", IN_LIBC},
    {"syscall_cp", IN_LIBC},
    {"syscall", IN_FOREIGN_CODE},
    {"lll_lock_wait_private", IN_INTERNAL_LOCK},
    {"pthread_mutex_", IN_MUTEX},
    {"mtx_", IN_MUTEX},
    {"pthread_rwlock_", IN_RWLOCK},
    {"pthread_join", IN_JOIN},
    {"pthread_timedjoin", IN_JOIN},
    {"pthread_clockjoin", IN_JOIN},
    {"thrd_join", IN_JOIN},
    {"pthread_cond_destroy", IN_CONDITION_DESTROY},
    {"pthread_cond_", IN_CONDITION},
    {"cnd_", IN_CONDITION},
    {"sem_wait", IN_SEMAPHORE},
    {"sem_timedwait", IN_SEMAPHORE},
    {"sem_clockwait", IN_SEMAPHORE},
    {"new_sem_wait", IN_SEMAPHORE},
    {"pthread_barrier_wait", IN_BARRIER},
    {"pthread_once", IN_ONCE},
};

bool frame_may_be_libc(const struct scene *scene, const struct report_frame *frame)
{
    if (frame->module == NO_MODULE)
        return false;
    return is_libc_file(scene->process->modules.items[frame->module].path) ||
           !target_auxv(scene->target, AT_BASE);
}

static enum lock_call classify(const struct scene *scene, const struct report_stack *stack)
{
    const struct report_frame *top = stack->frames.items;
    size_t count = stack->frames.count;
    // A 32-bit program enters the kernel through the vDSO.
    if (count > 1 && same_string(top->function, "__kernel_vsyscall")) {
        top++;
        count--;
    }
    if (!count || !frame_may_be_libc(scene, top))
        return IN_FOREIGN_CODE;
    for (size_t i = 0; i < MIN(count, MAX_LIBC_FRAMES); i++) {
        // Before glibc 2.34, libpthread is a file of its own.
        if (!frame_may_be_libc(scene, &top[i]) || top[i].signal_frame)
            break;
        const char *name = libc_public_name(top[i].function);
        for (size_t k = 0; k < ARRAY_SIZE(known_functions); k++) {
            if (!starts_with(name, known_functions[k].prefix))
                continue;
            if (known_functions[k].call == IN_LIBC)
                break;
            return known_functions[k].call;
        }
    }
    if (is_libc_file(scene->process->modules.items[top->module].path))
        return IN_LIBC;
    return top->function ? IN_FOREIGN_CODE : IN_UNNAMED_CODE;
}

enum lock_call lock_call_of(struct scene *scene, size_t thread)
{
    const struct report_stack *stack = scene_stack(scene, thread);
    if (!stack)
        return IN_FOREIGN_CODE;
    uint64_t key = (uint64_t)scene->process->threads.items[thread].stack;
    const uint64_t *known = hash_map_find(&scene->locks.calls, key);
    if (known)
        return (enum lock_call) * known;
    enum lock_call call = classify(scene, stack);
    hash_map_put(&scene->locks.calls, key, call);
    return call;
}
