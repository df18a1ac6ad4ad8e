#include "values/locations.h"

#include "unwind/expression.h"
#include "values/call_sites.h"

#include <dwarf.h>

/* A value may have been handed down unchanged through this many callers. */
#define MAX_NESTING 32

struct evaluation {
    struct expression_host host;
    const struct frame_view *view;
    const struct frame_place *place;
    const struct expression *expression;
    unsigned nesting;
    bool has_float;
};

static bool compute(const struct frame_view *view, const struct frame_place *place,
                    const struct expression *expression, unsigned nesting, uint64_t *value);

static bool read_register(struct expression_host *host, unsigned number, uint64_t *value)
{
    const struct frame_view *view = CONTAINER_OF(host, struct evaluation, host)->view;
    const struct registers *registers =
        unwinder_registers(view->reader->unwinder, &view->trace->frames.items[view->index]);
    if (!register_known(registers, number))
        return false;
    *value = registers->value[number];
    return true;
}

static bool read_memory(struct expression_host *host, uint64_t address, size_t size,
                        uint64_t *value)
{
    const struct evaluation *evaluation = CONTAINER_OF(host, struct evaluation, host);
    *value = 0;
    return frame_read(evaluation->view, address, value,
                      MIN(size, evaluation->place->module->arch->word_size));
}

static bool register_number(const Dwarf_Op *op, unsigned *number)
{
    bool is_short = op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31;
    *number = (unsigned)(is_short ? op->atom - (unsigned)DW_OP_reg0 : op->number);
    return is_short || op->atom == DW_OP_regx || op->atom == DW_OP_regval_type ||
           op->atom == DW_OP_GNU_regval_type;
}

/* What a register or a removed parameter was at the call, as the caller's call site gives it. */
static bool entry_value(struct evaluation *evaluation, const Dwarf_Op *op, uint64_t *value)
{
    Dwarf_Attribute attribute = evaluation->expression->attribute, block;
    struct passed_as passed = {0};
    Dwarf_Op *ops;
    size_t count;
    if (op->atom == DW_OP_GNU_parameter_ref) {
        if (dwarf_getlocation_die(&attribute, op, &passed.parameter) != 0)
            return false;
    } else if (dwarf_getlocation_attr(&attribute, op, &block) != 0 ||
               dwarf_getlocation(&block, &ops, &count) != 0 || count != 1 ||
               !register_number(ops, &passed.register_number)) {
        return false;
    } else {
        evaluation->has_float |= passed.register_number >= evaluation->place->module->arch->pc;
    }
    struct frame_view caller;
    const struct frame_place *place =
        frame_caller(evaluation->view, &caller) ? frame_place_of(&caller) : NULL;
    const struct call_site_values *site =
        place ? call_site_of(&caller, place, evaluation->place) : NULL;
    uint64_t target;
    if (!site || (site->target.count &&
                  (!compute(&caller, place, &site->target, evaluation->nesting + 1, &target) ||
                   target != site->callee_entry)))
        return false;
    const struct expression *passed_value = call_site_value(site, &passed);
    return passed_value && compute(&caller, place, passed_value, evaluation->nesting + 1, value);
}

/* Integers are held in 64 bits whatever their type. Floats can only be passed on as they are. */
static bool take_type(struct evaluation *evaluation, const Dwarf_Op *op, uint64_t *value)
{
    Dwarf_Attribute attribute = evaluation->expression->attribute;
    Dwarf_Die type;
    bool converts = op->atom == DW_OP_convert || op->atom == DW_OP_GNU_convert;
    if (converts && !op->number)
        return !evaluation->has_float;
    if (dwarf_getlocation_die(&attribute, op, &type) != 0)
        return false;
    uint64_t encoding = die_number(&type, DW_AT_encoding, 0), size = type_size(&type);
    evaluation->has_float |= encoding == DW_ATE_float;
    if (!size || size > sizeof(*value))
        return false;
    unsigned unused = 64 - 8 * (unsigned)size;
    *value = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char
                 ? (uint64_t)((int64_t)(*value << unused) >> unused)
                 : *value << unused >> unused;
    return !(converts && evaluation->has_float);
}

static bool typed_constant(struct evaluation *evaluation, const Dwarf_Op *op, uint64_t *value)
{
    Dwarf_Attribute attribute = evaluation->expression->attribute, constant;
    Dwarf_Block block;
    if (dwarf_getlocation_attr(&attribute, op, &constant) != 0 ||
        dwarf_formblock(&constant, &block) != 0 || block.length > sizeof(*value))
        return false;
    *value = 0;
    memcpy(value, block.data, block.length);
    return take_type(evaluation, op, value);
}

static enum supplied supply(struct expression_host *host, const Dwarf_Op *op, uint64_t *value)
{
    struct evaluation *evaluation = CONTAINER_OF(host, struct evaluation, host);
    const struct frame_view *view = evaluation->view;
    const struct frame_place *place = evaluation->place;
    Dwarf_Attribute attribute = evaluation->expression->attribute, indexed;
    struct frame_view caller;
    bool is_known;
    switch (op->atom) {
    case DW_OP_addr:
        *value = op->number + place->module->bias;
        return SUPPLIED_NEW;
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        is_known = dwarf_getlocation_attr(&attribute, op, &indexed) == 0 &&
                   dwarf_formaddr(&indexed, value) == 0;
        *value += place->module->bias;
        break;
    case DW_OP_call_frame_cfa:
        is_known = frame_caller(view, &caller) && caller.trace->frames.items[caller.index].by_rule;
        *value = is_known ? caller.trace->frames.items[caller.index].sp : 0;
        break;
    case DW_OP_fbreg:
        is_known = compute(view, place, &place->frame_base, evaluation->nesting + 1, value);
        *value += op->number;
        break;
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
    case DW_OP_GNU_parameter_ref:
        is_known = entry_value(evaluation, op, value);
        break;
    case DW_OP_const_type:
    case DW_OP_GNU_const_type:
        is_known = typed_constant(evaluation, op, value);
        break;
    case DW_OP_regval_type:
    case DW_OP_GNU_regval_type:
        is_known =
            read_register(host, (unsigned)op->number, value) && take_type(evaluation, op, value);
        break;
    case DW_OP_deref_type:
    case DW_OP_GNU_deref_type:
        return read_memory(host, *value, op->number, value) && take_type(evaluation, op, value)
                   ? SUPPLIED_CHANGED
                   : SUPPLIED_NOTHING;
    case DW_OP_convert:
    case DW_OP_GNU_convert:
        return take_type(evaluation, op, value) ? SUPPLIED_CHANGED : SUPPLIED_NOTHING;
    case DW_OP_GNU_uninit:
    default:
        return SUPPLIED_NOTHING;
    }
    return is_known ? SUPPLIED_NEW : SUPPLIED_NOTHING;
}

static bool passes_float_on(const struct expression *expression)
{
    const Dwarf_Op *last = &expression->ops[expression->count - 1];
    last -= last->atom == DW_OP_stack_value && expression->count > 1;
    return last == expression->ops || last->atom == DW_OP_deref_type ||
           last->atom == DW_OP_GNU_deref_type;
}

static bool compute(const struct frame_view *view, const struct frame_place *place,
                    const struct expression *expression, unsigned nesting, uint64_t *value)
{
    struct evaluation evaluation = {
        {read_register, read_memory, supply}, view, place, expression, nesting};
    return expression->count && nesting < MAX_NESTING &&
           expression_run(&evaluation.host, expression->ops, expression->count, NULL, value) ==
               STEP_DONE &&
           (!evaluation.has_float || passes_float_on(expression));
}

static void set_bytes(struct value *value, uint64_t offset, const void *bytes, uint64_t size)
{
    if (offset >= MAX_VALUE_SIZE || !size)
        return;
    size = MIN(size, MAX_VALUE_SIZE - offset);
    memcpy(value->bytes + offset, bytes, size);
    value->known |= UINT64_MAX >> (MAX_VALUE_SIZE - size) << offset;
}

/* Returns the piece's address, if it is in memory. */
static uint64_t read_piece(const struct frame_view *view, const struct frame_place *place,
                           const struct expression *piece, uint64_t offset, uint64_t size,
                           struct value *value)
{
    if (!piece->count)
        return 0;
    const Dwarf_Op *last = &piece->ops[piece->count - 1];
    Dwarf_Attribute attribute = piece->attribute;
    Dwarf_Block block;
    uint64_t result;
    unsigned number;
    uint8_t bytes[MAX_VALUE_SIZE];
    if (last->atom == DW_OP_implicit_value) {
        if (dwarf_getlocation_implicit_value(&attribute, last, &block) == 0)
            set_bytes(value, offset, block.data, MIN(size, block.length));
    } else if (!compute(view, place, piece, 0, &result)) {
        return 0;
    } else if (last->atom == DW_OP_stack_value || register_number(last, &number)) {
        set_bytes(value, offset, &result, MIN(size, sizeof(result)));
    } else if (frame_read(view, result, bytes, MIN(size, MAX_VALUE_SIZE))) {
        set_bytes(value, offset, bytes, size);
        return result;
    }
    return 0;
}

static void read_constant(Dwarf_Attribute attribute, size_t size, struct value *value)
{
    Dwarf_Block block;
    Dwarf_Word number;
    if (dwarf_formblock(&attribute, &block) == 0)
        set_bytes(value, 0, block.data, MIN(size, block.length));
    else if (dwarf_formudata(&attribute, &number) == 0)
        set_bytes(value, 0, &number, MIN(size, sizeof(number)));
}

void variable_read(const struct frame_view *view, const struct frame_place *place,
                   const struct variable *variable, size_t size, struct value *value)
{
    value->known = value->address = 0;
    const struct expression *whole = &variable->location;
    if (variable->is_constant)
        read_constant(whole->attribute, size, value);
    struct expression piece = {whole->attribute, whole->ops};
    uint64_t offset = 0;
    for (size_t i = 0; i < whole->count; i++) {
        if (whole->ops[i].atom == DW_OP_bit_piece)
            return;
        if (whole->ops[i].atom != DW_OP_piece) {
            piece.count++;
            continue;
        }
        read_piece(view, place, &piece, offset, whole->ops[i].number, value);
        offset += whole->ops[i].number;
        piece = (struct expression){whole->attribute, whole->ops + i + 1};
    }
    if (!offset)
        value->address = read_piece(view, place, &piece, 0, size, value);
}

void value_at(const struct frame_view *view, uint64_t address, size_t size, struct value *value)
{
    uint8_t bytes[MAX_VALUE_SIZE];
    value->known = 0;
    value->address = address;
    if (frame_read(view, address, bytes, MIN(size, MAX_VALUE_SIZE)))
        set_bytes(value, 0, bytes, size);
}

bool value_number(const struct value *value, uint64_t offset, size_t size, uint64_t *number)
{
    *number = 0;
    if (!size || size > sizeof(*number) || offset > MAX_VALUE_SIZE - size ||
        ~(value->known >> offset) & ((1U << size) - 1))
        return false;
    memcpy(number, value->bytes + offset, size);
    return true;
}
