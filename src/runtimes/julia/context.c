#include "runtimes/julia/context.h"

#include "runtimes/julia/machine/abi.h"

/* A jmp_buf that is kept on the stack is at most this far above the sp that it holds. */
#define SWITCH_FRAMES_SIZE 512

#define MAX_STACK_SIZE (256 * MIB)

static const struct julia_abi *abi_of(const struct julia_build *build)
{
    return julia_abi_for(build->internal->arch);
}

static size_t jmp_buf_size(const struct julia_build *build)
{
    return (abi_of(build)->saved_count + 1) * sizeof(uint64_t);
}

static uint64_t decrypt(const struct julia_abi *abi, uint64_t word, uint64_t guard)
{
    return (word >> abi->rotation | word << (64 - abi->rotation)) ^ guard;
}

static struct span span_from(struct span span, uint64_t start)
{
    uint64_t skipped = start - span.start;
    if (skipped >= span.size)
        return (struct span){start};
    return (struct span){start, span.size - skipped, span.bytes + skipped};
}

static bool decode(const struct julia_build *build, struct span jmp_buf, uint64_t guard,
                   struct registers *registers)
{
    const struct arch *arch = build->internal->arch;
    const struct julia_abi *abi = abi_of(build);
    if (jmp_buf.size < jmp_buf_size(build))
        return false;
    uint64_t pc = record_word(jmp_buf, abi->saved_count * sizeof(pc));
    bool encrypted = !module_holds(build->internal, pc);
    *registers = (struct registers){.pc = encrypted ? decrypt(abi, pc, guard) : pc};
    for (size_t i = 0; i < abi->saved_count; i++) {
        unsigned number = abi->saved[i];
        uint64_t word = record_word(jmp_buf, i * sizeof(word));
        bool is_pointer = number == arch->fp || number == arch->sp;
        register_set(registers, number, encrypted && is_pointer ? decrypt(abi, word, guard) : word);
    }
    return module_holds(build->internal, registers->pc);
}

static bool context_is_on_stack(const struct julia_build *build)
{
    return build->layout.at[TASK_CONTEXT].size == sizeof(uint64_t);
}

static struct span saved_context(const struct julia_build *build, const struct julia_task *task,
                                 struct span stack)
{
    if (context_is_on_stack(build))
        return span_from(stack, julia_get(build, TASK_CONTEXT, task->record));
    return span_from(task->record, task->address + build->layout.at[TASK_CONTEXT].offset);
}

/* Where the bytes of its stack are kept. Empty if they cannot be told. */
static struct address_range stored_range(const struct julia_inventory *inventory,
                                         const struct julia_task *task, uint64_t guard)
{
    const struct julia_build *build = inventory->build;
    if (task->copies_stack) {
        uint64_t buffer = julia_get(build, TASK_STKBUF, task->record);
        uint64_t size = julia_get(build, TASK_COPY_STACK, task->record);
        return (struct address_range){buffer, buffer && size > 1 ? buffer + size : buffer};
    }

    struct address_range range = {0, task->extent.end};
    struct registers registers;
    if (context_is_on_stack(build))
        range.start = julia_get(build, TASK_CONTEXT, task->record) - SWITCH_FRAMES_SIZE;
    else if (decode(build, saved_context(build, task, (struct span){0}), guard, &registers))
        range.start = registers.value[build->internal->arch->sp];
    return range.start >= task->extent.start ? range : (struct address_range){0};
}

static void adopt_stack(const struct julia_build *build, struct julia_task *task, struct span stack,
                        uint64_t guard)
{
    if (task->copies_stack)
        stack.start = task->extent.end - stack.size;
    if (decode(build, saved_context(build, task, stack), guard, &task->registers))
        task->saved_stack = span_from(stack, task->registers.value[build->internal->arch->sp]);
}

/* A task that is being switched to counts, since the walk of a thread in longjmp leads into it. */
static bool has_saved_stack(const struct julia_build *build, const struct julia_task *task)
{
    if (!task->started || task->state != JULIA_RUNNABLE || task->extent.start >= task->extent.end)
        return false;
    return !task->is_current || (!task->copies_stack && task->thread &&
                                 julia_get(build, PTLS_PREVIOUS_TASK, task->thread->record));
}

/* It is the same in every thread. */
static uint64_t read_pointer_guard(const struct julia_inventory *inventory)
{
    uint64_t guard;
    VECTOR_EACH (thread, &inventory->threads)
        if (thread->thread_pointer &&
            memory_read_u64(&inventory->copier->memory,
                            thread->thread_pointer +
                                abi_of(inventory->build)->guard_from_thread_pointer,
                            &guard))
            return guard;
    return 0;
}

void julia_copy_saved_stacks(struct julia_inventory *inventory)
{
    uint64_t guard = read_pointer_guard(inventory);
    AUTO_BATCH struct batch stacks = {0};
    AUTO_VECTOR(struct julia_task *) owners = {0};
    VECTOR_EACH (task, &inventory->tasks) {
        if (!has_saved_stack(inventory->build, task))
            continue;
        task->was_resumed = context_is_on_stack(inventory->build) &&
                            !julia_get(inventory->build, TASK_CONTEXT, task->record);
        struct address_range range = stored_range(inventory, task, guard);
        if (range.start >= range.end || range.end - range.start > MAX_STACK_SIZE)
            continue;
        batch_add(&stacks, range.start, range.end - range.start);
        vector_push(&owners, task);
    }
    batch_run(&stacks, inventory->copier);
    for (size_t i = 0; i < owners.count; i++)
        adopt_stack(inventory->build, owners.items[i], stacks.spans[i], guard);
}
