#include "runtimes/registry/task_walk.h"

#include "base/clock.h"
#include "runtimes/registry/task_builder.h"

#define TASKS_BETWEEN_CLOCK_READS 256
#define MAX_STACK_COPY (64 * MIB)
/* A thread's stack is known only by its mapping, which may have merged with its neighbours. */
#define MAX_OWN_STACK_COPY MIB

struct budget {
    size_t tasks;
    int64_t deadline;
    bool spent;
};

static bool budget_allows_task(struct budget *budget)
{
    budget->tasks++;
    if (budget->tasks > MAX_TASKS ||
        (budget->tasks % TASKS_BETWEEN_CLOCK_READS == 0 && deadline_passed(budget->deadline)))
        budget->spent = true;
    return !budget->spent;
}

/* Empty if the task has no saved context, or one that makes no sense. */
static struct address_range used_stack(const struct walked_task *walked, const struct maps *maps)
{
    uint64_t sp = walked->task.sp, size = 0;
    if (walked->own_stack) {
        const struct mapping *mapping = sp ? maps_find_from(maps, sp) : NULL;
        size = mapping ? MIN(mapping->end - sp, MAX_OWN_STACK_COPY) : 0;
    } else if (walked_task_has_context(walked)) {
        size = MIN(walked->task.stack_end - sp, MAX_STACK_COPY);
    }
    return (struct address_range){sp, sp + size};
}

struct stack_collector {
    struct task_visitor visitor;
    struct budget budget;
    const struct maps *maps;
    VECTOR(struct address_range) stacks;
};

static bool collect_stack(struct task_visitor *self, const struct walked_task *walked)
{
    struct stack_collector *collector = CONTAINER_OF(self, struct stack_collector, visitor);
    struct address_range stack = used_stack(walked, collector->maps);
    if (stack.start < stack.end)
        vector_push(&collector->stacks, stack);
    return budget_allows_task(&collector->budget);
}

size_t task_walk_rehearse(struct task_walk *walk, struct runtime_context *context)
{
    if (context->target->core)
        return 0;
    read_plan_init(&walk->plan, &context->target->memory);
    int64_t now = clock_now();
    struct stack_collector collector = {
        .visitor = {.memory = &walk->plan.memory, .visit = collect_stack},
        .budget.deadline = now + (context->deadline - now) / 4,
        .maps = &context->snapshot->maps,
    };
    walk->run(walk, &collector.visitor);
    size_t total = read_plan_finish(&walk->plan);
    VECTOR_EACH (stack, &collector.stacks)
        total += stack->end - stack->start;
    vector_free(&collector.stacks);
    return total;
}

void task_walk_copy(const struct task_walk *walk, struct copier *copier)
{
    struct planned_memory planned;
    planned_memory_fetch(&planned, &walk->plan, copier);
    struct stack_collector collector = {
        .visitor = {.memory = &planned.memory, .visit = collect_stack},
        .budget.deadline = copier->deadline,
        .maps = copier->maps,
    };
    walk->run(walk, &collector.visitor);
    copier->copy(copier, collector.stacks.items, collector.stacks.count, NULL);
    vector_free(&collector.stacks);
    planned_memory_free(&planned);
}

struct lister {
    struct task_visitor visitor;
    struct budget budget;
    struct task_builder *builder;
};

static bool list_task(struct task_visitor *self, const struct walked_task *walked)
{
    struct lister *lister = CONTAINER_OF(self, struct lister, visitor);
    if (!budget_allows_task(&lister->budget))
        return false;
    task_builder_add(lister->builder, walked);
    return true;
}

void task_walk_list(const struct task_walk *walk, struct runtime_context *context,
                    struct tasks *tasks)
{
    /* After a copy that was cut short, what is missing is no fault of the runtime's. */
    struct warnings unshown = {0};
    struct warnings *warnings = context->snapshot->runtimes_copied ? context->warnings : &unshown;
    struct lister lister = {
        .visitor = {&context->snapshot->bytes.memory, warnings, list_task},
        .budget.deadline = context->deadline,
        .builder = task_builder_new(context, tasks),
    };
    walk->run(walk, &lister.visitor);
    task_builder_finish(lister.builder);
    if (lister.budget.spent)
        warnings_add(context->warnings, WARNING_INCOMPLETE, "fibers_incomplete",
                     "only the first %zu fibers are listed: %s", lister.budget.tasks - 1,
                     lister.budget.tasks > MAX_TASKS ? "that is the limit" : "raise --timeout");
    warnings_free(&unshown);
}

void task_walk_free(struct task_walk *walk)
{
    read_plan_free(&walk->plan);
}
