#include "runtimes/rust/futures.h"

#include "base/text.h"
#include "symbolize/dwarf_index.h"

#include <dwarf.h>

#define MAX_STEPS 4096
#define MAX_TYPE_DEPTH 64
#define MAX_PATH_PARTS 16
#define POLL_IN_VTABLE 24

enum step_kind {
    STEP_NOTHING,
    STEP_LEAF,
    STEP_PARTS,
    STEP_CHOICE,
    STEP_BOX,
    STEP_DYNAMIC,
    STEP_JOIN
};

struct part {
    const struct plan *plan; /* or NULL */
    uint64_t offset;
    /* Of a variant. */
    bool has_tag;
    uint64_t tag;
    struct code_name place; /* of the await; no function for an enum */
    bool is_start;
};

struct plan {
    enum step_kind kind;
    const char *name;
    uint64_t offset; /* of the tag, or of the pointer */
    size_t tag_size;
    const struct part *parts;
    size_t count;
};

static const struct plan *plan_of(struct future_reader *reader, Dwarf_Die *type, unsigned depth);

/* "app::serve" for app::serve::{async_fn_env#0}. */
static const char *path_of(struct future_reader *reader, Dwarf_Die type, bool is_function)
{
    const char *parts[MAX_PATH_PARTS];
    size_t count = 0;
    struct dwarf_index *index = dwarf_index_of(reader->module);
    do
        parts[count++] = die_name(&type);
    while (count < MAX_PATH_PARTS && dwarf_index_scope(index, &type, &type));
    AUTO_TEXT struct text path = {0};
    while (count-- > 0) {
        const char *part = parts[count];
        if (is_function && !count)
            part = starts_with(part, "{async_fn") ? NULL : "{async block}";
        if (part && !starts_with(part, "{async_fn"))
            text_printf(&path, "%s%.*s", path.length ? "::" : "", (int)strcspn(part, "<"), part);
    }
    return arena_strdup(&reader->arena, text_string(&path));
}

static bool is_state_machine(const char *name)
{
    return string_matches(name, LIST("{async_*_env#*", "{generator_env#*", "{coroutine_env#*"));
}

static bool find_child(Dwarf_Die *parent, int tag, Dwarf_Die *found)
{
    EACH_CHILD (child, parent) {
        if (dwarf_tag(&child) == tag) {
            *found = child;
            return true;
        }
    }
    return false;
}

static struct part variant_part(struct future_reader *reader, Dwarf_Die *variant,
                                const char *function, unsigned depth)
{
    struct part part = {.has_tag = dwarf_hasattr(variant, DW_AT_discr_value),
                        .tag = die_number(variant, DW_AT_discr_value, 0)};
    Dwarf_Die member;
    struct member fields = {0};
    if (!find_child(variant, DW_TAG_member, &member) || !type_of(&member, &fields.type))
        return part;
    const char *state = die_name(&fields.type);
    part.is_start = function && same_string(state, "Unresumed");
    if (function && (part.is_start || starts_with(state, "Suspend")))
        part.place =
            (struct code_name){function, arena_strdup(&reader->arena, dwarf_decl_file(&member)),
                               (unsigned)die_number(&member, DW_AT_decl_line, 0)};
    if (!function || member_enter(&fields, "__awaitee"))
        part.plan = plan_of(reader, &fields.type, depth + 1);
    // What is awaited is a future, whatever else is known of it.
    if (function && part.plan && !part.plan->kind)
        part.plan = arena_copy(&reader->arena,
                               &(struct plan){STEP_LEAF, path_of(reader, fields.type, false)},
                               sizeof(struct plan));
    part.offset = die_number(&member, DW_AT_data_member_location, 0) + fields.offset;
    return part;
}

static void keep_parts(struct future_reader *reader, struct plan *plan, enum step_kind kind,
                       const struct part *parts, size_t count)
{
    for (size_t i = 0; i < count && !plan->kind; i++)
        if (parts[i].place.function || (parts[i].plan && parts[i].plan->kind))
            plan->kind = kind;
    plan->parts = plan->kind ? arena_copy(&reader->arena, parts, count * sizeof(*parts)) : NULL;
    plan->count = plan->kind ? count : 0;
}

static void plan_choice(struct future_reader *reader, Dwarf_Die *type, Dwarf_Die *variants,
                        struct plan *plan, unsigned depth)
{
    Dwarf_Die tag, tag_type;
    if (die_follow(variants, DW_AT_discr, &tag) && type_of(&tag, &tag_type)) {
        plan->offset = die_number(&tag, DW_AT_data_member_location, 0);
        plan->tag_size = MIN(type_size(&tag_type), sizeof(uint64_t));
    }
    const char *function = is_state_machine(die_name(type)) ? path_of(reader, *type, true) : NULL;
    AUTO_VECTOR(struct part) parts = {0};
    EACH_CHILD (variant, variants)
        if (dwarf_tag(&variant) == DW_TAG_variant)
            vector_push(&parts, variant_part(reader, &variant, function, depth));
    keep_parts(reader, plan, STEP_CHOICE, parts.items, parts.count);
}

static void plan_parts(struct future_reader *reader, Dwarf_Die *type, struct plan *plan,
                       unsigned depth)
{
    AUTO_VECTOR(struct part) parts = {0};
    EACH_CHILD (member, type) {
        Dwarf_Die inner;
        // In a Timeout the future comes first, and the timer is not what it waits for.
        if (dwarf_tag(&member) == DW_TAG_member && type_of(&member, &inner) &&
            !same_string(die_name(&member), "delay"))
            vector_push(&parts, (struct part){plan_of(reader, &inner, depth + 1),
                                              die_number(&member, DW_AT_data_member_location, 0)});
    }
    keep_parts(reader, plan, STEP_PARTS, parts.items, parts.count);
}

/* Only a pinned pointer is sure to lead to a future that is being polled. */
static void plan_pointer(struct future_reader *reader, Dwarf_Die *type, struct plan *plan,
                         unsigned depth)
{
    struct member pointer = {*type}, vtable;
    Dwarf_Die pointee;
    if (!member_enter(&pointer, "pointer|__pointer"))
        return;
    vtable = pointer;
    plan->offset = pointer.offset;
    if (member_enter(&vtable, "vtable")) {
        plan->kind = strstr(die_name(&pointer.type), "Future") ? STEP_DYNAMIC : STEP_NOTHING;
    } else if (dwarf_tag(&pointer.type) == DW_TAG_pointer_type &&
               type_of(&pointer.type, &pointee)) {
        plan->kind = STEP_BOX; // For now, since the type may contain itself.
        struct part part = {plan_of(reader, &pointee, depth + 1)};
        plan->kind = STEP_NOTHING;
        keep_parts(reader, plan, STEP_BOX, &part, 1);
    }
}

static const struct plan *plan_of(struct future_reader *reader, Dwarf_Die *type, unsigned depth)
{
    struct plan *plan = hash_map_pointer(&reader->plans, (uintptr_t)type->addr);
    if (plan || depth > MAX_TYPE_DEPTH)
        return plan;
    plan = arena_alloc(&reader->arena, sizeof(*plan));
    hash_map_put(&reader->plans, (uintptr_t)type->addr, (uintptr_t)plan);
    if (dwarf_tag(type) != DW_TAG_structure_type)
        return plan;
    const char *name = die_name(type);
    struct member raw = {*type};
    Dwarf_Die variants;
    plan->name = path_of(reader, *type, false);
    if (same_string(plan->name, "tokio::runtime::task::join::JoinHandle") &&
        member_enter(&raw, "raw"))
        *plan = (struct plan){STEP_JOIN, plan->name, raw.offset};
    else if (string_matches(plan->name,
                            LIST("tokio::time::*::Sleep", "tokio::sync::oneshot::Receiver")))
        plan->kind = STEP_LEAF;
    else if (starts_with(name, "Pin<"))
        plan_pointer(reader, type, plan, depth);
    else if (find_child(type, DW_TAG_variant_part, &variants))
        plan_choice(reader, type, &variants, plan, depth);
    else
        plan_parts(reader, type, plan, depth);
    return plan;
}

/* The first parameter of its poll function is a Pin<&mut T>. */
static const struct plan *plan_by_vtable(struct future_reader *reader, uint64_t vtable)
{
    if (hash_map_find(&reader->vtables, vtable))
        return hash_map_pointer(&reader->vtables, vtable);
    uint64_t poll = 0;
    memory_read_u64(reader->memory, vtable + POLL_IN_VTABLE, &poll);
    struct dwarf_place place;
    Dwarf_Die parameter;
    struct member self = {0};
    bool is_known =
        module_holds(reader->module, poll) &&
        dwarf_index_find(dwarf_index_of(reader->module), poll - reader->module->bias, &place) &&
        place.has_function && find_child(&place.function, DW_TAG_formal_parameter, &parameter) &&
        type_of(&parameter, &self.type) && starts_with(die_name(&self.type), "Pin<") &&
        member_enter(&self, "pointer|__pointer") && type_of(&self.type, &self.type);
    const struct plan *plan = is_known ? plan_of(reader, &self.type, 0) : NULL;
    hash_map_put(&reader->vtables, vtable, (uintptr_t)plan);
    return plan;
}

static const struct part *choose(struct future_reader *reader, const struct plan *plan,
                                 uint64_t address)
{
    uint64_t tag = 0, mask = plan->tag_size < sizeof(tag) ? (UINT64_C(1) << 8 * plan->tag_size) - 1
                                                          : UINT64_MAX;
    const struct part *otherwise = NULL;
    if (!memory_read(reader->memory, address + plan->offset, &tag, plan->tag_size))
        return NULL;
    for (const struct part *part = plan->parts; part < plan->parts + plan->count; part++) {
        if (part->has_tag && (part->tag & mask) == tag)
            return part;
        otherwise = part->has_tag ? otherwise : part;
    }
    return otherwise;
}

/* Returns whether it has found something that is pending. Of several, it takes the first. */
static bool follow(struct future_reader *reader, const struct plan *plan, uint64_t address,
                   struct await_chain *chain, unsigned *steps)
{
    uint64_t words[2] = {0};
    if (!plan || !plan->kind || ++*steps > MAX_STEPS)
        return false;
    if (plan->kind >= STEP_BOX)
        memory_read(reader->memory, address + plan->offset, words,
                    plan->kind == STEP_DYNAMIC ? sizeof(words) : sizeof(*words));
    chain->is_timed |= ends_with(plan->name, "time::timeout::Timeout");
    const struct part *part = plan->kind == STEP_CHOICE ? choose(reader, plan, address) : NULL;
    switch (plan->kind) {
    case STEP_PARTS:
        for (part = plan->parts; part < plan->parts + plan->count; part++)
            if (follow(reader, part->plan, address + part->offset, chain, steps))
                return true;
        return false;
    case STEP_CHOICE:
        if (part && part->place.function) {
            chain->is_new = part->is_start && !chain->frames.count;
            vector_push(&chain->frames, (struct script_frame){{part->place, TOKIO_LABEL}});
        }
        return part && (follow(reader, part->plan, address + part->offset, chain, steps) ||
                        part->place.function);
    case STEP_BOX:
        return plan->parts && follow(reader, plan->parts->plan, words[0], chain, steps);
    case STEP_DYNAMIC:
        return follow(reader, plan_by_vtable(reader, words[1]), words[0], chain, steps);
    default:
        chain->leaf = plan->name;
        chain->joined = words[0];
        return true;
    }
}

void future_follow(struct future_reader *reader, Dwarf_Die *type, uint64_t address,
                   struct await_chain *chain)
{
    *chain = (struct await_chain){.frames = chain->frames};
    chain->frames.count = 0;
    unsigned steps = 0;
    follow(reader, plan_of(reader, type, 0), address, chain, &steps);
}

void future_reader_free(struct future_reader *reader)
{
    hash_map_free(&reader->plans);
    hash_map_free(&reader->vtables);
    arena_free(&reader->arena);
}
