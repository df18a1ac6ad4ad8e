#include "values/call_sites.h"

#include "base/text.h"

#include <dwarf.h>

#define MAX_ALIASES 16
#define MAX_DEPTH 64
#define MAX_TAIL_CALLS 64

struct passed_value {
    struct passed_as as;
    struct expression value;
};

/* Each attribute has an older spelling, from before DWARF 5. */
static bool get_either(Dwarf_Die *die, unsigned name, unsigned older, Dwarf_Attribute *attribute)
{
    return dwarf_attr(die, name, attribute) || dwarf_attr(die, older, attribute);
}

static bool get_expression(Dwarf_Die *die, unsigned name, unsigned older, struct expression *found)
{
    return get_either(die, name, older, &found->attribute) &&
           dwarf_getlocation(&found->attribute, &found->ops, &found->count) == 0;
}

static bool origin_of(Dwarf_Die *die, unsigned name, Dwarf_Die *origin)
{
    Dwarf_Attribute attribute;
    return get_either(die, name, DW_AT_abstract_origin, &attribute) &&
           dwarf_formref_die(&attribute, origin);
}

/* Ends, with true, when `visit` gives true. */
static bool any_site(Dwarf_Die *scope, unsigned depth, bool (*visit)(void *, Dwarf_Die *),
                     void *argument)
{
    EACH_CHILD (child, scope) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site
                ? visit(argument, &child)
                : (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                      depth < MAX_DEPTH && any_site(&child, depth + 1, visit, argument))
            return true;
    }
    return false;
}

static bool is_tail_call(Dwarf_Die *site)
{
    return dwarf_hasattr(site, DW_AT_call_tail_call) || dwarf_hasattr(site, DW_AT_GNU_tail_call);
}

struct by_return {
    uint64_t address;
    Dwarf_Die site;
};

static bool returns_to(void *argument, Dwarf_Die *site)
{
    struct by_return *search = argument;
    Dwarf_Attribute attribute;
    Dwarf_Addr address;
    search->site = *site;
    return get_either(site, DW_AT_call_return_pc, DW_AT_low_pc, &attribute) &&
           dwarf_formaddr(&attribute, &address) == 0 && address == search->address &&
           !is_tail_call(site);
}

static const char *symbol_name(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    return name ? name : die_name(function);
}

static bool has_code(Dwarf_Die *function)
{
    return dwarf_hasattr(function, DW_AT_low_pc) || dwarf_hasattr(function, DW_AT_ranges);
}

struct callee {
    struct module *module;
    Dwarf_Die function;
    uint64_t entry;
    size_t tail_calls_seen;
};

/* A clone, such as f.part.0, has its original's name but not its symbol. */
static bool is_callee(struct callee *callee, Dwarf_Die *function)
{
    if (has_code(function))
        return function->addr == callee->function.addr;
    struct arena arena = {0};
    const char *aliases[MAX_ALIASES], *wanted = symbol_name(function);
    size_t count = module_symbols_at(callee->module, callee->entry, &arena, aliases, MAX_ALIASES);
    bool is_same = false;
    for (size_t i = 0; i < count; i++)
        is_same |= strcspn(aliases[i], "@") == strlen(wanted) && starts_with(aliases[i], wanted);
    arena_free(&arena);
    return is_same;
}

/* Then the frame may be that of a later call than the one that the site has made. */
static bool may_lead_back(void *argument, Dwarf_Die *site)
{
    struct callee *callee = argument;
    Dwarf_Die target;
    if (!is_tail_call(site))
        return false;
    return ++callee->tail_calls_seen > MAX_TAIL_CALLS ||
           !origin_of(site, DW_AT_call_origin, &target) || is_callee(callee, &target) ||
           any_site(&target, 0, may_lead_back, callee);
}

static uint64_t entry_of(Dwarf_Die *function)
{
    Dwarf_Addr base, start = 0, end;
    if (dwarf_entrypc(function, &start) != 0)
        dwarf_ranges(function, 0, &base, &start, &end);
    return start;
}

static bool read_passed(Dwarf_Die *die, struct passed_value *passed)
{
    struct expression location;
    *passed = (struct passed_value){0};
    if (!get_expression(die, DW_AT_call_value, DW_AT_GNU_call_site_value, &passed->value))
        return false;
    if (!get_expression(die, DW_AT_location, DW_AT_location, &location))
        return origin_of(die, DW_AT_call_parameter, &passed->as.parameter);
    if (location.count != 1)
        return false;
    unsigned atom = location.ops->atom;
    passed->as.register_number =
        atom == DW_OP_regx ? (unsigned)location.ops->number : atom - DW_OP_reg0;
    return atom == DW_OP_regx || (atom >= DW_OP_reg0 && atom <= DW_OP_reg31);
}

static const struct call_site_values *read_site(struct arena *arena, uint64_t return_address,
                                                const struct frame_place *place,
                                                const struct frame_place *called)
{
    struct callee callee = {called->module, called->function};
    struct by_return search = {return_address - place->module->bias};
    Dwarf_Die function = place->function, origin;
    callee.entry = entry_of(&callee.function) + called->module->bias;
    struct call_site_values site = {.callee_entry = callee.entry};
    if (!any_site(&function, 0, returns_to, &search) ||
        !(origin_of(&search.site, DW_AT_call_origin, &origin)
              ? is_callee(&callee, &origin)
              : get_expression(&search.site, DW_AT_call_target, DW_AT_GNU_call_site_target,
                               &site.target) &&
                    site.target.count) ||
        any_site(&callee.function, 0, may_lead_back, &callee))
        return NULL;
    AUTO_VECTOR(struct passed_value) values = {0};
    EACH_CHILD (child, &search.site) {
        struct passed_value passed;
        if (read_passed(&child, &passed))
            vector_push(&values, passed);
    }
    if (!values.count)
        return NULL;
    site.values = arena_copy(arena, values.items, values.count * sizeof(*values.items));
    site.count = values.count;
    return arena_copy(arena, &site, sizeof(site));
}

const struct call_site_values *call_site_of(const struct frame_view *caller,
                                            const struct frame_place *place,
                                            const struct frame_place *callee)
{
    struct value_reader *reader = caller->reader;
    const struct trace_frame *frame = &caller->trace->frames.items[caller->index];
    struct key key = KEY(frame->pc, (uintptr_t)callee->function.addr);
    if (frame->exact_pc)
        return NULL;
    if (!key_map_find(&reader->call_sites, key)) {
        const struct call_site_values *site = read_site(&reader->arena, frame->pc, place, callee);
        key_map_put(&reader->call_sites, key, (uintptr_t)site);
    }
    return key_map_pointer(&reader->call_sites, key);
}

const struct expression *call_site_value(const struct call_site_values *site,
                                         const struct passed_as *passed)
{
    for (const struct passed_value *each = site->values; each < site->values + site->count; each++)
        if (each->as.parameter.addr == passed->parameter.addr &&
            each->as.register_number == passed->register_number)
            return &each->value;
    return NULL;
}
