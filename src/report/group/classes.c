#include "report/group/classes.h"

#include "report/describe.h"
#include "report/group/groups.h"
#include "report/intern.h"

#include <inttypes.h>

/* By name where there is one, so that hosts with other builds of a library still agree. */
static void add_frame_signature(struct text *key, const struct report_process *process,
                                const struct report_frame *frame)
{
    add_key_field(key, frame_home(process, frame));
    add_key_field(key, frame->function);
    add_key_field(key, frame->file ? path_basename(frame->file) : NULL);
    text_printf(key, "%u %u %u %" PRIu64 " ", frame->line, frame->repeat_frames,
                frame->repeat_times, frame->omitted);
    if (!frame->function && frame->module != NO_MODULE) {
        add_key_field(key, process->modules.items[frame->module].build_id);
        text_printf(key, "%" PRIx64 " ", frame->offset);
    }
}

void add_stack_signature(struct text *key, const struct report_process *process,
                         const struct report_stack *stack)
{
    if (!stack) {
        text_add(key, "[]");
        return;
    }
    text_printf(key, "[%d ", stack->end);
    VECTOR_EACH (frame, &stack->frames)
        add_frame_signature(key, process, frame);
    text_add_char(key, ']');
}

static void add_fiber_signature(struct text *key, const struct task *fiber)
{
    text_printf(key, "fiber %d %d %u ", fiber->state, fiber->certain, fiber->created_by.line);
    add_key_field(key, fiber->runtime);
    add_key_field(key, fiber->why);
    add_key_field(key, fiber->entry);
    add_key_field(key, fiber->created_by.function);
    add_key_field(key, fiber->wait ? fiber->wait->kind : NULL);
}

static void add_arguments_signature(struct text *key, const struct arguments *arguments)
{
    for (size_t i = 0; i < arguments->count; i++) {
        text_printf(key, "%zu ", (size_t)arguments->items[i].frame);
        add_key_field(key, arguments->items[i].value);
    }
}

static void add_group_signature(struct text *key, const struct report_process *process,
                                const struct task_group *group)
{
    if (group->of_fibers) {
        const struct task *fiber = &process->fibers.items[group->members.items[0]];
        add_fiber_signature(key, fiber);
        add_stack_signature(key, process, report_stack_at(process, fiber->stack));
        add_arguments_signature(key, &fiber->args);
        return;
    }
    const struct report_thread *thread = &process->threads.items[group->members.items[0]];
    text_printf(key, "thread %d %d ", thread->state, thread->consistent);
    add_key_field(key, thread->why);
    add_key_field(key, thread->kernel_stack);
    add_arguments_signature(key, &thread->args);
    add_key_field(key, thread->wait ? thread->wait->kind : NULL);
    add_key_field(key, thread->wait ? thread->wait->syscall : NULL);
    add_stack_signature(key, process, report_stack_at(process, thread->stack));
    add_stack_signature(key, process, report_stack_at(process, thread->own_stack));
    if (thread->fiber != NO_FIBER)
        add_fiber_signature(key, &process->fibers.items[thread->fiber]);
}

static void classify_process(const struct report_process *process, struct intern_table *signatures,
                             struct task_classes *classes)
{
    struct task_groups groups = {0};
    group_tasks(process, true, &groups);
    AUTO_TEXT struct text key = {0};
    VECTOR_EACH (group, &groups.list) {
        text_truncate(&key, 0);
        add_group_signature(&key, process, group);
        size_t number = intern(signatures, key.bytes);
        if (number >= classes->list.count)
            vector_push(&classes->list, (struct task_class){group->of_fibers, group->relevance});
        struct task_class *class = &classes->list.items[number];
        class->relevance = MIN(class->relevance, group->relevance);
        if (!class->members.count || vector_last(&class->members)->process != process)
            class->process_count++;
        VECTOR_EACH (member, &group->members)
            vector_push(&class->members, (struct class_member){process, *member});
    }
    task_groups_free(&groups);
}

static int compare_classes(const void *left_item, const void *right_item)
{
    const struct task_class *left = left_item, *right = right_item;
    const struct class_member *left_first = left->members.items;
    const struct class_member *right_first = right->members.items;
    int order = compare_u64(left->relevance, right->relevance);
    order = order ? order : compare_u64(left->process_count, right->process_count);
    order = order ? order : compare_u64(left->of_fibers, right->of_fibers);
    order = order ? order : compare_u64(left->members.count, right->members.count);
    order = order ? order
                  : compare_u64((uintptr_t)left_first->process, (uintptr_t)right_first->process);
    return order ? order : compare_u64(left_first->index, right_first->index);
}

void classify_tasks(const struct process_list *processes, struct task_classes *classes)
{
    struct intern_table signatures = {0};
    VECTOR_EACH (process, &processes->list)
        classify_process(*process, &signatures, classes);
    intern_table_free(&signatures);
    vector_sort(&classes->list, compare_classes);
}

void task_classes_free(struct task_classes *classes)
{
    VECTOR_EACH (class, &classes->list)
        vector_free(&class->members);
    vector_free(&classes->list);
}
