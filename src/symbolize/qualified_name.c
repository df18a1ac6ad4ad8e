#include "symbolize/qualified_name.h"

#include "base/text.h"
#include "symbolize/demangle.h"

#include <dwarf.h>

#define MAX_REFERENCES 16
#define MAX_SCOPES 32
#define MAX_PART_LENGTH 4096

struct declaration {
    Dwarf_Die die;
    const char *name;
    const char *linkage_name;
};

static const char *string_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

/* A definition or an inlined copy stands anywhere. Its declaration stands in the right scope. */
static struct declaration declaration_of(Dwarf_Die die)
{
    struct declaration found = {0};
    for (unsigned i = 0; i < MAX_REFERENCES; i++) {
        found.die = die;
        if (!found.name)
            found.name = string_of(&die, DW_AT_name);
        if (!found.linkage_name && !(found.linkage_name = string_of(&die, DW_AT_linkage_name)))
            found.linkage_name = string_of(&die, DW_AT_MIPS_linkage_name);
        Dwarf_Attribute reference;
        if (!dwarf_attr(&die, DW_AT_abstract_origin, &reference) &&
            !dwarf_attr(&die, DW_AT_specification, &reference) &&
            !dwarf_attr(&die, DW_AT_signature, &reference))
            break;
        if (!dwarf_formref_die(&reference, &die))
            break;
    }
    return found;
}

/* 0 if the unit does not say, as those that dwz makes do not. */
static Dwarf_Word language_of(Dwarf_Die *die)
{
    Dwarf_Die unit;
    Dwarf_Attribute attribute;
    Dwarf_Word language = 0;
    if (dwarf_diecu(die, &unit, NULL, NULL))
        dwarf_formudata(dwarf_attr(&unit, DW_AT_language, &attribute), &language);
    return language;
}

static const char *scope_name(struct declaration *scope, const char *member)
{
    if (scope->name)
        return scope->name;
    if (dwarf_tag(&scope->die) == DW_TAG_namespace)
        return "(anonymous namespace)";
    return starts_with(member, "operator()") ? "{lambda}" : "{unnamed type}";
}

/* Innermost first, starting with the function's own name. Returns how many. */
static size_t collect_parts(struct dwarf_index *index, struct declaration declaration,
                            const char *parts[MAX_SCOPES])
{
    size_t count = 0;
    parts[count++] = declaration.name;
    for (Dwarf_Die scope; count < MAX_SCOPES && dwarf_index_scope(index, &declaration.die, &scope);
         count++) {
        declaration = declaration_of(scope);
        parts[count] = scope_name(&declaration, parts[count - 1]);
    }
    return count;
}

static const char *join_parts(const char **parts, size_t count, const char *separator,
                              struct arena *arena)
{
    AUTO_TEXT struct text name = {0};
    while (count-- > 0)
        text_printf(&name, "%.*s%s", MAX_PART_LENGTH, parts[count], count ? separator : "");
    return arena_strdup(arena, text_string(&name));
}

static bool is_mangled(const char *symbol)
{
    return symbol && (starts_with(symbol, "_Z") || starts_with(symbol, "_R"));
}

const char *qualified_name(struct dwarf_index *index, Dwarf_Die *function, const char *symbol,
                           struct arena *arena)
{
    struct declaration declaration = declaration_of(*function);
    const char *linkage_name = declaration.linkage_name;
    // With link-time optimization the unit that has the code may be of another language.
    Dwarf_Word language = language_of(&declaration.die);
    if (!language)
        language = language_of(function);

    // An assembler describes every alias alike, and the symbol table knows which is the public one.
    if (language == DW_LANG_Mips_Assembler && symbol)
        return NULL;
    // Rust's scopes are {impl#3} where its symbols have the type.
    if (!declaration.name || (language == DW_LANG_Rust && is_mangled(linkage_name)))
        return demangle_name(arena, linkage_name);
    if (language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
        language == DW_LANG_C11 || language == DW_LANG_Go)
        return arena_strndup(arena, declaration.name, MAX_PART_LENGTH);

    const char *parts[MAX_SCOPES];
    size_t count = collect_parts(index, declaration, parts);
    // -g1 and -gline-tables-only describe no scopes.
    const char *mangled = linkage_name ? linkage_name : symbol;
    if (count == 1 && mangled && starts_with(mangled, "_ZN")) {
        const char *demangled = demangle_name(arena, mangled);
        if (!is_mangled(demangled) && strstr(demangled, declaration.name))
            return demangled;
    }
    return join_parts(parts, count, language == DW_LANG_D ? "." : "::", arena);
}
