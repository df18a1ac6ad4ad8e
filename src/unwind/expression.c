#include "unwind/expression.h"

#include "unwind/walk.h"

#include <dwarf.h>

#define STACK_DEPTH 64
#define MOST_OPERATIONS 1000
#define BRANCH_LENGTH 3

struct machine {
    struct expression_host *host;
    const Dwarf_Op *ops;
    size_t count;
    size_t next;
    uint64_t stack[STACK_DEPTH];
    size_t depth;
    enum step status; /* STEP_DONE until something fails */
};

static void fail(struct machine *machine, enum step status)
{
    if (machine->status == STEP_DONE)
        machine->status = status;
}

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth == STACK_DEPTH)
        fail(machine, STEP_NO_RULE);
    else
        machine->stack[machine->depth++] = value;
}

static uint64_t peek(struct machine *machine, uint64_t below_top)
{
    if (below_top < machine->depth)
        return machine->stack[machine->depth - 1 - below_top];
    fail(machine, STEP_NO_RULE);
    return 0;
}

static uint64_t pop(struct machine *machine)
{
    uint64_t value = peek(machine, 0);
    machine->depth -= machine->depth > 0;
    return value;
}

static void push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
    uint64_t value;
    if (machine->host->read_register(machine->host, MIN(number, NO_REGISTER), &value))
        push(machine, value + offset);
    else
        fail(machine, STEP_NO_RULE);
}

static void dereference(struct machine *machine, uint64_t size)
{
    uint64_t value = 0;
    if (!machine->host->read_memory(machine->host, pop(machine), size, &value))
        fail(machine, STEP_UNREADABLE);
    push(machine, size < sizeof(value) ? value & ((UINT64_C(1) << size * 8) - 1) : value);
}

/* Moves the top of the stack down below the next count - 1 entries. */
static void rotate(struct machine *machine, size_t count)
{
    if (machine->depth < count) {
        fail(machine, STEP_NO_RULE);
        return;
    }
    uint64_t *first = &machine->stack[machine->depth - count], top = first[count - 1];
    memmove(first + 1, first, (count - 1) * sizeof(*first));
    *first = top;
}

static void branch(struct machine *machine, const Dwarf_Op *op)
{
    int64_t target = (int64_t)op->offset + BRANCH_LENGTH + (int16_t)op->number;
    /* The operations that libdw adds have offset -1. A target past the last one ends the run. */
    for (machine->next = 0; machine->next < machine->count; machine->next++)
        if ((int64_t)machine->ops[machine->next].offset >= target)
            break;
}

/* False if the operation is unknown or has no result. */
static bool compute(uint8_t atom, uint64_t left, uint64_t right, uint64_t *result)
{
    int64_t signed_left = (int64_t)left, signed_right = (int64_t)right;
    // clang-format off
    switch (atom) {
    case DW_OP_and:   *result = left & right; return true;
    case DW_OP_or:    *result = left | right; return true;
    case DW_OP_xor:   *result = left ^ right; return true;
    case DW_OP_plus:  *result = left + right; return true;
    case DW_OP_minus: *result = left - right; return true;
    case DW_OP_mul:   *result = left * right; return true;
    case DW_OP_shl:   *result = right < 64 ? left << right : 0; return true;
    case DW_OP_shr:   *result = right < 64 ? left >> right : 0; return true;
    case DW_OP_shra:  *result = (uint64_t)(signed_left >> MIN(right, 63)); return true;
    case DW_OP_eq:    *result = left == right; return true;
    case DW_OP_ne:    *result = left != right; return true;
    case DW_OP_lt:    *result = signed_left < signed_right; return true;
    case DW_OP_le:    *result = signed_left <= signed_right; return true;
    case DW_OP_gt:    *result = signed_left > signed_right; return true;
    case DW_OP_ge:    *result = signed_left >= signed_right; return true;
    case DW_OP_mod:   *result = right ? left % right : 0; return right != 0;
    case DW_OP_div:
        *result = signed_right == -1 || !right ? -left : (uint64_t)(signed_left / signed_right);
        return right != 0;
    default:
        return false;
    }
    // clang-format on
}

static void execute_binary(struct machine *machine, uint8_t atom)
{
    uint64_t right = pop(machine), left = pop(machine), result;
    if (compute(atom, left, right, &result))
        push(machine, result);
    else
        fail(machine, STEP_NO_RULE);
}

static void execute_supplied(struct machine *machine, const Dwarf_Op *op)
{
    uint64_t value = machine->depth ? peek(machine, 0) : 0;
    enum supplied supplied = machine->host->supply(machine->host, op, &value);
    if (supplied == SUPPLIED_NOTHING)
        fail(machine, STEP_NO_RULE);
    if (supplied == SUPPLIED_CHANGED)
        pop(machine);
    push(machine, value);
}

static void execute(struct machine *machine, const Dwarf_Op *op)
{
    uint64_t top;
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(machine, op->atom - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_consts: /* libdw has extended the sign */
        push(machine, op->number);
        break;
    case DW_OP_reg0 ... DW_OP_reg31:
        push_register(machine, op->atom - DW_OP_reg0, 0);
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push_register(machine, op->atom - DW_OP_breg0, op->number);
        break;
    case DW_OP_regx:
    case DW_OP_bregx:
        push_register(machine, op->number, op->atom == DW_OP_bregx ? op->number2 : 0);
        break;
    case DW_OP_deref:
    case DW_OP_deref_size:
        dereference(machine, op->atom == DW_OP_deref ? sizeof(uint64_t) : op->number);
        break;
    case DW_OP_dup:
    case DW_OP_over:
    case DW_OP_pick:
        push(machine, peek(machine, op->atom == DW_OP_pick ? op->number : op->atom == DW_OP_over));
        break;
    case DW_OP_drop:
        pop(machine);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        rotate(machine, op->atom == DW_OP_swap ? 2 : 3);
        break;
    case DW_OP_plus_uconst:
        push(machine, pop(machine) + op->number);
        break;
    case DW_OP_not:
        push(machine, ~pop(machine));
        break;
    case DW_OP_neg:
    case DW_OP_abs:
        top = pop(machine);
        push(machine, op->atom == DW_OP_neg || (int64_t)top < 0 ? -top : top);
        break;
    case DW_OP_skip:
    case DW_OP_bra:
        if (op->atom == DW_OP_skip || pop(machine))
            branch(machine, op);
        break;
    case DW_OP_nop:
    case DW_OP_stack_value:
        break;
    case DW_OP_and ... DW_OP_mul:
    case DW_OP_or:
    case DW_OP_plus:
    case DW_OP_shl ... DW_OP_xor:
    case DW_OP_eq ... DW_OP_ne:
        execute_binary(machine, op->atom);
        break;
    default:
        execute_supplied(machine, op);
    }
}

enum step expression_run(struct expression_host *host, const Dwarf_Op *ops, size_t count,
                         const uint64_t *first, uint64_t *value)
{
    struct machine machine;
    machine.host = host;
    machine.ops = ops;
    machine.count = count;
    machine.next = machine.depth = 0;
    machine.status = STEP_DONE;
    if (first)
        push(&machine, *first);
    for (unsigned done = 0; machine.next < count; done++) {
        if (done == MOST_OPERATIONS)
            fail(&machine, STEP_NO_RULE);
        if (machine.status != STEP_DONE)
            break;
        execute(&machine, &ops[machine.next++]);
    }
    *value = pop(&machine);
    return machine.status;
}

struct rule_host {
    struct expression_host host;
    struct walk *walk;
    const struct registers *registers;
    const uint64_t *cfa;
};

static bool read_rule_register(struct expression_host *host, unsigned number, uint64_t *value)
{
    struct rule_host *rule = CONTAINER_OF(host, struct rule_host, host);
    return walk_register(rule->walk, rule->registers, number, value);
}

static bool read_rule_memory(struct expression_host *host, uint64_t address, UNUSED size_t size,
                             uint64_t *value)
{
    return walk_read_word(CONTAINER_OF(host, struct rule_host, host)->walk, address, value);
}

static enum supplied supply_cfa(struct expression_host *host, const Dwarf_Op *op, uint64_t *value)
{
    const uint64_t *cfa = CONTAINER_OF(host, struct rule_host, host)->cfa;
    if (op->atom != DW_OP_call_frame_cfa || !cfa)
        return SUPPLIED_NOTHING;
    *value = *cfa;
    return SUPPLIED_NEW;
}

enum step expression_evaluate(struct walk *walk, const struct location *location,
                              const struct registers *registers, const uint64_t *cfa,
                              uint64_t *value)
{
    struct rule_host rule = {
        {read_rule_register, read_rule_memory, supply_cfa}, walk, registers, cfa};
    return expression_run(&rule.host, location->ops, location->op_count, cfa, value);
}
