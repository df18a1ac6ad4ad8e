#include "runtimes/go/code.h"

#include "base/text.h"
#include "unwind/shape.h"

#define WORD 8
#define LONGEST_FUNCTION (16 * KIB)
#define STACK_TOP_IN_G 8

/* A signal handler made these seem called by the instruction that it interrupted. */
static const char *const injected[] = {"runtime.asyncPreempt", "runtime.sigpanic",
                                       "runtime.debugCallV2", NULL};

/* Once these have moved to another stack, nothing on that stack leads back. */
static const char *const stack_switches[] = {"runtime.mcall",
                                             "runtime.morestack",
                                             "runtime.systemstack",
                                             "runtime.clone",
                                             "runtime.asmcgocall",
                                             "gogo",
                                             "runtime.switchToCrashStack0",
                                             NULL};

bool go_code_function_at(const struct go_code *code, uint64_t address, struct go_function *function)
{
    VECTOR_EACH (image, &code->images)
        if (go_function_at(image, address, function))
            return true;
    return false;
}

static bool name_at(const struct go_code *code, uint64_t address, char name[GO_NAME_SIZE])
{
    struct go_function function;
    return go_code_function_at(code, address, &function) && go_function_name(&function, name);
}

bool go_code_is_in(const struct go_code *code, uint64_t address, const char *name)
{
    char found[GO_NAME_SIZE];
    return name_at(code, address, found) && same_string(found, name);
}

struct frame {
    struct go_function function;
    char name[GO_NAME_SIZE];
    int32_t size;
};

static bool frame_at(const struct go_code *code, uint64_t address, struct frame *frame)
{
    if (!go_code_function_at(code, address, &frame->function))
        return false;
    // In older releases a callback from C seems to return to the very start of this function.
    if (address + 1 == frame->function.end &&
        go_code_is_in(code, address + 1, "runtime.systemstack_switch"))
        go_code_function_at(code, ++address, &frame->function);
    return go_frame_size(&frame->function, address, &frame->size) &&
           go_function_name(&frame->function, frame->name);
}

/* Go code preserves no register for its caller. */
static void forget_registers(const struct arch *arch, struct arena *arena, struct unwind_rule *rule)
{
    struct saved_register *saved =
        arena_alloc(arena, __builtin_popcount(arch->callee_saved) * sizeof(*saved));
    rule->saved = saved;
    for (unsigned number = 0; number < MAX_REGISTERS; number++)
        if (arch->callee_saved >> number & 1)
            saved[rule->saved_count++] = (struct saved_register){number, {LOCATION_UNDEFINED}};
}

static bool rule_by_code(const struct go_code *code, const struct frame *frame, uint64_t pc,
                         bool exact_pc, struct arena *arena, struct unwind_rule *rule)
{
    uint8_t bytes[LONGEST_FUNCTION];
    struct frame_shape shape;
    bool found =
        shape_from_entry(code->arch, go_function_code(&frame->function, bytes, sizeof(bytes)), pc,
                         exact_pc, &shape) &&
        shape_rule(code->arch, &shape, arena_alloc(arena, MAX_REGISTERS * sizeof(*rule->saved)),
                   rule);
    rule->via = VIA_RUNTIME;
    return found;
}

static bool keeps_return_in_register(const struct go_code *code, const struct frame *frame)
{
    return !code->arch->call_pushes && frame->size <= 0;
}

static bool find_rule(struct code_source *self, uint64_t address, bool exact_pc,
                      struct arena *arena, struct unwind_rule *rule)
{
    const struct go_code *code = CONTAINER_OF(self, struct go_code, source);
    const struct arch *arch = code->arch;
    struct frame frame;
    if (!frame_at(code, address, &frame))
        return false;
    if (code->abi->own_frame && same_string(frame.name, code->abi->own_frame))
        return rule_by_code(code, &frame, address + !exact_pc, exact_pc, arena, rule);
    int64_t size = (int64_t)frame.size + arch->call_pushes;
    *rule = (struct unwind_rule){
        .via = VIA_RUNTIME,
        .cfa = {LOCATION_REGISTER_PLUS, arch->sp, size},
        .return_address = {LOCATION_AT_CFA,
                           .offset = go_return_address_at(code, frame.size) - size},
    };
    forget_registers(arch, arena, rule);
    /* Go's own walk stops at a signal handler. cgocallback has a frame on each of its stacks. */
    uint8_t flags = frame.function.flags;
    if (same_string(frame.name, "runtime.sigtramp") ||
        same_string(frame.name, "runtime.cgocallback"))
        flags = 0;
    if (flags & GO_TOP_FRAME)
        rule->kind = RULE_OUTERMOST;
    else if (flags & GO_WRITES_SP || string_in(frame.name, injected) ||
             keeps_return_in_register(code, &frame))
        rule->kind = RULE_CUSTOM;
    return true;
}

/* Leaves a frame whose sp is, or was before it switched stacks, `sp`. */
static enum step leave(const struct go_code *code, const struct frame *frame, uint64_t sp,
                       struct memory *stack, struct cursor *cursor)
{
    const struct arch *arch = code->arch;
    uint64_t return_address;
    if (!keeps_return_in_register(code, frame)) {
        if (!memory_read_u64(stack, sp + (uint64_t)go_return_address_at(code, frame->size),
                             &return_address))
            return STEP_UNREADABLE;
    } else if (register_known(&cursor->registers, arch->return_address_column)) {
        return_address = cursor->registers.value[arch->return_address_column];
    } else {
        return STEP_LOST;
    }
    *cursor = (struct cursor){
        .registers.pc = return_address & code->address_mask,
        .via = VIA_RUNTIME,
        .switched_stack = sp != cursor->registers.value[arch->sp],
    };
    register_set(&cursor->registers, arch->sp, sp + (uint64_t)frame->size + arch->call_pushes);
    return STEP_DONE;
}

static enum step leave_injected(const struct go_code *code, const struct frame *frame,
                                struct memory *stack, struct cursor *cursor)
{
    const struct arch *arch = code->arch;
    struct registers *registers = &cursor->registers;
    enum step status = leave(code, frame, registers->value[arch->sp], stack, cursor);
    uint64_t link;
    if (status != STEP_DONE)
        return status;
    cursor->exact_pc = true;
    if (code->abi->injected_room && memory_read_u64(stack, registers->value[arch->sp], &link))
        register_set(registers, arch->return_address_column, link);
    registers->value[arch->sp] += code->abi->injected_room;
    return STEP_DONE;
}

/*
 * /proc does not give a sleeper's link register. But the return address at its sp is its caller's,
 * and so tells that function. If that has several calls to the leaf, the frame is
 * marked as inferred, for its line.
 */
static enum step leave_leaf_in_place(const struct go_code *code, const struct frame *leaf,
                                     struct memory *stack, struct cursor *cursor)
{
    uint64_t sp = cursor->registers.value[code->arch->sp], outer;
    struct go_function caller;
    if (!memory_read_u64(stack, sp, &outer) ||
        !go_code_function_at(code, unwinder_call_before(code->instant->unwinder, outer).target,
                             &caller))
        return STEP_LOST;
    uint8_t bytes[LONGEST_FUNCTION];
    struct span span = go_function_code(&caller, bytes, sizeof(bytes));
    struct instruction next;
    size_t calls = 0;
    for (uint64_t at = span.start; code->arch->decode(span, at, &next); at += next.length) {
        if (next.flow != FLOW_CALL || next.target != leaf->function.entry)
            continue;
        *cursor = (struct cursor){{at + next.length}, .via = calls++ ? VIA_INFERRED : VIA_RUNTIME};
        register_set(&cursor->registers, code->arch->sp, sp);
    }
    return calls ? STEP_DONE : STEP_LOST;
}

/* Moves the cursor only if the frame turns out to be at `sp`: its caller called this function. */
static bool try_leaving(const struct go_code *code, const struct frame *frame, uint64_t sp,
                        struct memory *stack, struct cursor *cursor)
{
    struct cursor caller = *cursor;
    // Without a frame, only the frame pointer shows whether sp is still the caller's.
    bool has_left = keeps_return_in_register(code, frame) &&
                    cursor->registers.value[code->arch->fp] + WORD != sp;
    if (has_left || leave(code, frame, sp, stack, &caller) != STEP_DONE)
        return false;
    struct call_site call = unwinder_call_before(code->instant->unwinder, caller.registers.pc);
    char called[GO_NAME_SIZE];
    /* By prefix, for morestack_noctxt. */
    if (call.kind != CALL_DIRECT || !name_at(code, call.target, called) ||
        !starts_with(called, frame->name))
        return false;
    *cursor = caller;
    return true;
}

/* It notes its depth in the goroutine's stack, which may move during a callback. */
static enum step leave_cgo_call(const struct go_code *code, const struct frame *frame,
                                struct memory *stack, struct cursor *cursor)
{
    uint64_t sp = cursor->registers.value[code->arch->sp], depth, g, top;
    if (!memory_read_u64(stack, sp + code->abi->cgo_depth_at, &depth) ||
        !memory_read_u64(stack, sp + code->abi->cgo_goroutine_at, &g))
        return STEP_UNREADABLE;
    /* Without a goroutine there was no switch, and the note is sp itself. */
    if (!g)
        return try_leaving(code, frame, depth, stack, cursor) ? STEP_DONE : STEP_NO_RULE;
    bool left = memory_read_u64(stack, g + STACK_TOP_IN_G, &top) &&
                try_leaving(code, frame, top - depth, stack, cursor);
    return left ? STEP_DONE : STEP_OUTERMOST;
}

static enum step step(struct code_source *self, struct memory *stack, struct cursor *cursor)
{
    const struct go_code *code = CONTAINER_OF(self, struct go_code, source);
    const struct arch *arch = code->arch;
    const struct registers *registers = &cursor->registers;
    uint64_t sp = registers->value[arch->sp];
    struct frame frame;
    if (!frame_at(code, registers->pc - !cursor->exact_pc, &frame))
        return STEP_NO_RULE;
    if (string_in(frame.name, injected))
        return leave_injected(code, &frame, stack, cursor);
    if (!(frame.function.flags & GO_WRITES_SP)) {
        enum step status = leave(code, &frame, sp, stack, cursor);
        return status == STEP_LOST ? leave_leaf_in_place(code, &frame, stack, cursor) : status;
    }

    /* It may not have touched sp yet, or have put it back. */
    if (try_leaving(code, &frame, sp, stack, cursor))
        return STEP_DONE;
    if (!cursor->exact_pc && same_string(frame.name, "runtime.asmcgocall"))
        return leave_cgo_call(code, &frame, stack, cursor);
    if (string_in(frame.name, stack_switches))
        return STEP_OUTERMOST;
    /* The rest, such as those that call the vDSO, keep their frame pointer. */
    bool left = register_known(registers, arch->fp) &&
                try_leaving(code, &frame,
                            registers->value[arch->fp] + WORD -
                                (uint64_t)go_return_address_at(code, frame.size),
                            stack, cursor);
    return left ? STEP_DONE : STEP_NO_RULE;
}

static bool find_names(struct code_source *self, uint64_t address, struct code_names *names)
{
    struct go_function function;
    return go_code_function_at(CONTAINER_OF(self, struct go_code, source), address, &function) &&
           go_names_at(&function, address, names);
}

void go_code_init(struct go_code *code, struct process *process)
{
    const struct arch *arch = process->target->arch;
    *code = (struct go_code){{.rule = find_rule, .step = step, .name = find_names},
                             process,
                             arch,
                             go_abi_for(arch),
                             return_address_mask(arch, process->maps)};
}
