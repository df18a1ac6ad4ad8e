#include "modules/symtab.h"

#include "base/guard.h"
#include "modules/dynamic.h"

#define ALWAYS_AFFORDABLE (384 * KIB)

static bool names_an_address(const Elf64_Sym *entry)
{
    unsigned type = ELF64_ST_TYPE(entry->st_info);
    if (entry->st_shndx == SHN_UNDEF || entry->st_shndx == SHN_ABS || !entry->st_name)
        return false;
    return type != STT_SECTION && type != STT_FILE;
}

/* Only a full table shows where a label ends: at the next symbol. */
static void add_entries(struct symtab *table, const struct elf_file *file, struct span entries,
                        struct span strings, bool full)
{
    bool relocatable = file->header.e_type == ET_REL;
    Elf64_Sym entry;
    // Sorting takes as much again.
    size_t word_size = elf_word_size(&file->header);
    size_t count = entries.size / elf_symbol_size(word_size),
           bytes = 2 * count * sizeof(struct symbol);
    if (bytes > ALWAYS_AFFORDABLE && !guard_has_room(bytes)) {
        table->was_too_large = true;
        return;
    }
    vector_reserve(&table->symbols, table->symbols.count + count);
    for (size_t i = 0; elf_table_symbol(entries, word_size, i, &entry); i++) {
        const char *name = string_table_at(strings, entry.st_name);
        if (!name || !names_an_address(&entry))
            continue;
        GElf_Shdr section = {0};
        if (relocatable || !entry.st_size)
            gelf_getshdr(elf_getscn(file->elf, entry.st_shndx), &section);
        struct symbol symbol = {
            .address = entry.st_value + (relocatable ? section.sh_addr : 0),
            .size = entry.st_size,
            .name = name,
            .binding = ELF64_ST_BIND(entry.st_info),
            .type = ELF64_ST_TYPE(entry.st_info),
        };
        symbol.end = symbol.address + symbol.size;
        if (symbol.type == STT_TLS) // Its value is an offset.
            symbol.end = symbol.address;
        else if (!symbol.size && full && (section.sh_flags & SHF_EXECINSTR) && name[0] != '$')
            symbol.end = section.sh_addr + section.sh_size;
        else if (!symbol.size && symbol.type == STT_FUNC)
            symbol.end++;
        vector_push(&table->symbols, symbol);
    }
}

bool symtab_add(struct symtab *table, const struct elf_file *file, unsigned section_type)
{
    size_t count_before = table->symbols.count;
    if (section_type == SHT_DYNSYM) {
        struct dynamic_tables tables = dynamic_tables_read(file);
        tables.symbols.size = dynamic_symbol_count(&tables) * elf_symbol_size(tables.word_size);
        add_entries(table, file, tables.symbols, tables.strings, false);
        return table->symbols.count > count_before;
    }
    GElf_Shdr header, strings;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == section_type &&
            gelf_getshdr(elf_getscn(file->elf, header.sh_link), &strings)) {
            add_entries(table, file, elf_file_section_bytes(file, &header),
                        elf_file_section_bytes(file, &strings), true);
            break;
        }
    }
    return table->symbols.count > count_before;
}

/* A radix sort: stable, and several times faster than qsort on a large program's table. */
static void sort_by_address(struct symtab *table)
{
    enum { BITS = 10, DIGITS = 1 << BITS };
    size_t count = table->symbols.count;
    struct symbol *from = table->symbols.items, *to = xreallocarray(NULL, count, sizeof(*to));
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++)
        differing |= from[i].address ^ from[0].address;

    for (unsigned shift = 0; shift < 64 && differing >> shift; shift += BITS) {
        size_t next[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            next[(from[i].address >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[next[(from[i].address >> shift) % DIGITS]++] = from[i];
        struct symbol *sorted = to;
        to = from;
        from = sorted;
    }
    free(to);
    table->symbols.items = from;
    table->symbols.capacity = count;
}

/* A label ends at the next symbol, and covers nothing where a symbol with a size stands too. */
static void end_labels(struct symbol *symbols, size_t count)
{
    for (size_t first = 0, next; first < count; first = next) {
        bool sized = false;
        for (next = first; next < count && symbols[next].address == symbols[first].address; next++)
            sized |= symbols[next].size && symbols[next].type != STT_TLS;
        uint64_t limit = next < count ? symbols[next].address : UINT64_MAX;
        for (size_t i = first; i < next; i++)
            if (!symbols[i].size)
                symbols[i].end = sized ? symbols[i].address : MIN(symbols[i].end, limit);
    }
}

void symtab_index(struct symtab *table)
{
    if (!table->symbols.count)
        return;
    sort_by_address(table);
    end_labels(table->symbols.items, table->symbols.count);
    uint64_t reach = 0;
    table->reach.count = 0;
    vector_reserve(&table->reach, table->symbols.count);
    VECTOR_EACH (symbol, &table->symbols) {
        reach = MAX(reach, symbol->end);
        vector_push(&table->reach, reach);
    }
}

static int binding_rank(const struct symbol *symbol)
{
    return symbol->binding == STB_LOCAL ? 0 : symbol->binding == STB_WEAK ? 1 : 2;
}

/* Sized before sizeless, the nearer start, global before weak before local, then the smaller. */
static bool is_as_good(const struct symbol *symbol, const struct symbol *best)
{
    if (!symbol->size != !best->size)
        return symbol->size;
    if (symbol->address != best->address)
        return symbol->address > best->address;
    if (binding_rank(symbol) != binding_rank(best))
        return binding_rank(symbol) > binding_rank(best);
    return symbol->size <= best->size;
}

const struct symbol *symtab_find(const struct symtab *table, uint64_t address)
{
    const struct symbol *best = NULL;
    size_t index = vector_upper_bound(&table->symbols, .address, address);
    for (; index > 0 && table->reach.items[index - 1] > address; index--) {
        const struct symbol *symbol = &table->symbols.items[index - 1];
        if (best && best->size && symbol->address < best->address)
            break;
        if (address < symbol->end && (!best || is_as_good(symbol, best)))
            best = symbol;
    }
    return best;
}

static struct symbol best_named(const struct symtab *table, const char *name)
{
    const struct symbol *best = NULL;
    size_t length = strlen(name);
    VECTOR_EACH (symbol, &table->symbols) {
        if (symbol->name[0] != name[0] || strncmp(symbol->name, name, length) != 0 ||
            (symbol->name[length] && symbol->name[length] != '@'))
            continue;
        if (!best || binding_rank(symbol) > binding_rank(best))
            best = symbol;
    }
    return best ? *best : (struct symbol){0};
}

const struct symbol *symtab_lookup(struct symtab *table, const char *name)
{
    size_t at = 0;
    while (at < table->lookups.count && strcmp(table->lookups.items[at].name, name) != 0)
        at++;
    if (at == table->lookups.count) {
        struct symbol found = best_named(table, name);
        vector_push(&table->lookups, (struct looked_up){xstrdup(name), found});
    }
    const struct symbol *symbol = &table->lookups.items[at].symbol;
    return symbol->name ? symbol : NULL;
}

void symtab_free(struct symtab *table)
{
    VECTOR_EACH (lookup, &table->lookups)
        free(lookup->name);
    vector_free(&table->lookups);
    vector_free(&table->symbols);
    vector_free(&table->reach);
}
