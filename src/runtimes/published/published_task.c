#include "runtimes/published/published_task.h"

static enum fiber_state to_fiber_state(uint32_t state)
{
    static const enum fiber_state states[] = {
        [0] = FIBER_STATE_UNKNOWN,
        [STACKDUMP_TASK_NEW] = FIBER_NEW,
        [STACKDUMP_TASK_RUNNING] = FIBER_RUNNING,
        [STACKDUMP_TASK_RUNNABLE] = FIBER_RUNNABLE,
        [STACKDUMP_TASK_PARKED] = FIBER_PARKED,
        [STACKDUMP_TASK_DONE] = FIBER_DONE,
        [STACKDUMP_TASK_FAILED] = FIBER_FAILED,
    };
    return state < ARRAY_SIZE(states) ? states[state] : FIBER_STATE_UNKNOWN;
}

static void set_wait(struct task_walk *walk, const struct stackdump_task *task,
                     struct found_task *found, struct task_link *holder)
{
    found->wait = (struct wait){
        .kind = walk_keep(walk, task->wait_kind),
        .ended_by = task->flags & STACKDUMP_TASK_WAIT_TIMED ? BY_TIMEOUT : 0,
        .object = walk_keep(walk, task->wait_name),
        .address = task->wait_address,
    };
    found->wait.class = wait_class_of_label(found->wait.kind);
    *holder = (struct task_link){task->wait_holder, .is_read = true};
    if (!holder->key && task->wait_holder_thread > 0 && task->wait_holder_thread <= INT32_MAX)
        holder->thread.inner_tid = (pid_t)task->wait_holder_thread;
    found->holders = holder;
    found->holder_count = holder->key || holder->thread.inner_tid;
}

bool add_published_task(struct task_walk *walk, const struct published_task *published)
{
    const struct stackdump_task *task = &published->task;
    struct found_task found = {
        .kind = published->own_stack ? FOUND_OWN_STACK : FOUND_FIBER,
        .task = {.runtime = walk_keep(walk, published->runtime) ?: published->runtime,
                 .name = walk_keep(walk, task->name),
                 .state = to_fiber_state(task->state),
                 .certain = !(task->flags & STACKDUMP_TASK_UNCERTAIN)},
        .key = task->id,
        .id_style = ID_PUBLISHED,
        .thread.inner_tid = task->thread,
        // A task with frames of its own keeps those, rather than its thread's.
        .is_current = task->state == STACKDUMP_TASK_RUNNING && !task->frame_count,
        .stack = {task->pc, task->sp, task->fp, .exact_pc = published->exact_pc,
                  .root = published->own_stack ? ROOT_RULE_OR_ZERO : ROOT_TOP,
                  .extent = {published->stack_start, task->stack_end}},
        .frames_missing = task->flags & STACKDUMP_TASK_FRAMES_MISSING,
    };
    struct task_link holder;
    if (task->state == STACKDUMP_TASK_PARKED && task->wait_kind)
        set_wait(walk, task, &found, &holder);

    AUTO_VECTOR(struct script_frame) frames = {0};
    for (size_t i = 0; i < task->frame_count; i++) {
        const struct stackdump_frame *frame = &task->frames[i];
        struct code_name name = {frame->function, frame->file, frame->line};
        found.fingerprint = hash_mix(found.fingerprint, frame->line);
        vector_push(&frames, (struct script_frame){{name, found.task.runtime}});
    }
    found.frames = frames.items;
    found.frame_count = frames.count;
    return walk_add(walk, &found);
}
