#include "unwind/step.h"

#include "unwind/expression.h"
#include "unwind/link_register.h"

#define LARGEST_SIGNAL_FRAME KIB

/* cfa is NULL while the CFA itself is located. */
static enum step locate(struct walk *walk, const struct location *location,
                        const struct registers *registers, const uint64_t *cfa, uint64_t *value)
{
    enum step status = STEP_NO_RULE;
    switch (location->kind) {
    case LOCATION_UNDEFINED:
        break;
    case LOCATION_AT_CFA:
    case LOCATION_CFA_PLUS:
        if (cfa) {
            *value = *cfa + (uint64_t)location->offset;
            status = STEP_DONE;
        }
        break;
    case LOCATION_REGISTER_PLUS:
        if (walk_register(walk, registers, location->base, value)) {
            *value += (uint64_t)location->offset;
            status = STEP_DONE;
        }
        break;
    case LOCATION_AT_EXPRESSION:
    case LOCATION_VALUE_EXPRESSION:
        status = expression_evaluate(walk, location, registers, cfa, value);
        break;
    }
    bool in_memory = location->kind == LOCATION_AT_CFA || location->kind == LOCATION_AT_EXPRESSION;
    if (status == STEP_DONE && in_memory && !walk_read_word(walk, *value, value))
        return STEP_UNREADABLE;
    return status;
}

enum step step_by_locations(struct walk *walk, const struct unwind_rule *rule,
                            struct cursor *cursor)
{
    if (rule->return_address.kind == LOCATION_UNDEFINED)
        return STEP_OUTERMOST;
    const struct arch *arch = walk->arch;
    const struct registers *callee = &cursor->registers;
    struct registers caller = *callee;
    uint64_t cfa, value;
    enum step status = locate(walk, &rule->cfa, callee, NULL, &cfa);
    if (status == STEP_DONE)
        status = locate(walk, &rule->return_address, callee, &cfa, &caller.pc);
    if (status != STEP_DONE)
        return status;

    caller.pc = walk_return_address(walk, caller.pc);
    caller.valid &= arch->callee_saved;
    register_set(&caller, arch->sp, cfa);
    for (size_t i = 0; i < rule->saved_count; i++) {
        unsigned number = rule->saved[i].number;
        if (number >= MAX_REGISTERS || number == arch->return_address_column)
            continue;
        if (locate(walk, &rule->saved[i].location, callee, &cfa, &value) == STEP_DONE)
            register_set(&caller, number, value);
        else if (number != arch->sp)
            register_forget(&caller, number);
    }
    *cursor = (struct cursor){caller, .exact_pc = rule->signal_frame, .via = rule->via,
                              .switched_stack = rule->signal_frame};
    return STEP_DONE;
}

enum step step_by_frame_pointer(struct walk *walk, struct cursor *cursor)
{
    uint64_t fp, caller_fp, return_address;
    if (!walk_register(walk, &cursor->registers, walk->arch->fp, &fp) || fp % word_size(walk) ||
        fp < cursor_sp(walk, cursor))
        return STEP_NO_RULE;
    if (!walk_read_word(walk, fp, &caller_fp) ||
        !walk_read_word(walk, fp + word_size(walk), &return_address))
        return STEP_UNREADABLE;
    /* The chain does not say where the other registers were saved. */
    *cursor = (struct cursor){.registers.pc = walk_return_address(walk, return_address),
                              .via = VIA_FRAME_POINTER};
    register_set(&cursor->registers, walk->arch->fp, caller_fp);
    register_set(&cursor->registers, walk->arch->sp, fp + 2 * word_size(walk));
    if (!walk->arch->call_pushes)
        settle_sp(walk, cursor);
    return STEP_DONE;
}

static enum step step_over_signal(struct walk *walk, struct cursor *cursor)
{
    uint8_t bytes[LARGEST_SIGNAL_FRAME];
    struct span frame = {cursor_sp(walk, cursor), MIN(walk->arch->signal_frame_size, sizeof(bytes)),
                         bytes};
    for (size_t at = 0; at < frame.size; at += word_size(walk)) {
        uint64_t word;
        if (!walk_read_word(walk, frame.start + at, &word))
            return STEP_UNREADABLE;
        memcpy(bytes + at, &word, word_size(walk));
    }
    struct registers interrupted;
    if (!walk->arch->decode_signal_frame(frame, &interrupted))
        return STEP_NO_RULE;
    *cursor =
        (struct cursor){interrupted, .exact_pc = true, .via = VIA_CFI, .switched_stack = true};
    return STEP_DONE;
}

static enum step step_by_source(struct walk *walk, const struct site *site, struct cursor *cursor)
{
    // A source reads wherever it likes, and outer frames have only their window.
    if (!site->source || !site->source->step || !walk->request->stack)
        return STEP_NO_RULE;
    struct cursor caller = *cursor;
    caller.via = site->rule.via;
    caller.switched_stack = false;
    enum step status = site->source->step(site->source, walk->request->stack, &caller);
    if (status == STEP_DONE)
        *cursor = caller;
    return status;
}

static enum step step_by_rule(struct walk *walk, const struct site *site, struct cursor *cursor)
{
    switch (site->rule.kind) {
    case RULE_LOCATIONS:
        return step_by_locations(walk, &site->rule, cursor);
    case RULE_FRAME_POINTER:
        return step_by_frame_pointer(walk, cursor);
    case RULE_OUTERMOST:
        return STEP_OUTERMOST;
    case RULE_CUSTOM:
        // Should that fail, its caller can be found as a leaf's is.
        if (rule_is_frameless(&site->rule))
            walk->missing_register = walk->arch->return_address_column;
        return step_by_source(walk, site, cursor);
    }
    return STEP_NO_RULE;
}

enum step step_by_site(struct walk *walk, const struct site *site, struct cursor *cursor)
{
    walk->missing_register = NO_REGISTER;
    switch (site->kind) {
    case SITE_PLAIN:
        return step_plain(walk, site, cursor);
    case SITE_RULE:
        return step_by_rule(walk, site, cursor);
    case SITE_SIGRETURN:
        return step_over_signal(walk, cursor);
    case SITE_ENTRY:
        return STEP_OUTERMOST;
    case SITE_NO_RULE:
    case SITE_NOT_CODE:
        break;
    }
    return STEP_NO_RULE;
}
