#include "symbolize/folded.h"

#include "base/text.h"
#include "modules/libc.h"
#include "symbolize/demangle.h"
#include "symbolize/qualified_name.h"

#include <dwarf.h>

#define MOST_NAMES 16
#define MOST_SHOWN 3
#define MAX_DEPTH 64

struct candidates {
    const char *names[MOST_NAMES];
    size_t count;
};

/* Aliases, versions and compiler-made variants of one function contain each other's names. */
static struct candidates list_candidates(struct module *module, uint64_t address,
                                         struct arena *arena)
{
    const char *symbols[MOST_NAMES];
    struct candidates found = {0};
    size_t count = module_symbols_at(module, address, arena, symbols, MOST_NAMES);
    for (size_t i = 0; count > 1 && i < count; i++) {
        const char *name =
            demangle_name(arena, arena_strndup(arena, symbols[i], strcspn(symbols[i], ".@")));
        bool is_new = true;
        for (size_t k = 0; k < found.count; k++)
            is_new &= !strstr(name, libc_public_name(found.names[k])) &&
                      !strstr(found.names[k], libc_public_name(name));
        if (is_new)
            found.names[found.count++] = name;
    }
    return found;
}

bool is_folded_code(struct module *module, uint64_t address)
{
    struct arena arena = {0};
    bool is_folded =
        !is_toolchain_file(module->path) && list_candidates(module, address, &arena).count > 1;
    arena_free(&arena);
    return is_folded;
}

static bool find_callee(Dwarf_Die *parent, uint64_t return_address, unsigned depth,
                        Dwarf_Die *callee)
{
    Dwarf_Die die;
    for (int status = depth < MAX_DEPTH ? dwarf_child(parent, &die) : 1; status == 0;
         status = dwarf_siblingof(&die, &die)) {
        Dwarf_Attribute attribute;
        Dwarf_Addr address;
        bool is_standard = dwarf_tag(&die) == DW_TAG_call_site;
        if (!is_standard && dwarf_tag(&die) != DW_TAG_GNU_call_site) {
            if (find_callee(&die, return_address, depth + 1, callee))
                return true;
        } else if (!dwarf_formaddr(dwarf_attr(&die,
                                              is_standard ? DW_AT_call_return_pc : DW_AT_low_pc,
                                              &attribute),
                                   &address) &&
                   address == return_address) {
            return dwarf_formref_die(
                dwarf_attr(&die, is_standard ? DW_AT_call_origin : DW_AT_abstract_origin,
                           &attribute),
                callee);
        }
    }
    return false;
}

static const char *name_of_callee(struct module *caller, uint64_t return_address,
                                  struct arena *arena)
{
    IN_MODULE (caller, GUARD_DEBUG_INFO) {
        struct dwarf_index *index = dwarf_index_of(caller);
        struct dwarf_place place;
        Dwarf_Die callee;
        if (index && dwarf_index_find(index, return_address - 1, &place) && place.has_function &&
            find_callee(&place.function, return_address, 0, &callee))
            return qualified_name(index, &callee, NULL, arena);
    }
    return NULL;
}

static bool share_a_template(const char *left, const char *right)
{
    size_t stem = strcspn(left, "<");
    return left[stem] && strncmp(left, right, stem + 1) == 0;
}

void name_folded_code(struct module *module, uint64_t address, struct module *caller,
                      uint64_t return_address, struct code_names *names)
{
    struct candidates candidates = list_candidates(module, address, names->arena);
    const char *callee =
        caller ? name_of_callee(caller, return_address - caller->bias, names->arena) : NULL;
    AUTO_TEXT struct text all = {0};
    bool is_meant = false, is_one_source = true;
    for (size_t i = 0; i < candidates.count; i++) {
        is_meant |= same_string(candidates.names[i], callee);
        is_one_source &= share_a_template(candidates.names[0], candidates.names[i]);
        if (i < MOST_SHOWN)
            text_printf(&all, "%s%s", i ? " or " : "", candidates.names[i]);
    }
    if (candidates.count > MOST_SHOWN)
        text_add(&all, " or others");
    // The lines and the inlined calls may be any one's.
    if (!is_one_source) {
        names->chain.count = 1;
        names->chain.items[0] = (struct code_name){0};
    }
    vector_last(&names->chain)->function =
        is_meant ? callee : arena_strdup(names->arena, all.bytes);
    names->symbol = NULL;
}
