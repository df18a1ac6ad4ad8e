#include "remote/layout_tables.h"

#include "base/text.h"
#include "remote/dwarf_layout.h"

#include <stdio.h>

void layout_search_set_release(struct layout_search *search, const char *release)
{
    uint16_t numbers[3] = {0};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        char *end;
        numbers[i] = (uint16_t)strtoul(release, &end, 10);
        release = end + (*end == '.');
    }
    snprintf(search->series, sizeof(search->series), "%u.%u", numbers[0], numbers[1]);
    search->patch = numbers[2];
}

static bool try_table(struct layout *layout, const struct layout_search *search,
                      const struct layout_table *table)
{
    struct module *module = search->module;
    layout_from_places(layout, search->fields, search->count, table->places);
    // Patch releases move members.
    if (search->typed_code && search->patch != table->patch)
        IN_MODULE (module, GUARD_DEBUG_INFO) {
            Dwarf *dwarf = module_dwarf(module);
            Dwarf_Die unit;
            if (dwarf && dwarf_addrdie(dwarf, search->typed_code - module->bias, &unit))
                layout_amend_by_dwarf(layout, search->fields, search->count, dwarf, &unit);
        }
    return search->complete(layout, search->context) && !layout->missing_basic;
}

struct error *layout_find(struct layout *layout, const struct layout_search *search)
{
    const char *oldest = NULL, *newest = NULL;
    AUTO_VECTOR(const struct layout_table *) candidates = {0};
    size_t nearest = 0;
    for (const struct layout_table *table = search->tables; table->series; table++) {
        const struct arch *arch = search->module->arch;
        if (table->machine == ANY_64_BIT ? arch->word_size != sizeof(uint64_t)
                                         : table->machine != arch->elf_machine)
            continue;
        oldest = oldest ?: table->series;
        newest = table->series;
        if (!same_string(table->series, search->series))
            continue;
        nearest = table->patch <= search->patch ? candidates.count : nearest;
        vector_push(&candidates, table);
    }
    for (size_t i = 0; i < candidates.count; i++)
        if (try_table(layout, search, candidates.items[(nearest + i) % candidates.count]))
            return NULL;
    if (candidates.count)
        return error_new(ERROR_FAILED, "its structs are not as expected of %s", search->series);
    if (!oldest)
        return error_new(ERROR_FAILED, "it is not read on %s", search->module->arch->name);
    return error_new(ERROR_FAILED, "version %s is not known; the known ones lie between %s and %s",
                     search->series, oldest, newest);
}
