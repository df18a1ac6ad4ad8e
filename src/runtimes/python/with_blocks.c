#include "runtimes/python/with_blocks.h"

#include "base/text.h"
#include "runtimes/python/containers.h"
#include "runtimes/python/generators.h"

#define MAX_BLOCKS 20
#define MAX_MANAGERS 4096

/* The values below this depth are live, whereas a running call's true depth is in a register. */
static size_t protected_depth(struct py_heap *heap, const struct script_call *call)
{
    if (py_has(heap, CODE_HANDLERS))
        return py_code_protected_depth(py_code_of(call), call->offset);
    struct {
        uint32_t type, handler, depth;
    } block = {0};
    uint64_t count = py_get(heap, call->record, CALL_BLOCK_COUNT);
    uint64_t blocks = remote_address(&heap->remote, call->record, CALL_BLOCKS);
    bool is_read = count && count <= MAX_BLOCKS &&
                   memory_read(heap->remote.memory, blocks + (count - 1) * sizeof(block), &block,
                               sizeof(block));
    return is_read ? block.depth : 0;
}

static bool is_method(const char *name, const char *method)
{
    const char *dot = name ? strrchr(name, '.') : NULL;
    return same_string(dot ? dot + 1 : name, method);
}

/* A block keeps its manager's __exit__ on the stack: bound, or from 3.14 on beside its self. */
static void list_in_call(struct py_heap *heap, const struct script_call *call,
                         const struct script_call *callee, struct py_items *managers)
{
    size_t first = py_code_of(call)->variable_count, before = managers->list.count;
    size_t end = MIN(first + protected_depth(heap, call), py_code_of(call)->slot_count);
    for (size_t slot = first; slot < end; slot++) {
        uint64_t value = py_call_slot(heap, call, slot), self = py_method_self(heap, value);
        const char *name = py_callable_name(heap, value);
        if (!is_method(name, "__exit__") && !is_method(name, "__aexit__"))
            continue;
        if (!self && heap->build->minor >= 14)
            self = py_call_slot(heap, call, slot + 1);
        if (self)
            vector_push(&managers->list, (struct py_item){.value = self});
    }
    // From 3.12 on every await has a handler, even that for entering the block.
    if (heap->build->minor >= 12 && managers->list.count > before && callee &&
        is_method(py_code_of(callee)->name, "__aenter__") &&
        py_call_variable(heap, callee, 0) == vector_last(&managers->list)->value)
        managers->list.count--;
}

void py_list_managers(struct py_heap *heap, const struct script_stack *stack,
                      struct py_items *managers)
{
    VECTOR_EACH (call, &stack->calls)
        list_in_call(heap, call, call == stack->calls.items ? NULL : call - 1, managers);
}

void py_resolve_managers(struct py_heap *live, const struct script_stack *stack,
                         struct py_items *managers)
{
    for (size_t i = 0; i < MIN(managers->list.count, MAX_MANAGERS); i++) {
        uint64_t manager = managers->list.items[i].value;
        struct script_call call;
        if (py_base_named(live, manager, "Condition"))
            vector_push(&managers->list,
                        (struct py_item){.value = py_attribute(live, manager, "_lock")});
        else if ((py_base_named(live, manager, "_GeneratorContextManager") ||
                  py_base_named(live, manager, "_AsyncGeneratorContextManager")) &&
                 py_generator_call(live, py_attribute(live, manager, "gen"), &call) ==
                     GENERATOR_IS_SUSPENDED)
            list_in_call(live, &call, NULL, managers);
    }
    VECTOR_EACH (call, &stack->calls) {
        if (!py_call_is(call, "*", "Condition.wait"))
            continue;
        uint64_t released = py_attribute(live, py_call_variable(live, call, 0), "_lock");
        VECTOR_EACH (manager, &managers->list)
            manager->value = manager->value == released ? 0 : manager->value;
    }
}
