#include "runtimes/php/calls.h"

#include "runtimes/php/machine/abi.h"

#include <limits.h>

enum { KIND_INTERNAL = 1, KIND_USER = 2, KIND_EVAL = 4 };

struct function {
    unsigned kind; /* 0 if it makes no sense */
    const char *name;
    const char *file;
    uint64_t instructions;
    uint64_t length;
};

static const char *string_at(struct php_reader *reader, uint64_t string)
{
    const struct remote *remote = &reader->remote;
    char bytes[PATH_MAX];
    if (php_type_of(remote, string) != PHP_STRING ||
        !memory_read_string(remote->memory, remote_address(remote, string, STRING_BYTES), bytes,
                            sizeof(bytes)))
        return NULL;
    return arena_strdup(&reader->names, bytes);
}

static const struct function *function_at(struct php_reader *reader, uint64_t address)
{
    struct function *function = hash_map_pointer(&reader->functions, address);
    if (function)
        return function;
    const struct remote *remote = &reader->remote;
    function = arena_alloc(&reader->names, sizeof(*function));
    hash_map_put(&reader->functions, address, (uintptr_t)function);
    unsigned kind = remote_get(remote, address, FUNCTION_KIND);
    uint64_t name = remote_get(remote, address, FUNCTION_NAME);
    function->name = string_at(reader, name);
    if (name && !function->name)
        return function;
    const char *class =
        string_at(reader, REMOTE_CHAIN(remote, address, FUNCTION_CLASS, CLASS_NAME));
    if (class && function->name)
        function->name = arena_printf(&reader->names, "%s::%s", class, function->name);
    if (kind == KIND_USER || kind == KIND_EVAL) {
        function->name = name ? function->name : "{main}";
        function->file = string_at(reader, remote_get(remote, address, FUNCTION_FILE));
        function->instructions = remote_get(remote, address, FUNCTION_INSTRUCTIONS);
        function->length = remote_get(remote, address, FUNCTION_LENGTH);
    }
    function->kind = function->file || kind == KIND_INTERNAL ? kind : 0;
    return function;
}

/* 0 unless the instruction is the function's own, which the one that handles exceptions is not. */
static unsigned line_of(struct php_reader *reader, const struct function *function,
                        uint64_t instruction)
{
    uint64_t offset = instruction - function->instructions;
    uint64_t size = remote_size(&reader->remote, INSTRUCTION_WHOLE);
    return offset % size == 0 && offset / size < function->length
               ? remote_get(&reader->remote, instruction, INSTRUCTION_LINE)
               : 0;
}

static struct script_call *add_call(struct php_reader *reader, uint64_t frame,
                                    struct script_stack *stack)
{
    const struct remote *remote = &reader->remote;
    struct script_call call = {frame, remote_get(remote, frame, FRAME_FUNCTION)};
    const struct function *function = function_at(reader, call.code);
    stack->is_broken |= !function->kind;
    call.shown.frame = (struct logical_frame){{function->name, function->file}, PHP_LABEL};
    if (function->file) {
        call.instruction = remote_get(remote, frame, FRAME_INSTRUCTION);
        call.opens_run =
            remote_get(remote, frame, FRAME_FLAGS) & remote_constant(remote, CALL_IS_TOP);
        call.shown.frame.name.line = line_of(reader, function, call.instruction);
    }
    if (!function->kind || !function->name)
        return NULL;
    vector_push(&stack->calls, call);
    return vector_last(&stack->calls);
}

/* With `yield from`, one frame without a function stands for all generators but the innermost. */
static void add_delegators(struct php_reader *reader, uint64_t generator,
                           struct script_stack *stack)
{
    const struct remote *remote = &reader->remote;
    VECTOR(uint64_t) frames = {0};
    uint64_t class = remote_get(remote, generator, OBJECT_CLASS), next;
    for (; (next = remote_get(remote, generator, GENERATOR_DELEGATE)) &&
           remote_get(remote, next, OBJECT_CLASS) == class && frames.count < MAX_SCRIPT_CALLS;
         generator = next)
        vector_push(&frames, remote_get(remote, generator, GENERATOR_FRAME));
    while (frames.count) {
        struct script_call *call = add_call(reader, frames.items[--frames.count], stack);
        if (call)
            call->opens_run = false;
    }
    vector_free(&frames);
}

uint64_t php_read_calls(struct php_reader *reader, uint64_t frame, struct script_stack *stack)
{
    const struct remote *remote = &reader->remote;
    for (size_t steps = 0; frame && !stack->is_broken; steps++) {
        uint64_t function, caller;
        stack->is_broken = steps + stack->calls.count > 2 * MAX_SCRIPT_CALLS ||
                           !remote_read(remote, frame, FRAME_FUNCTION, &function) ||
                           !remote_read(remote, frame, FRAME_CALLER, &caller);
        if (stack->is_broken)
            break;
        if (!function)
            add_delegators(reader, remote_get(remote, frame, FRAME_THIS), stack);
        else if (!add_call(reader, frame, stack) && !stack->is_broken)
            return frame;
        frame = caller;
    }
    return 0;
}

void php_place_running_call(struct php_reader *reader, const struct php_build *build,
                            const struct thread *thread, struct script_stack *stack)
{
    struct script_call *call = stack->calls.items;
    if (!stack->calls.count || !call->shown.frame.name.file || thread->syscall.number != NO_SYSCALL)
        return;
    const struct php_abi *abi = php_abi_for(build->loop.module->arch);
    const uint64_t *registers = thread->registers.value;
    unsigned line = 0;
    if (registers[abi->frame_register] == call->record)
        line =
            line_of(reader, function_at(reader, call->code), registers[abi->instruction_register]);
    if (line)
        call->shown.frame.name.line = line;
    // The JIT's code does not keep even the register up to date.
    call->shown.is_inferred = !line || !module_holds(build->loop.module, thread->registers.pc);
}

void php_reader_free(struct php_reader *reader)
{
    hash_map_free(&reader->functions);
    arena_free(&reader->names);
}
