#include "unwind/outside_body.h"

#include "unwind/shape.h"

#define LARGEST_FUNCTION MIB

static bool leaves_straight_away(const struct arch *arch, struct span function, uint64_t pc)
{
    struct instruction next;
    while (arch->decode(function, pc, &next) && next.flow == FLOW_NEXT)
        pc += next.length;
    return next.flow == FLOW_RETURN || next.flow == FLOW_JUMP_INDIRECT ||
           (next.flow == FLOW_JUMP && next.target - function.start >= function.size);
}

static bool is_as_on_entry(const struct arch *arch, const struct unwind_rule *rule)
{
    return rule->kind == RULE_LOCATIONS && rule->cfa.kind == LOCATION_REGISTER_PLUS &&
           rule->cfa.base == arch->sp && !rule->cfa.offset &&
           rule->return_address.kind == LOCATION_REGISTER_PLUS;
}

void mend_rule_outside_body(struct unwinder *unwinder, uint64_t pc, struct unwind_rule *rule)
{
    const struct arch *arch = unwinder->world.arch;
    struct module *module = module_set_find(unwinder->world.modules, pc);
    struct symbol_match function;
    if (rule->kind != RULE_LOCATIONS || rule->signal_frame ||
        !module_function_at(module, pc, &function) || pc - function.address >= function.size ||
        function.size > LARGEST_FUNCTION)
        return;
    AUTO_FREE(uint8_t) bytes = xmalloc(function.size);
    struct span code = {function.address,
                        module_read(module, function.address, bytes, function.size), bytes};
    if (!is_as_on_entry(arch, rule) && !leaves_straight_away(arch, code, pc))
        return;
    // A cold part's start is no entry.
    struct unwind_rule other = {0};
    struct frame_shape shape;
    if (module_unwind_rule(module, code.start, &unwinder->arena, &other) &&
        is_as_on_entry(arch, &other) && shape_from_entry(arch, code, pc, true, &shape) &&
        shape_rule(arch, &shape,
                   arena_alloc(&unwinder->arena, MAX_REGISTERS * sizeof(*rule->saved)), &other)) {
        other.via = rule->via;
        *rule = other;
    }
}
