#include "unwind/shape.h"

bool shape_rule(const struct arch *arch, const struct frame_shape *shape,
                struct saved_register saved[MAX_REGISTERS], struct unwind_rule *rule)
{
    unsigned link = arch->return_address_column;
    if ((shape->at_least && !shape->cfa_from_fp) || shape->lost >> link & 1)
        return false;
    *rule = (struct unwind_rule){
        .via = VIA_INFERRED,
        .cfa = {LOCATION_REGISTER_PLUS, shape->base, shape->cfa_offset},
        .return_address = {LOCATION_AT_CFA, .offset = -(int64_t)arch->call_pushes},
        .saved = saved,
    };
    if (shape->at_least)
        rule->cfa = (struct location){LOCATION_REGISTER_PLUS, arch->fp, shape->cfa_from_fp};
    if (shape->saved >> link & 1)
        rule->return_address.offset = shape->saved_at[link];
    else if (!arch->call_pushes)
        rule->return_address = (struct location){LOCATION_REGISTER_PLUS, link};
    for (unsigned number = 0; number < arch->register_count; number++) {
        enum location_kind kind = shape->saved >> number & 1 ? LOCATION_AT_CFA : LOCATION_UNDEFINED;
        if (number != link && (shape->saved | shape->lost) >> number & 1)
            saved[rule->saved_count++] =
                (struct saved_register){number, {kind, .offset = shape->saved_at[number]}};
    }
    return true;
}
