#include "unwind/sites.h"

#include "unwind/outside_body.h"

#define LONGEST_TRAMPOLINE 16

static bool is_plain(const struct location *location, enum location_kind kind)
{
    return location->kind == kind && location->offset == (int32_t)location->offset;
}

static bool make_plain(const struct arch *arch, const struct unwind_rule *rule,
                       struct plain_rule *plain)
{
    if (rule->kind != RULE_LOCATIONS || rule->signal_frame ||
        rule->saved_count > MOST_PLAIN_SAVES || !is_plain(&rule->cfa, LOCATION_REGISTER_PLUS) ||
        rule->cfa.base >= MAX_REGISTERS || !is_plain(&rule->return_address, LOCATION_AT_CFA))
        return false;
    *plain = (struct plain_rule){
        .base = rule->cfa.base,
        .kept = arch->callee_saved,
        .cfa_offset = (int32_t)rule->cfa.offset,
        .return_address_at = (int32_t)rule->return_address.offset,
    };
    for (size_t i = 0; i < rule->saved_count; i++) {
        const struct saved_register *saved = &rule->saved[i];
        if (saved->number >= MAX_REGISTERS || saved->number == arch->sp ||
            saved->number == arch->return_address_column)
            return false;
        if (saved->location.kind == LOCATION_UNDEFINED) {
            plain->kept &= ~(1U << saved->number);
            continue;
        }
        if (!is_plain(&saved->location, LOCATION_AT_CFA))
            return false;
        plain->saved[plain->saved_count] = saved->number;
        plain->saved_at[plain->saved_count++] = (int32_t)saved->location.offset;
    }
    return true;
}

static bool find_entry(const struct unwinder *unwinder, struct site *site)
{
    if (!unwinder->world.sources)
        return false;
    VECTOR_EACH (source, &unwinder->world.sources->list) {
        if ((*source)->is_entry && (*source)->is_entry(*source, site->pc)) {
            site->source = *source;
            return true;
        }
    }
    return false;
}

static bool find_rule(struct unwinder *unwinder, uint64_t address, bool exact_pc, struct site *site)
{
    const struct code_sources *sources = unwinder->world.sources;
    for (size_t i = 0; sources && i < sources->list.count; i++) {
        struct code_source *source = sources->list.items[i];
        site->rule = (struct unwind_rule){.via = VIA_RUNTIME};
        if (source->rule &&
            source->rule(source, address, exact_pc, &unwinder->arena, &site->rule)) {
            site->source = source;
            return true;
        }
    }
    struct module *module = module_set_find(unwinder->world.modules, address);
    site->rule = (struct unwind_rule){.via = VIA_CFI};
    return module && module_unwind_rule(module, address, &unwinder->arena, &site->rule);
}

/* By its bytes, since only glibc gives it CFI, and nothing calls it that pc - 1 would fall in. */
static bool is_sigreturn(struct unwinder *unwinder, uint64_t pc)
{
    uint8_t bytes[LONGEST_TRAMPOLINE];
    size_t size = unwinder_read_code(unwinder, pc, bytes, sizeof(bytes));
    return unwinder->world.arch->is_sigreturn((struct span){pc, size, bytes});
}

static enum site_kind classify(struct unwinder *unwinder, bool exact_pc, struct site *site)
{
    uint64_t address = site->pc - !exact_pc;
    bool is_code = maps_is_code(unwinder->world.maps, address);
    if (!exact_pc && find_entry(unwinder, site))
        return SITE_ENTRY;
    if (maps_is_code(unwinder->world.maps, site->pc) && is_sigreturn(unwinder, site->pc))
        return SITE_SIGRETURN;
    if (!find_rule(unwinder, address, exact_pc, site))
        return is_code ? SITE_NO_RULE : SITE_NOT_CODE;
    if (exact_pc && !site->source && !unwinder->world.arch->call_pushes)
        mend_rule_outside_body(unwinder, address, &site->rule);
    return make_plain(unwinder->world.arch, &site->rule, &site->plain) ? SITE_PLAIN : SITE_RULE;
}

struct site *site_find(struct unwinder *unwinder, uint64_t pc, bool exact_pc)
{
    /* Searches for fibers try millions of chance words, which must not fill the cache. */
    static struct site not_code = {.kind = SITE_NOT_CODE};

    struct site *known = hash_map_pointer(&unwinder->sites[exact_pc], pc);
    if (known)
        return known;
    struct site site = {.pc = pc};
    site.kind = classify(unwinder, exact_pc, &site);
    if (site.kind == SITE_NOT_CODE)
        return &not_code;
    known = arena_copy(&unwinder->arena, &site, sizeof(site));
    hash_map_put(&unwinder->sites[exact_pc], pc, (uintptr_t)known);
    return known;
}
