/* From a frame to its caller, by what is certain. On failure the cursor is as it was. */
#pragma once

#include "unwind/sites.h"

/* By the site's rule, of whatever kind. */
enum step step_by_site(struct walk *walk, const struct site *site, struct cursor *cursor);
/* By a RULE_LOCATIONS. */
enum step step_by_locations(struct walk *walk, const struct unwind_rule *rule,
                            struct cursor *cursor);
/* Along the frame pointer, if it points up the stack. The return address is not checked. */
enum step step_by_frame_pointer(struct walk *walk, struct cursor *cursor);

/* By a SITE_PLAIN. Inline, since nearly all the time goes here. */
static inline enum step step_plain(struct walk *walk, const struct site *site,
                                   struct cursor *cursor)
{
    const struct plain_rule *rule = &site->plain;
    struct registers *registers = &cursor->registers;
    uint64_t cfa, word;
    if (!walk_register(walk, registers, rule->base, &cfa))
        return STEP_NO_RULE;
    cfa += (uint64_t)rule->cfa_offset;
    if (!walk_read_word(walk, cfa + (uint64_t)rule->return_address_at, &word))
        return STEP_UNREADABLE;

    registers->pc = walk_return_address(walk, word);
    registers->valid &= rule->kept;
    for (unsigned i = 0; i < rule->saved_count; i++) {
        if (walk_read_word(walk, cfa + (uint64_t)rule->saved_at[i], &word))
            register_set(registers, rule->saved[i], word);
        else
            register_forget(registers, rule->saved[i]);
    }
    register_set(registers, walk->arch->sp, cfa);
    cursor->exact_pc = false;
    cursor->switched_stack = false;
    cursor->via = site->rule.via;
    return STEP_DONE;
}
